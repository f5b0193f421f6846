"""The quick tier, which runs by default, and what ``--full`` adds to it."""

import pytest

from visops._runtime.torch_internals import is_at_least

# The rest of a matrix.
full = pytest.mark.full
# Too slow for the quick tier, mostly because it starts processes or runs an exporter, but CI runs it too.
slow = pytest.mark.slow
# `full_on("triton")` is `full` on those back ends alone.
full_on = pytest.mark.full_on


def since(release, reason):
    """Skip a test on a PyTorch before this one."""
    return pytest.mark.skipif(not is_at_least(release), reason=f"before PyTorch {release}, {reason}")


def quick_on(argument, values, *quick, ids=str):
    """Parametrise a test, leaving all values but the `quick` ones, or else the first, to the full tier."""
    values = list(values)
    marked = [pytest.param(value, marks=[] if value in (quick or values[:1]) else full) for value in values]
    return pytest.mark.parametrize(argument, marked, ids=ids)
