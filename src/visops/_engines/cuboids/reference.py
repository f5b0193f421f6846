from torch import Tensor


def along_sides(points: Tensor, frames: Tensor) -> tuple[Tensor, Tensor]:
    """The first two coordinates of points in the frames beside them."""
    x, y, cos, sin = points[..., 0] - frames[..., 0], points[..., 1] - frames[..., 1], frames[..., 6], frames[..., 7]
    return x * cos + y * sin, y * cos - x * sin


def holds(points: Tensor, frames: Tensor) -> Tensor:
    """``(..., T, N)``."""
    points, frames = points.to(frames.dtype)[..., None, :, :], frames[..., None, :]
    u, v = along_sides(points, frames)
    is_level = (points[..., 2] - frames[..., 2]).abs() <= frames[..., 5]
    return (u.abs() < frames[..., 3]) & (v.abs() < frames[..., 4]) & is_level
