import pytest

from visops._runtime.dispatch.operator import Operator


@pytest.fixture
def entered(monkeypatch):
    """The operators whose kernels have run, so that a test can show that a model reached them."""
    names, find = set(), Operator._kernel

    def noting(op, device):
        names.add(op.name)
        return find(op, device)

    monkeypatch.setattr(Operator, "_kernel", noting)
    return names
