"""MMDetection's shipped configs, with random weights, on mmcv-lite and visops."""

import numpy as np
import pytest
import torch
from mmdet.models.roi_heads.roi_extractors import SingleRoIExtractor
from mmengine.hooks import Hook
from mmengine.runner import Runner

import visops
from examples import toy_coco
from scripts import tiny_detector

from ..contract.cases import assert_close, random_rois
from ..tiers import slow
from .recipes import assert_runs_on_visops

pytestmark = slow

TWO_STAGE = {"nms_detections", "roi_align", "roi_align_backward"}
DEFORMABLE = {"deform_conv2d", "deform_conv2d_backward_input", "deform_conv2d_backward_weight"}
MOVED_BINS = {"deform_roi_pool", "deform_roi_pool_backward", "deform_roi_pool_backward_offset"}
# Each config, and the operators that it must reach.
DETECTORS = {
    "faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py": TWO_STAGE,
    "mask_rcnn/mask-rcnn_r50_fpn_1x_coco.py": TWO_STAGE,
    "retinanet/retinanet_r50_fpn_1x_coco.py": {"nms_detections"},
    "guided_anchoring/ga-retinanet_r50_fpn_1x_coco.py": {"nms_detections", "masked_conv2d"} | DEFORMABLE,
    "dcn/faster-rcnn_r50-dconv-c3-c5_fpn_1x_coco.py": TWO_STAGE | DEFORMABLE,
    "dcnv2/faster-rcnn_r50-mdconv-c3-c5_fpn_1x_coco.py": TWO_STAGE | DEFORMABLE,
    "carafe/mask-rcnn_r50_fpn-carafe_1x_coco.py": TWO_STAGE
    | {"carafe", "carafe_backward_features", "carafe_backward_masks"},
    "dcnv2/faster-rcnn_r50_fpn_mdpool_1x_coco.py": TWO_STAGE - {"roi_align", "roi_align_backward"} | MOVED_BINS,
    "dyhead/atss_r50_fpn_dyhead_1x_coco.py": {"nms_detections"} | DEFORMABLE,
    "rtmdet/rtmdet_tiny_8xb32-300e_coco.py": {"nms_detections"},
}


@pytest.mark.parametrize("path", DETECTORS)
def test_predicts_and_takes_a_training_step(path, entered):
    config = tiny_detector.load(path)
    model = tiny_detector.build(config)

    found = tiny_detector.predict(model, tiny_detector.batch(config))[0].pred_instances
    assert len(found) > 0
    assert found.bboxes.isfinite().all()
    assert ("masks" in found) == ("mask-rcnn" in path)

    loss = tiny_detector.backpropagate(model, tiny_detector.batch(config))
    trained = [parameter for parameter in model.backbone.parameters() if parameter.requires_grad]
    before = [parameter.detach().clone() for parameter in trained]
    torch.optim.SGD(model.parameters(), lr=0.01).step()
    assert loss.isfinite()
    assert all(parameter.isfinite().all() for parameter in model.parameters())
    assert not all(map(torch.equal, before, trained))
    assert entered == DETECTORS[path]


def test_sparse_rcnn_agrees_between_back_ends(entered):
    config = tiny_detector.load("sparse_rcnn/sparse-rcnn_r50_fpn_1x_coco.py")
    model = tiny_detector.build(config)
    # Six untrained stages magnify float32's rounding to nearly 1% of the gradients, which would hide a real fault.
    model.double()
    model.backbone.register_forward_pre_hook(lambda _, args: args[0].double())
    results = []
    for name in ("numba", "reference"):
        model.zero_grad()
        with visops.backend(name):
            found = tiny_detector.predict(model, tiny_detector.batch(config, (64, 96)))[0].pred_instances
            data = tiny_detector.batch(config, (64, 96))
            truth = data["data_samples"][0].gt_instances
            truth.bboxes = truth.bboxes.double()
            loss = tiny_detector.backpropagate(model, data)
        results.append([found.bboxes, found.scores, loss, *(p.grad for p in model.neck.parameters())])
    for got, want in zip(*results, strict=True):
        assert_close(got, want, tolerance=1e-7)
    assert model.neck.fpn_convs[0].conv.weight.grad.any()
    assert entered == {"roi_align", "roi_align_backward"}


def test_multilevel_roi_align_equals_single_roi_extractor(backend, device):
    strides = [4, 8, 16, 32]
    extractor = SingleRoIExtractor({"type": "RoIAlign", "output_size": 3, "sampling_ratio": 0}, 4, strides)
    levels = [torch.randn(2, 4, 512 // s, 640 // s, device=device, requires_grad=True) for s in strides]
    borders = [[1, 0, 0, side + nudge, side] for side in (112, 224, 448) for nudge in (-0.01, 0, 0.01)]
    rois = torch.cat([random_rois(12, 2, 512, 640).float(), torch.tensor(borders)]).to(device)
    assert extractor.map_roi_levels(rois, 4).unique().tolist() == [0, 1, 2, 3]
    grad = torch.randn(len(rois), 4, 3, 3, device=device)

    fused = visops.multilevel_roi_align(levels, rois, 3, [1 / stride for stride in strides])
    with visops.backend("reference"):
        separate = extractor(levels, rois)
        expected = separate, *torch.autograd.grad(separate, levels, grad)

    for got, want in zip((fused, *torch.autograd.grad(fused, levels, grad)), expected, strict=True):
        assert_close(got, want)


class _Losses(Hook):
    def __init__(self):
        self.values = []

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        self.values.append(outputs["loss"].item())


def test_faster_rcnn_trains_through_the_runner(tmp_path, entered):
    toy_coco.write(tmp_path)
    config = tiny_detector.load("faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py")
    dataset = config.train_dataloader.dataset
    dataset.update(
        data_root=str(tmp_path), ann_file="set.json", data_prefix={"img": ""}, metainfo={"classes": toy_coco.CLASSES}
    )
    dataset.pipeline = [step for step in dataset.pipeline if step.type != "Resize"]
    config.merge_from_dict(
        {
            "work_dir": str(tmp_path),
            "log_level": "ERROR",
            "randomness": {"seed": 0},
            "model.train_cfg.rcnn.sampler.num": 32,
            "train_dataloader": {"batch_size": 1, "num_workers": 0, "persistent_workers": False},
            "train_cfg.max_epochs": 2,
            "optim_wrapper.optimizer.lr": 0.01,
            "param_scheduler": None,
            "default_hooks.checkpoint": None,
        }
        | {f"{stage}_{part}": None for stage in ("val", "test") for part in ("cfg", "dataloader", "evaluator")}
    )
    runner, losses = Runner.from_cfg(config), _Losses()
    runner.register_hook(losses)
    runner.train()

    assert len(losses.values) == 16
    assert np.mean(losses.values[-4:]) < 0.75 * np.mean(losses.values[:4]), losses.values
    assert entered == TWO_STAGE


def test_the_example_trains_resumes_and_predicts(tmp_path):
    assert_runs_on_visops("mmdet3.py", tmp_path)
