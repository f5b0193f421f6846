"""Fail if sizes that change from call to call choose another compiled kernel. Like `ahead_of_time`, it runs alone."""

import itertools
import sys

import torch

from .ahead_of_time import launches_of
from .real_layers import Sizes, real_layers

# Triton would tell 1, multiples of 16 and other numbers apart.
SIZES = [Sizes(2, 5, 11, 19), Sizes(1, 1, 16, 32), Sizes(16, 16, 8, 12), Sizes(3, 160, 9, 8)]


def main():
    faults = []
    for cases in zip(*(itertools.chain(*real_layers(sizes).values()) for sizes in SIZES), strict=True):
        for channels_last, strict in itertools.product((False, True), repeat=2):
            found = {}
            for case in cases:
                for launch in launches_of(case, torch.float32, channels_last, strict):
                    found.setdefault(case, set()).add((launch.name, launch.specialisation()))
            others = set.union(*found.values()) - found[cases[0]]
            faults += [f"{name} compiles again: {key}" for name, key in others]
        print(cases[0].name)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
