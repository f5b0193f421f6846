import pytest

from visops._runtime.dispatch.implementations import Implementations


@pytest.fixture
def entered(monkeypatch):
    """The operators whose kernels have run, so that a test can show that a model reached them."""
    names, find = set(), Implementations.on

    def noting(op, device):
        names.add(op.schema.name)
        return find(op, device)

    monkeypatch.setattr(Implementations, "on", noting)
    return names
