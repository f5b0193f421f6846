import importlib
from collections import Counter

import pytest

from visops.compat.mmcv._extension import implemented_and_missing


@pytest.fixture
def entered(monkeypatch):
    """Counts the calls of each entry point of mmcv._ext, so that a test can show that a model reached them."""
    extension, counts = importlib.import_module("mmcv._ext"), Counter()

    def counting(name, function):
        def call(*args, **kwargs):
            counts[name] += 1
            return function(*args, **kwargs)

        return call

    for name in implemented_and_missing()[0]:
        monkeypatch.setattr(extension, name, counting(name, getattr(extension, name)))
    return counts
