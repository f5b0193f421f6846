"""One module for each file of ``mmcv.ops`` that has a fault above ``_ext``, under that file's name.

Its `REPAIRS` maps each faulty name to a function of mmcv's module, whose docstring says what is wrong. A repair sets a
method on mmcv's own class, or rebinds a function where it is defined, so ``isinstance``, registries and pickles work.
"""
