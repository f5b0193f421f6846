"""Other toolboxes' shipped configs, with random weights. pip fetches each into a temporary folder."""

import pytest

from ..processes import python, script
from ..tiers import slow

pytestmark = slow

_STEP = """
    import collections, json, pathlib, torch
    from mmengine import Config
    from mmengine.model import revert_sync_batchnorm
    from mmengine.registry import MODELS, init_default_scope
    from scripts import tiny_detector

    calls = collections.Counter()


    def count(*names):
        import mmcv._ext

        for name in names:
            function = getattr(mmcv._ext, name)
            setattr(mmcv._ext, name, lambda *a, name=name, f=function, **k: (calls.update([name]), f(*a, **k))[1])


    def count_operators():
        from visops._runtime.dispatch.implementations import Implementations

        find = Implementations.on
        Implementations.on = lambda op, device: (calls.update([op.schema.name]), find(op, device))[1]


    def covers_every_folder(script):
        surveyed = {name: result["config"] for name, result in json.loads(script.RESULTS.read_text()).items()}
        folders = script.survey.model_folders(script.CONFIGS)
        return surveyed == {name: script.choose(folder).name for name, folder in folders.items()}


    def train_a_step(toolbox, path, make_sample):
        torch.manual_seed(0)
        init_default_scope(toolbox.__name__)
        config = Config.fromfile(pathlib.Path(toolbox.__file__).parent / ".mim" / "configs" / path)
        for node in tiny_detector.settings(config.model):
            node.update({key: None for key in node.keys() & {"pretrained", "init_cfg"}})
            node.update({"size": (128, 128)} if "size" in node else {})
        model = revert_sync_batchnorm(MODELS.build(config.model))
        images = list(torch.randint(256, (2, 3, 128, 128), dtype=torch.uint8))
        loss = tiny_detector.backpropagate(model, {"inputs": images, "data_samples": [make_sample(), make_sample()]})
        first = next(model.backbone.parameters())
        before = first.detach().clone()
        torch.optim.SGD(model.parameters(), lr=0.01).step()
        assert loss.isfinite() and first.isfinite().all() and not torch.equal(first, before)
        return model, {"inputs": images[:1], "data_samples": [make_sample()]}


    SHAPES = {"img_shape": (128, 128), "ori_shape": (128, 128), "scale_factor": (1.0, 1.0)}
"""
_SEGMENTATION = """
    import mmseg, mmseg.models
    from mmengine.structures import PixelData
    from mmseg.structures import SegDataSample

    def sample():
        return SegDataSample(metainfo=SHAPES, gt_sem_seg=PixelData(data=torch.randint(19, (1, 128, 128))))

    count("psamask_forward", "psamask_backward")
    path = "psanet/psanet_r50-d8_4xb2-40k_cityscapes-512x1024.py"
    result = tiny_detector.predict(*train_a_step(mmseg, path, sample))
    assert result[0].seg_logits.data.shape == (19, 128, 128) and result[0].seg_logits.data.isfinite().all()
    print(*sorted(calls.elements()))
"""
_TEXT = """
    import numpy as np

    # imgaug reads this on import.
    np.sctypes = {"float": [np.float32], "int": [np.int32], "uint": [np.uint8]}
    import mmocr, mmocr.models
    from mmengine.structures import InstanceData
    from mmocr.structures import TextDetDataSample

    def sample():
        word = InstanceData(polygons=[np.float32([20, 30, 100, 30, 100, 70, 20, 70])], ignored=torch.tensor([False]))
        return TextDetDataSample(metainfo=SHAPES, gt_instances=word)

    count("contour_expand", "pixel_group")
    for path in ("panet/panet_resnet18_fpem-ffm_600e_ctw1500.py", "psenet/psenet_resnet50_fpnf_600e_ctw1500.py"):
        model, data = train_a_step(mmocr, f"textdet/{path}", sample)
        # Random weights find no word, so one is drawn into the head's output: a kernel, and the text around it.
        word = torch.full((7, 32, 32), -99.0)
        word[0, 8:18, 5:25] = word[1:, 10:16, 8:22] = 99
        shown = 2 if "panet" in path else 7
        draw = lambda _, args, maps: torch.cat([word[None, :shown], 0 * maps[:, shown:]], 1)
        model.det_head.register_forward_hook(draw)
        (polygon,) = tiny_detector.predict(model, data)[0].pred_instances.polygons
        corners = np.reshape(polygon, (-1, 2))
        assert np.allclose([*corners.min(0), *corners.max(0)], [20, 32, 96, 68], atol=1), corners
    print(*sorted(calls.elements()))
"""
_ROTATED = """
    from scripts import survey_mmrotate, tiny_rotated_detector as detector

    count_operators()
    count("active_rotated_filter_backward", "chamfer_distance_forward")
    for path, wanted in {
        "rotated_retinanet/rotated-retinanet-rbox-le90_r50_fpn_1x_dota.py": "box_iou_rotated nms_rotated",
        "oriented_rcnn/oriented-rcnn-le90_r50_fpn_1x_dota.py": "roi_align_rotated roi_align_rotated_backward",
        "rotated_rtmdet/rotated_rtmdet_tiny-3x-dota.py": "diff_iou_rotated diff_iou_rotated_backward",
        "s2anet/s2anet-le135_r50_fpn_1x_dota.py": "active_rotated_filter_backward",
        "r3det/r3det-tiny-oc_r50_fpn_1x_dota.py": "rotated_feature_align rotated_feature_align_backward",
        "oriented_reppoints/oriented-reppoints-qbox_r50_fpn_1x_dota.py":
            "convex_iou convex_giou min_area_polygons chamfer_distance_forward",
    }.items():
        calls.clear()
        config = detector.load(path)
        model = detector.build(config)
        boxes = tiny_detector.predict(model, detector.batch(config))[0].pred_instances.bboxes
        assert len(boxes) and boxes.isfinite().all(), path
        loss = tiny_detector.backpropagate(model, detector.batch(config))
        deepest = [weight for weight in model.backbone.parameters() if weight.requires_grad][-1]
        before = deepest.detach().clone()
        torch.optim.SGD(model.parameters(), lr=0.1).step()
        assert loss.isfinite() and all(weight.isfinite().all() for weight in model.parameters()), path
        assert not torch.equal(deepest, before) and calls.keys() >= set(wanted.split()), (path, calls)
    print(covers_every_folder(survey_mmrotate))
"""
_LIDAR = """
    from scripts import survey_mmdet3d, tiny_lidar_detector as detector

    count_operators()
    for path, wanted in {
        "pointpillars/pointpillars_hv_secfpn_8xb6-160e_kitti-3d-car.py": "hard_voxelization nms_rotated",
        "second/second_hv_secfpn_8xb6-80e_kitti-3d-car.py": "sparse_conv sparse_conv_backward_weight",
        "votenet/votenet_8xb16_sunrgbd-3d.py":
            "furthest_point_sample ball_query group_around knn three_interpolate_backward points_in_boxes_all",
        "parta2/parta2_hv_secfpn_8xb2-cyclic-80e_kitti-3d-car.py": "roiaware_pool3d_backward sparse_max_pool_backward",
        "pv_rcnn/pv_rcnn_8xb2-80e_kitti-3d-3class.py": "stack_ball_query stack_group_points_backward",
    }.items():
        calls.clear()
        config = detector.load(path)
        model = detector.build(config)
        boxes = tiny_detector.predict(model, detector.batch(config, False))[0].pred_instances_3d.bboxes_3d.tensor
        assert boxes.isfinite().all(), path
        loss = tiny_detector.backpropagate(model, detector.batch(config, True))
        first = next(model.parameters())
        before = first.detach().clone()
        torch.optim.SGD(model.parameters(), lr=0.01).step()
        assert loss.isfinite() and all(weight.isfinite().all() for weight in model.parameters()), path
        assert not torch.equal(first, before) and calls.keys() >= set(wanted.split()), (path, calls)
    print(covers_every_folder(survey_mmdet3d))
"""


@pytest.fixture
def run_with(tmp_path):
    def run(source, *packages):
        python("-m", "pip", "install", "--quiet", "--no-deps", "--no-compile", "--target", tmp_path, *packages)
        return script(_STEP, source, PYTHONPATH=tmp_path).splitlines()[-1].split()

    return run


def test_psanet_trains_and_predicts(run_with):
    calls = run_with(_SEGMENTATION, "mmsegmentation==1.2.2", "ftfy", "wcwidth")
    assert calls == ["psamask_backward"] * 2 + ["psamask_forward"] * 4


def test_panet_and_psenet_train_and_find_a_word(run_with):
    packages = "mmocr==1.0.1", "mmdet==3.1.0", "mmcv-lite==2.0.1", "imgaug", "lmdb", "pyclipper", "rapidfuzz"
    assert run_with(_TEXT, *packages) == ["contour_expand", "pixel_group"]


def test_mmrotate_trains_and_predicts_and_its_survey_covers_every_folder(run_with):
    assert run_with(_ROTATED, "mmrotate==1.0.0rc1", "e2cnn") == ["True"]


def test_mmdetection3d_trains_and_predicts_and_its_survey_covers_every_folder(run_with):
    datasets = "nuscenes-devkit", "lyft-dataset-sdk", "pyquaternion", "cachetools", "descartes", "fire", "plotly"
    assert run_with(_LIDAR, "mmdet3d==1.4.0", "trimesh", "plyfile", *datasets) == ["True"]
