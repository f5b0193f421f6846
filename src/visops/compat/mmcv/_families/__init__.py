"""One module per family. Its public functions are entry points of ``mmcv._ext``, whose keywords they must keep."""
