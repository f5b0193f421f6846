"""Bilinear samples of a map that is zero beyond its border, as the deformable operators take them.

Pixel ``k`` lies at coordinate ``k``. A point with a coordinate that is not strictly between -1 and the map's side,
NaN included, is 0 and has no gradient. At an integer coordinate the slope is the one towards the next pixel.

Two options change that. With `takes_edge`, a point at exactly -1 has that slope too. With `keeps_nan`, a point with a
NaN coordinate is NaN, unless its other coordinate is outside; it still adds nothing to the map's gradient.
"""
