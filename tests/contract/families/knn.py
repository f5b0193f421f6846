from functools import partial

import visops

from .. import clouds
from ..cases import OUTPUTS, Case, Recording
from ..drawing import drawn_case


def _case(name, call, names, batch=2, sizes=(150, 7)):
    def make():
        return {name: clouds.surface(batch, size) for name, size in zip(names, sizes, strict=True)}

    return Case(name, call, make, names, odd_inputs=clouds.with_flaws(names[0]), loads_widely=False)


CASES = [
    _case("knn", partial(visops.knn, 9), ("xyz", "center_xyz")),
    _case("three_nn", visops.three_nn, ("target", "source"), sizes=(70, 30)),
]
WITHOUT = [("knn", "autocast"), ("three_nn", "autocast")]
RECORDINGS = [Recording("knn", visops.knn), Recording("three_nn", visops.three_nn, OUTPUTS)]


def draw_knn(draw):
    count, centres, is_three = clouds.drawn_count(draw), draw.size(1, 5, large=[70, 300]), draw.chance(0.3)
    both = clouds.drawn_cloud(
        draw, draw.size(1, 2), count + centres, columns=3 if is_three else draw.choice(1, 2, 3, 3, 5, 16, 20)
    )
    if is_three:
        inputs = {"target": both[:, count:], "source": both[:, :count]}
        return drawn_case(visops.three_nn, inputs, inputs, ())
    inputs = {"xyz": both[:, :count], "center_xyz": both[:, count:]}
    return drawn_case(visops.knn, inputs, inputs, (), k=draw.integer(1, 2, 6, *([] if draw.small else [33, 130])))


GENERATORS = [draw_knn]


def real_layers(sizes):
    counts = 100 * sizes.boxes, sizes.boxes
    return [
        _case("knn", partial(visops.knn, 32), ("xyz", "center_xyz"), sizes.batch, counts),
        _case("three_nn", visops.three_nn, ("target", "source"), sizes.batch, counts),
    ]
