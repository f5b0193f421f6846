"""The share of Oriented R-CNN's time that is spent in visops' operators: python -m scripts.share_mmrotate"""

import time
from collections import Counter
from statistics import median

import torch

from visops._runtime.dispatch.operator import OPERATORS

from . import tiny_detector, tiny_rotated_detector

CONFIG = "oriented_rcnn/oriented-rcnn-le90_r50_fpn_1x_dota.py"
SIDE, OBJECTS, ROUNDS = 1024, 64, 5
seconds = Counter()


def _timed(name, function):
    def call(*args, **kwargs):
        start = time.perf_counter()
        result = function(*args, **kwargs)
        seconds[name] += time.perf_counter() - start
        return result

    return call


def main():
    for op in OPERATORS.values():
        op.run_plain, op.into = _timed(op.name, op.run_plain), _timed(op.name, op.into)
    config = tiny_rotated_detector.load(CONFIG)
    model = tiny_rotated_detector.build(config)
    objects = torch.rand(OBJECTS, 5) * torch.tensor([1, 1, 0.15, 0.05, 3]) + torch.tensor([0, 0, 0.02, 0.01, -1.5])
    for work in (tiny_detector.predict, tiny_detector.backpropagate):
        rounds = []
        for _ in range(1 + ROUNDS):
            seconds.clear()
            _timed("whole", work)(model, tiny_rotated_detector.batch(config, SIDE, objects))
            rounds.append(seconds.copy())
        ours = {name: median(each[name] for each in rounds[1:]) for name in seconds}
        whole = ours.pop("whole")
        parts = ", ".join(f"{name} {1e3 * part:.1f} ms" for name, part in Counter(ours).most_common())
        print(f"{work.__name__}: {sum(ours.values()) / whole:.1%} of {whole:.2f} s ({parts})")


if __name__ == "__main__":
    main()
