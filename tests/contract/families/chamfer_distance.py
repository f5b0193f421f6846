import visops

from .. import clouds
from ..cases import OUTPUTS, Case, Recording
from ..drawing import drawn_case

_NAME, _BOTH = "chamfer_distance", ("xyz1", "xyz2")


def _case(batch, n, m):
    def make():
        return {"xyz1": clouds.surface(batch, n), "xyz2": clouds.surface(batch, m)}

    return Case(
        _NAME,
        visops.chamfer_distance,
        make,
        _BOTH,
        _BOTH,
        _BOTH,
        odd_inputs=clouds.with_flaws("xyz1"),
        loads_widely=False,
    )


CASES = [_case(2, 70, 19)]
WITHOUT = [(_NAME, "autocast")]
RECORDINGS = [Recording(_NAME, visops.chamfer_distance, OUTPUTS, {name: f"grad_{name}" for name in _BOTH})]


def draw_chamfer_distance(draw):
    n, m = clouds.drawn_count(draw), draw.size(1, 9, large=[70, 300])
    both = clouds.drawn_cloud(draw, draw.size(1, 3), n + m, columns=draw.choice(1, 2, 3, 3, 4, 9))
    return drawn_case(visops.chamfer_distance, {"xyz1": both[:, :n], "xyz2": both[:, n:]}, _BOTH)


GENERATORS = [draw_chamfer_distance]


def real_layers(sizes):
    return [_case(sizes.batch, sizes.boxes, sizes.width)]
