"""Fail if sizes that change from call to call choose another compiled kernel. Like `ahead_of_time`, it runs alone."""

import itertools
import sys

import torch

from ..discovery import families_with
from .ahead_of_time import Setting, launches_of
from .real_layers import Sizes, real_layers

# Triton would tell 1, multiples of 16 and other numbers apart.
SIZES = [Sizes(2, 5, 11, 19), Sizes(1, 1, 16, 32), Sizes(16, 16, 8, 12), Sizes(3, 160, 9, 8)]


def faults_of(cases):
    """The cases are one layer at each of the `SIZES`."""
    for channels_last, strict in itertools.product((False, True), repeat=2):
        setting = Setting(torch.float32, channels_last, strict)
        first, *others = ({(x.name, x.specialisation()) for x in launches_of(case, setting, "sm_86")} for case in cases)
        yield from (f"{cases[0].name}: {name} compiles again: {key}" for name, key in set.union(*others) - first)


def main():
    faults, layers = [], [real_layers(sizes) for sizes in SIZES]
    for family in families_with("triton"):
        for cases in zip(*(each[family] for each in layers), strict=True):
            faults += faults_of(cases)
        print(family)
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
