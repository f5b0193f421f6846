"""Saved programs name schemas and checkpoints name keys, so neither ever changes.

Run this module to append the schemas of new operators to the families' files in `schemas`.
Their lines are never edited or removed.
"""

from pathlib import Path

import pytest

import visops
from visops._families import FAMILIES

from ..discovery import collect, declared
from .programs import every

PINNED = Path(__file__).with_name("schemas")


def _schemas(family):
    return [str(op.overload._schema) for op in FAMILIES[family].operators]


def _pinned(family):
    file = PINNED / f"{family}.txt"
    return file.read_text().splitlines() if file.exists() else []


@pytest.mark.parametrize("family", sorted({*FAMILIES, *(file.stem for file in PINNED.iterdir())}))
def test_schemas_are_as_released(family):
    assert sorted(_schemas(family)) == sorted(_pinned(family))


def test_every_family_has_cases_and_a_generator():
    assert declared("CASES").keys() == declared("GENERATORS").keys() == FAMILIES.keys()


def test_every_name_is_listed():
    assert set(visops.__all__) == {name for name in dir(visops) if name[0] != "_"} - {"compat"}


@every(collect("MODULES"))
def test_state_dict_keys_are_as_released(case):
    assert sorted(case.build().state_dict()) == sorted(case.state_keys)


def test_every_public_module_is_pinned():
    public = {name for name in visops.__all__ if isinstance(getattr(visops, name), type)}
    public.remove("SparseConvTensor")
    assert public == {type(case.build()).__name__ for case in collect("MODULES")}


if __name__ == "__main__":
    for family in FAMILIES:
        pinned = {line.partition("(")[0] for line in _pinned(family)}
        if new := [f"{schema}\n" for schema in _schemas(family) if schema.partition("(")[0] not in pinned]:
            with (PINNED / f"{family}.txt").open("a") as file:
                file.writelines(new)
