import pytest
import torch

import visops
from visops.compat import pointnet2

from ..contract import clouds
from ..ops.test_furthest_point_sample import by_a_gpus_reduction, on_the_axis
from .test_hook import run


@pytest.mark.parametrize(
    ("xs", "wanted"), [((5, 0.03, 4, 0.04), [0, 3, 2, 0]), ((0, 0.01, 1, 2), [0, 3, 2, 2]), ((0, 0), [0, 0])]
)
def test_sampling_skips_the_points_at_the_origin(xs, wanted):
    assert pointnet2.furthest_point_sample(on_the_axis(*xs), len(wanted)).tolist() == [wanted]


def test_ties_go_as_in_a_block_of_512_threads(backend, device):
    points = torch.ones(1500, 3)
    points[512, 0], points[1024, 0] = 0, 2
    got = pointnet2.furthest_point_sample(points[None].to(device), 3)
    assert got[0].tolist() == by_a_gpus_reduction(points.numpy(), 3, 512) == [0, 512, 1024]
    assert visops.furthest_point_sample(points[None].to(device), 3).tolist() == [[0, 1024, 512]]


def test_a_level_of_pointnet_down_and_up():
    xyz, features = clouds.surface(2, 80).float() + 1, torch.randn(2, 5, 80)
    samples = pointnet2.furthest_point_sample(xyz, npoint=9)
    new_xyz = pointnet2.gather_operation(xyz.transpose(1, 2), idx=samples).transpose(1, 2)
    assert torch.equal(new_xyz[1], xyz[1, samples[1].long()])
    grouped = pointnet2.QueryAndGroup(radius=0.3, nsample=4)(xyz, new_xyz, features)
    assert torch.equal(grouped, visops.QueryAndGroup(0.3, 4)(xyz, new_xyz, features))
    assert torch.equal(
        grouped[:, 3:], pointnet2.grouping_operation(features, pointnet2.ball_query(0.3, 4, xyz, new_xyz))
    )
    distances, nearest = pointnet2.three_nn(unknown=xyz, known=new_xyz)
    spread = pointnet2.three_interpolate(new_xyz.transpose(1, 2), nearest, (distances == 0).float())
    assert torch.equal(pointnet2.gather_operation(spread, samples), new_xyz.transpose(1, 2))
    assert pointnet2.GroupAll()(xyz, None, features).shape == (2, 8, 1, 80)


def test_the_hook_supplies_the_package_only_where_it_is_absent(tmp_path):
    code = """
        import pointnet2_ops.pointnet2_utils as first
        from pointnet2_ops import pointnet2_utils
        print(first is pointnet2_utils, first.ball_query.__module__)
    """
    assert run(code, tmp_path) == ["True", "visops.compat.pointnet2"]
    (tmp_path / "pointnet2_ops").mkdir()
    (tmp_path / "pointnet2_ops" / "pointnet2_utils.py").write_text("def ball_query(): ...")
    assert run(code, tmp_path) == ["True", "pointnet2_ops.pointnet2_utils"]
