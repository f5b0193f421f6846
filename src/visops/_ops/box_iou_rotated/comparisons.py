from ..._engines.polygons.shapes import AREA, FOOTPRINT, SOLID, Comparison

FOOTPRINT_AREA = Comparison(FOOTPRINT, FOOTPRINT, AREA)
SOLID_IOU = Comparison(SOLID, SOLID, least_divisor=1e-6)
