import pytest
import torch

import visops

from ...contract import clouds
from ..entry_points import EXTENSION, EntryPoint, noise_like


def _points(rows=70):
    values = {"points": clouds.surface(70).float(), "coors": torch.randint(9, (rows, 3)).int(), "max_points": 3}
    values |= {"voxel_size": torch.full((3,), 0.25), "coors_range": torch.tensor([0, 0, -1, 1, 1, 1.0])}
    values |= {"voxels": torch.rand(rows, 3, 3), "num_points_per_voxel": torch.randint(9, (rows,)).int()}
    return values | {"voxel_num": torch.tensor(1), "max_voxels": rows}


def _scattered():
    values = noise_like(torch.empty(30, 4), "feats", "grad_feats") | {"coors": torch.randint(-1, 2, (30, 2)).int()}
    reduced, _, point2voxel, count = EXTENSION["dynamic_point_to_voxel_forward"](
        values["feats"], values["coors"], "max"
    )
    values |= {"voxel_feats": reduced, "point2voxel": point2voxel, "count": count, "reduce_type": "max"}
    return values | noise_like(reduced, "grad_voxel_feats")


ENTRY_POINTS = [
    EntryPoint("dynamic_voxelize_forward", _points, "coors", traces=False),
    EntryPoint("hard_voxelize_forward", lambda: _points(9), "voxels coors", "num_points_per_voxel", traces=False),
    EntryPoint("dynamic_point_to_voxel_forward", _scattered, traces=False),
    EntryPoint("dynamic_point_to_voxel_backward", _scattered, "grad_feats", traces=False),
]


@pytest.mark.parametrize("most", [9, 70])
def test_hard_voxels_fill_the_first_rows_of_their_buffers(most):
    values = _points(most)
    buffers = [values[name].zero_() for name in ("voxels", "coors", "num_points_per_voxel")]
    EXTENSION["hard_voxelize_forward"](**values)
    wanted = visops.voxelization(values["points"], values["voxel_size"], values["coors_range"], 3, most)
    for buffer, want in zip(buffers, wanted, strict=True):
        assert torch.equal(buffer[: values["voxel_num"]], want) and not buffer[values["voxel_num"] :].any()


def test_the_map_and_the_counts_of_dynamic_voxels():
    coors = torch.tensor([[1, 0], [0, 5], [-1, 0], [1, 0]], dtype=torch.int32)
    _, _, point2voxel, count = EXTENSION["dynamic_point_to_voxel_forward"](torch.ones(4, 1), coors, "sum")
    assert (point2voxel.tolist(), count.tolist()) == ([1, 0, -1, 1], [1, 2])
