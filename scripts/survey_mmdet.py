"""Try one config from each of MMDetection's config folders: a prediction and a backward pass, at a tiny size.

    python -m scripts.survey_mmdet [FOLDER ...]

Results go to scripts/survey_mmdet.json as they come, and a later run goes on from there: delete that file to start
afresh, or name folders to repeat them. `python -m scripts.migration_tables` puts them in docs/migration.md.
"""

import copy
import os
from pathlib import Path

import torch
from mmcv import ops
from mmengine import MessageHub

from . import survey, tiny_detector

RESULTS = Path(__file__).with_suffix(".json")
# Words in a config's name that mark a small backbone, smallest first.
SMALL = ("r18", "tiny", "nano", "mobilenet", "400MF", "w18", "r50", "r-50", "swin-t", "pvt-t", "s50", "_s_")
# The keys of train_cfg and test_cfg that count boxes. Their usual hundreds would take most of the time.
BOX_COUNTS = {"max_per_img": 16, "num": 32}
# Of models that cannot work on the default size.
SIZES = {"ssd": (300, 300), "wider_face": (300, 300), "cornernet": (255, 255), "centripetalnet": (255, 255)}
SIZES |= dict.fromkeys(("ddq", "dino", "mm_grounding_dino", "grounding_dino", "v3det"), (224, 224))
SIZES |= dict.fromkeys(("nas_fpn", "efficientnet", "fpg"), (256, 256)) | {"reid": (256, 128)}


def choose(folder):
    def rank(path):
        size = next((place for place, word in enumerate(SMALL) if word in path.name), len(SMALL))
        # Test-time augmentation and GLIP's pretrained configs have no losses.
        only_predicts = "tta" in path.name or (folder.name == "glip" and "pretrain" in path.name)
        return only_predicts, len(path.parts), size, len(path.name), path.name

    return min(folder.rglob("*.py"), key=rank).relative_to(tiny_detector.CONFIGS)


def _use_fewer_boxes(config):
    for node in tiny_detector.settings(config.model):
        for stage in tiny_detector.settings([node.get("train_cfg"), node.get("test_cfg")]):
            stage.update({key: min(stage[key], most) for key, most in BOX_COUNTS.items() if key in stage})


def exercise(path):
    config = tiny_detector.load(path)
    size = SIZES.get(path.parts[0], (128, 160))
    for node in tiny_detector.settings(config.model):
        if node.get("type") == "BatchFixedSizePad" and path.parts[0] == "mask2former":
            node["size"] = size  # Or it pads the image to 1024x1024.
    if path.parts[0] != "queryinst":  # It must return one box per query.
        _use_fewer_boxes(config)
    if any(node.get("type") == "MMSyncBN" for node in tiny_detector.settings(config.model)):
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    model = tiny_detector.build(config)
    tiny_detector.predict(model, tiny_detector.batch(config, size))
    # ResNeSt normalises pooled features over the batch.
    data = tiny_detector.batch(config, size, count=2 if path.parts[0] == "resnest" else 1)
    if "semi_train_cfg" in config.model:
        branches = "sup", "unsup_teacher", "unsup_student"
        data = {key: {branch: copy.deepcopy(value) for branch in branches} for key, value in data.items()}
    if getattr(model.data_preprocessor, "use_det_processor", False):
        data = {key: [clips[0][0]] for key, clips in data.items()}  # These trackers train on still images.
    MessageHub.get_current_instance().update_info_dict({"iter": 0, "epoch": 0})
    loss = tiny_detector.backpropagate(model, data)
    if not loss.isfinite():
        raise FloatingPointError(f"the loss is {loss}")


def _warm_up():
    """Load, once for all children, the models' modules and the kernels that most of them call."""
    tiny_detector.register_all_modules()
    rois = torch.tensor([[0.0, 1, 1, 9, 9]])
    ops.nms(rois[:, 1:], rois[:, 0], 0.5)
    ops.RoIAlign(7)(torch.zeros(1, 256, 16, 16, requires_grad=True), rois).sum().backward()


if __name__ == "__main__":
    survey.run(__doc__, tiny_detector.CONFIGS, RESULTS, choose, exercise, _warm_up)
