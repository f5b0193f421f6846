"""Train a Faster R-CNN with MMDetection 3, resume from its checkpoint, evaluate it and run it on a picture.

Nothing here names visops, which supplies mmcv's operators. Everything is written to ``work_dirs/mmdet3``.
"""

from pathlib import Path

import toy_coco
from mmdet.apis import inference_detector, init_detector
from mmengine.config import Config
from mmengine.hub import get_config
from mmengine.runner import Runner

WORK = Path("work_dirs/mmdet3")


def configure(epochs: int) -> Config:
    config = get_config("mmdet::faster_rcnn/faster-rcnn_r50_fpn_1x_coco.py")
    data = {"data_root": str(WORK), "ann_file": "set.json", "data_prefix": {"img": ""}}
    for loader in (config.train_dataloader, config.val_dataloader, config.test_dataloader):
        loader.update(batch_size=1, num_workers=0, persistent_workers=False)
        loader.dataset.update(data, metainfo={"classes": toy_coco.CLASSES})
        next(step for step in loader.dataset.pipeline if step.type == "Resize").scale = (96, 96)
    config.merge_from_dict(
        {
            "work_dir": str(WORK),
            "model.roi_head.bbox_head.num_classes": len(toy_coco.CLASSES),
            "val_evaluator.ann_file": str(WORK / "set.json"),
            "train_cfg": {"max_epochs": epochs, "val_interval": epochs},
            # These keep the run short, and free of downloads.
            "model.backbone": {"depth": 18, "init_cfg": None},
            "model.neck.in_channels": [64, 128, 256, 512],
            "model.train_cfg.rcnn.sampler.num": 32,
            "model.test_cfg": {"rpn.max_per_img": 50, "rcnn.score_thr": 0.0},
            "optim_wrapper.optimizer.lr": 0.01,
            "param_scheduler": None,
            "randomness": {"seed": 0},
        }
    )
    return config


if __name__ == "__main__":
    toy_coco.write(WORK)
    Runner.from_cfg(configure(epochs=1)).train()

    longer = configure(epochs=2)
    longer.merge_from_dict({"resume": True, "load_from": str(WORK / "epoch_1.pth")})
    Runner.from_cfg(longer).train()

    model = init_detector(longer, str(WORK / "epoch_2.pth"), device="cpu")
    found = inference_detector(model, str(WORK / "0.png")).pred_instances
    print(f"Best box: {found.bboxes[0].round().tolist()}, with a score of {found.scores[0]:.2f}")
