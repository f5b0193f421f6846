import torch
from torch import Tensor

from ..._runtime.checks import check_float, check_shape
from ..neighbours.clouds import check_cloud


def check_scene(op: str, points: Tensor, boxes: Tensor, name: str = "boxes") -> tuple[int, int, int]:
    """The numbers of clouds, points and boxes."""
    batch, count, _ = check_cloud(op, "points", points, "B", "N", 3)
    check_shape(op, name, boxes, batch, "T", 7)
    check_float(op, name, boxes)
    return batch, count, boxes.shape[1]


def frames_of(boxes: Tensor, dtype: torch.dtype) -> Tensor:
    """Each box's middle, half sides, and the cosine and sine of its yaw: ``(..., 8)``, all NaN if it is not finite."""
    boxes = boxes.to(dtype)
    halves, yaw = boxes[..., 3:6] / 2, boxes[..., 6:]
    frames = torch.cat([boxes[..., :2], boxes[..., 2:3] + halves[..., 2:], halves, yaw.cos(), yaw.sin()], -1)
    return (frames + (boxes * 0).sum(-1, keepdim=True)).contiguous()


def example_boxes(count: int, dtype: torch.dtype) -> Tensor:
    """For the two example clouds."""
    return (torch.rand(2, count, 7) * torch.tensor([1, 1, 0, 0.5, 0.5, 0.3, 6]) - torch.eye(7)[2] / 8).to(dtype)
