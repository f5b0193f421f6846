from types import ModuleType

from ...._ops.sync_batch_norm import normalise


def _layer(module: ModuleType) -> None:
    """Unequal or empty batches give wrong gradients and statistics. ``(N, C)`` input and ``affine=False`` raise."""
    module.SyncBatchNorm.forward = normalise
    # The layers of early releases have no mode.
    module.SyncBatchNorm.stats_mode = "default"


REPAIRS = {"SyncBatchNorm": _layer}
