"""The share of Oriented R-CNN's time that is spent in visops' operators: python -m scripts.share_mmrotate"""

import torch

from . import share, tiny_detector, tiny_rotated_detector

CONFIG = "oriented_rcnn/oriented-rcnn-le90_r50_fpn_1x_dota.py"
SIDE, OBJECTS = 1024, 64


def main():
    share.time_the_operators()
    config = tiny_rotated_detector.load(CONFIG)
    model = tiny_rotated_detector.build(config)
    objects = torch.rand(OBJECTS, 5) * torch.tensor([1, 1, 0.15, 0.05, 3]) + torch.tensor([0, 0, 0.02, 0.01, -1.5])
    for work in (tiny_detector.predict, tiny_detector.backpropagate):
        share.report(work, model, lambda: tiny_rotated_detector.batch(config, SIDE, objects))


if __name__ == "__main__":
    main()
