"""Saved programs name schemas and checkpoints name keys, so neither ever changes.

Run this module to append the schemas of new operators to `schemas.txt`. Its lines are never edited or removed.
"""

from pathlib import Path

import torch

import visops

from .cases import collect
from .programs import each, registered_operators

PINNED = Path(__file__).with_name("schemas.txt")


def _schemas():
    return [str(getattr(torch.ops.visops, name).default._schema) for name in registered_operators()]


def test_schemas_are_as_released():
    assert sorted(_schemas()) == sorted(PINNED.read_text().splitlines())


@each(collect("MODULES"))
def test_state_dict_keys_are_as_released(case):
    assert sorted(case.build().state_dict()) == sorted(case.state_keys)


def test_every_public_module_is_pinned():
    public = {name for name in visops.__all__ if isinstance(getattr(visops, name), type)}
    assert public == {type(case.build()).__name__ for case in collect("MODULES")}


if __name__ == "__main__":
    pinned = {line.partition("(")[0] for line in PINNED.read_text().splitlines()}
    with PINNED.open("a") as file:
        file.writelines(f"{schema}\n" for schema in _schemas() if schema.partition("(")[0] not in pinned)
