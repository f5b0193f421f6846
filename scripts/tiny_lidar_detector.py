"""Build one of MMDetection3D's shipped configs with random weights, and make up a scene for it."""

from pathlib import Path

import mmdet3d
import numpy as np
import torch
from mmdet3d.registry import MODELS
from mmdet3d.structures import Det3DDataSample, PointData, get_box_type
from mmdet3d.utils import register_all_modules
from mmengine.structures import InstanceData

from benchmarks import scans

from . import tiny_detector

CONFIGS = Path(mmdet3d.__file__).parent / ".mim" / "configs"
CARS = torch.tensor([[9.0, 1.0, -1.75, 3.9, 1.6, 1.56, 0.1], [14.0, -4.0, -1.75, 3.9, 1.6, 1.56, 1.5]])
FURNITURE = torch.tensor([[2.0, 2.0, -0.1, 2.0, 1.6, 1.0, 0.0], [5.5, 4.0, -0.1, 1.5, 1.5, 0.9, 0.0]])
IMAGE = 128, 160
_LENS = np.float32([[100, 0, 80, 0], [0, 100, 64, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
_TO_CAMERA = np.float32([[0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])


def load(path, shallow=True):
    """If `shallow`, the dense backbone keeps only the first layer of each stage, and a dense volume is small."""
    config = tiny_detector.load(CONFIGS / path)
    for node in tiny_detector.settings(config.model):
        node.update(dict.fromkeys(node.keys() & {"score_threshold"}, 0.0))
        if shallow and "n_voxels" in node:
            node["n_voxels"] = [24, 24, node["n_voxels"][2]]
        if shallow and node.get("type") == "MultiViewDfM":
            node["voxel_size"] = 5, 5, node["voxel_size"][2]
        if shallow and "layer_nums" in node:
            node["layer_nums"] = [0] * len(node["layer_nums"])
    return config


def build(config):
    register_all_modules()
    torch.manual_seed(0)
    model = MODELS.build(config.model)
    model.init_weights()
    return model


def batch(config, training, count=4096):
    """Streets or rooms with two objects in each, annotated: two for training, which batch norms need, or one."""
    torch.manual_seed(0)
    pairs = [_scene(config, count, training) for _ in range(1 + training)]
    return {
        "inputs": {name: [each[name] for each, _ in pairs] for name in pairs[0][0]},
        "data_samples": [sample for _, sample in pairs],
    }


def _scene(config, count, training):
    loader = config.get("train_dataloader") or config.test_dataloader
    steps = {key: value for step in reversed(list(tiny_detector.settings(loader))) for key, value in step.items()}
    kinds = {step.get("type") for step in tiny_detector.settings(loader)}
    frame = steps.get("box_type_3d", steps.get("coord_type", "lidar")).lower()
    box_type, box_mode = get_box_type(frame)
    objects = FURNITURE if frame == "depth" else CARS
    points = scans.room(count) if frame == "depth" else scans.street(count)[:, :3]
    members = torch.arange(count) % 16
    for number, box in enumerate(objects):
        inside = (torch.rand(count, 3) - torch.tensor([0.5, 0.5, 0])) * box[3:6] * 0.6 + box[:3]
        points = inside.where(members[:, None] == number, points)

    if frame == "depth" and "decode_head" in config.model:
        # A prediction slides a window of a metre over the room.
        points = points / 8

    sample = Det3DDataSample(metainfo=_metainfo(box_type, box_mode, frame))
    labels = torch.zeros(len(objects), dtype=torch.int64)
    moving = "nuscenes" in str(steps.get("data_root")).lower()
    boxes = box_type(torch.cat([objects, torch.zeros(2, 2 * moving)], 1), box_dim=7 + 2 * moving)
    if frame == "camera":
        boxes = get_box_type("lidar")[0](boxes.tensor, box_dim=boxes.box_dim).convert_to(box_mode)
    sample.gt_instances_3d = InstanceData(bboxes_3d=boxes, labels_3d=labels)
    sample.gt_instances = InstanceData(bboxes=tiny_detector.OBJECTS * torch.tensor(IMAGE[::-1] * 2), labels=labels)
    if frame == "camera":
        projected = boxes.gravity_center @ torch.from_numpy(_LENS[:3, :3]).T
        in_the_image = {
            "centers_2d": projected[:, :2] / projected[:, 2:],
            "depths": projected[:, 2],
            "attr_labels": labels,
        }
        sample.gt_instances_3d.set_data(in_the_image)
    is_object = members < len(objects)
    background = 1 if "decode_head" in config.model else 18
    sample.gt_pts_seg = PointData(
        pts_semantic_mask=torch.where(is_object, 0, background), pts_instance_mask=members.clamp(max=len(objects))
    )
    sample.eval_ann_info = None

    inputs = {}
    if "LoadPointsFromFile" in kinds:
        columns = _columns(loader, training)
        inputs["points"] = torch.cat([points, torch.rand(count, columns - 3)], dim=1)
    if kinds & {"LoadImageFromFile", "LoadImageFromFileMono3D"}:
        inputs["img"] = torch.randint(256, (3, *IMAGE), dtype=torch.uint8)
    if "LoadMultiViewImageFromFiles" in kinds:
        inputs["img"] = torch.randint(256, (1, 3, *IMAGE), dtype=torch.uint8)
        views = {"lidar2cam": [_TO_CAMERA], "ori_cam2img": [_LENS], "scale_factor": [np.float32([1, 1])]}
        sample.set_metainfo({"num_views": 1, "num_ref_frames": 0, **views})
    return inputs, sample


def _columns(loader, training):
    columns = 0
    for step in tiny_detector.settings(loader):
        if step.get("type") == "LoadPointsFromFile" and not columns:
            columns = step["use_dim"] if isinstance(step["use_dim"], int) else len(step["use_dim"])
            columns += step.get("shift_height", False)
        elif step.get("type") == "LoadPointsFromMultiSweeps":
            columns = len(step.get("use_dim", range(4)))
        elif step.get("type") == "IndoorPatchPointSample" and training:
            # A prediction adds these itself.
            columns += 3 * step.get("use_normalized_coord", False)
    return columns


def _metainfo(box_type, box_mode, frame):
    return {
        "box_type_3d": box_type,
        "box_mode_3d": box_mode,
        "img_shape": IMAGE,
        "ori_shape": IMAGE,
        "scale_factor": (1.0, 1.0),
        "trans_mat": np.float32(np.diag([0.25, 0.25, 1])),
        "affine_aug": False,
        "cam2img": _LENS,
        "lidar2img": _LENS @ _TO_CAMERA,
        "depth2img": (_LENS @ _TO_CAMERA)[:3, :3],
    }
