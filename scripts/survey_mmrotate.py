"""Try one config from each of MMRotate's config folders: a prediction and a backward pass, at a tiny size.

    python -m scripts.survey_mmrotate [FOLDER ...]

Results go to scripts/survey_mmrotate.json, as those of scripts.survey_mmdet do to theirs.
"""

from pathlib import Path

from mmengine import MessageHub

from . import survey, tiny_detector, tiny_rotated_detector
from .tiny_rotated_detector import CONFIGS, register_all_modules

RESULTS = Path(__file__).with_suffix(".json")


def choose(folder):
    def rank(path):
        return len(path.parts), "tiny" not in path.name, "dota" not in path.name, len(path.name), path.name

    return min(folder.rglob("*.py"), key=rank).relative_to(CONFIGS)


def exercise(path):
    config = tiny_rotated_detector.load(path)
    model = tiny_rotated_detector.build(config)
    side = 384 if path.parts[0] == "sasm_reppoints" else 128  # It takes nine points from every level.
    tiny_detector.predict(model, tiny_rotated_detector.batch(config, side))
    MessageHub.get_current_instance().update_info_dict({"iter": 0, "epoch": 0})
    loss = tiny_detector.backpropagate(model, tiny_rotated_detector.batch(config, side))
    if not loss.isfinite():
        raise FloatingPointError(f"the loss is {loss}")


if __name__ == "__main__":
    survey.run(__doc__, CONFIGS, RESULTS, choose, exercise, register_all_modules)
