from torch import Tensor


def check_argmax(argmax: Tensor, pixels: int) -> None:
    """Raise for a winner outside the map. This reads the tensor, so it is for CPU tensors."""
    for value in map(int, argmax.aminmax() if argmax.numel() else ()):
        if not -1 <= value < pixels:
            raise IndexError(f"roi_pool: argmax must be in [-1, {pixels}), got {value}")
