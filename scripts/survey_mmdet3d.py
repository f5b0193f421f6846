"""Try one config from each of MMDetection3D's model folders: a prediction and a backward pass, on a small scene.

    python -m scripts.survey_mmdet3d [FOLDER ...]

Results go to scripts/survey_mmdet3d.json, as those of scripts.survey_mmdet do to theirs.
"""

from pathlib import Path

from mmengine import MessageHub

from . import survey, tiny_detector, tiny_lidar_detector
from .tiny_lidar_detector import CONFIGS, register_all_modules

RESULTS = Path(__file__).with_suffix(".json")


def choose(folder):
    def rank(path):
        needs_a_library = any(word in path.name for word in ("torchsparse", "minkowski"))
        return needs_a_library, "kitti" not in path.name, len(path.name), path.name

    return min(folder.rglob("*.py"), key=rank).relative_to(CONFIGS)


def exercise(path):
    config = tiny_lidar_detector.load(path)
    model = tiny_lidar_detector.build(config)
    tiny_detector.predict(model, tiny_lidar_detector.batch(config, training=False))
    MessageHub.get_current_instance().update_info_dict({"iter": 0, "epoch": 0})
    loss = tiny_detector.backpropagate(model, tiny_lidar_detector.batch(config, training=True))
    if not loss.isfinite():
        raise FloatingPointError(f"the loss is {loss}")


if __name__ == "__main__":
    survey.run(__doc__, CONFIGS, RESULTS, choose, exercise, register_all_modules)
