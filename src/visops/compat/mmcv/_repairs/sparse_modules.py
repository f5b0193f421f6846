from types import ModuleType

from ...._ops.sparse_conv.containers import with_norms_folded


def _sequence(module: ModuleType) -> None:
    """``fused`` drops the convolution's bias, and adds the norm's ``eps`` outside the root."""
    module.SparseSequential.fused = lambda self: module.SparseSequential(*with_norms_folded(self))


REPAIRS = {"SparseSequential": _sequence}
