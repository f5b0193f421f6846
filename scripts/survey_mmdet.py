"""Try one config from each of MMDetection's config folders: a prediction and a backward pass, at a tiny size.

    python -m scripts.survey_mmdet [FOLDER ...]

Results go to scripts/survey_mmdet.json as they come, and a later run goes on from there: delete that file to start
afresh, or name folders to repeat them. `python -m scripts.migration_tables` puts them in docs/migration.md.
"""

import argparse
import copy
import json
import logging
import multiprocessing
import os
import resource
import sys
import traceback
import warnings
from pathlib import Path

import torch
from mmcv import ops
from mmengine import MessageHub

from . import tiny_detector

RESULTS = Path(__file__).with_suffix(".json")
NOT_MODELS = {"_base_", "__pycache__", "common"}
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


def _attempt(path, seconds, sender):
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    try:
        exercise(path)
        sender.send(None)
    except Exception as error:
        traceback.print_exc(limit=-3)
        if isinstance(error, ImportError) and isinstance(error.__context__, ImportError):
            error = error.__context__  # mmengine's own message lists sys.path.
        message = " ".join(str(error).replace(f"{tiny_detector.CONFIGS}/", "").split())
        sender.send(f"{type(error).__name__}: {message[:160]}")


def failure(path, seconds):
    """Why a config does not run, or None. A forked child inherits the imports, and takes any crash with it."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_attempt, args=(path, seconds, sender))
    child.start()
    child.join()
    return receiver.recv() if receiver.poll() else f"stopped with exit code {child.exitcode} (limit: {seconds} s)"


def _refuse_download(url, *args, **kwargs):
    raise RuntimeError(f"downloads are turned off: {url}")


def _warm_up():
    """Load, once for all children, the models' modules and the kernels that most of them call."""
    tiny_detector.register_all_modules()
    rois = torch.tensor([[0.0, 1, 1, 9, 9]])
    ops.nms(rois[:, 1:], rois[:, 0], 0.5)
    ops.RoIAlign(7)(torch.zeros(1, 256, 16, 16, requires_grad=True), rois).sum().backward()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="*", help="repeat these folders (default: all that have no result)")
    parser.add_argument("--seconds", type=int, default=120, help="CPU time allowed for one config")
    arguments = parser.parse_args()
    folders = {path.name: path for path in sorted(tiny_detector.CONFIGS.iterdir()) if path.name not in NOT_MODELS}
    if unknown := set(arguments.folders) - folders.keys():
        parser.error(f"no such config folder: {', '.join(sorted(unknown))}")

    torch.hub.download_url_to_file = _refuse_download
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    _warm_up()

    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for name in arguments.folders or [name for name in folders if name not in results]:
        path = choose(folders[name])
        results[name] = {"config": path.name, "failure": failure(path, arguments.seconds)}
        rows = (f"  {json.dumps(folder)}: {json.dumps(results[folder])}" for folder in sorted(results))
        RESULTS.write_text("{\n" + ",\n".join(rows) + "\n}\n")
        print(f"[{len(results)}/{len(folders)}] {path}: {results[name]['failure'] or 'runs'}", flush=True)
    print(f"{sum(result['failure'] is None for result in results.values())} of {len(results)} run")


if __name__ == "__main__":
    main()
