from collections import Counter

import pytest

from visops._runtime.dispatch.implementations import Implementations


@pytest.fixture
def calls(monkeypatch):
    """How often each operator's kernel has run. Callers hide failures behind fallbacks, so results prove nothing."""
    counts, find = Counter(), Implementations.on

    def noting(op, device):
        counts[op.schema.name] += 1
        return find(op, device)

    monkeypatch.setattr(Implementations, "on", noting)
    return counts


@pytest.fixture
def entered(calls):
    """The names of the operators whose kernels have run."""
    return calls.keys()
