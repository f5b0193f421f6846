"""Train a Faster R-CNN with MMDetection 2, resume from its checkpoint, evaluate it and run it on a picture.

Nothing here names visops, which supplies mmcv's operators. Everything is written to ``work_dirs/mmdet2``.
"""

from pathlib import Path

import mmdet
import toy_coco
from mmcv import Config
from mmdet.apis import inference_detector, init_detector, set_random_seed, train_detector
from mmdet.datasets import build_dataset
from mmdet.models import build_detector

WORK = Path("work_dirs/mmdet2")


def configure(epochs: int) -> Config:
    config = Config.fromfile(Path(mmdet.__file__).parent / ".mim/configs/faster_rcnn/faster_rcnn_r50_fpn_1x_coco.py")
    for dataset in (config.data.train, config.data.val, config.data.test):
        dataset.update(ann_file=str(WORK / "set.json"), img_prefix=str(WORK), classes=toy_coco.CLASSES)
        next(step for step in dataset.pipeline if "img_scale" in step).img_scale = (96, 96)
    config.merge_from_dict(
        {
            "work_dir": str(WORK),
            "device": "cpu",
            "gpu_ids": [0],
            "seed": 0,
            "data": {"samples_per_gpu": 1, "workers_per_gpu": 0},
            "model.roi_head.bbox_head.num_classes": len(toy_coco.CLASSES),
            "runner.max_epochs": epochs,
            "evaluation.interval": epochs,
            "checkpoint_config.meta": {"CLASSES": toy_coco.CLASSES},
            # These keep the run short, and free of downloads.
            "model.backbone": {"depth": 18, "init_cfg": None},
            "model.neck.in_channels": [64, 128, 256, 512],
            "model.train_cfg.rcnn.sampler.num": 32,
            "model.test_cfg": {"rpn.max_per_img": 50, "rcnn.score_thr": 0.0},
            "optimizer.lr": 0.01,
            "lr_config.warmup": None,
        }
    )
    return config


def train(config: Config) -> None:
    set_random_seed(config.seed)
    model = build_detector(config.model)
    model.init_weights()
    train_detector(model, build_dataset(config.data.train), config, validate=True, meta={})


if __name__ == "__main__":
    toy_coco.write(WORK)
    train(configure(epochs=1))

    longer = configure(epochs=2)
    longer.resume_from = str(WORK / "epoch_1.pth")
    train(longer)

    model = init_detector(longer, str(WORK / "epoch_2.pth"), device="cpu")
    by_class = inference_detector(model, str(WORK / "0.png"))
    *box, score = max((row for rows in by_class for row in rows.tolist()), key=lambda row: row[4])
    print(f"Best box: {[round(side) for side in box]}, with a score of {score:.2f}")
