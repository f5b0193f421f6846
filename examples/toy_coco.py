"""A data set in COCO's format that a detector learns from in seconds: red and blue rectangles on grey."""

import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

CLASSES = ("red", "blue")


def write(folder: Path, count: int = 8, side: int = 96) -> None:
    """Put the pictures and their ``set.json`` into a folder."""
    folder.mkdir(parents=True, exist_ok=True)
    generator, images, annotations = np.random.default_rng(0), [], []
    for number in range(count):
        x, y, width, height = (*generator.integers(4, 30, 2).tolist(), *generator.integers(36, 60, 2).tolist())
        picture = Image.new("RGB", (side, side), "grey")
        ImageDraw.Draw(picture).rectangle([x, y, x + width, y + height], CLASSES[number % 2])
        picture.save(folder / f"{number}.png")
        images.append({"id": number, "file_name": f"{number}.png", "width": side, "height": side})
        box = {"bbox": [x, y, width, height], "area": width * height, "iscrowd": 0}
        annotations.append({"id": number + 1, "image_id": number, "category_id": number % 2, **box})
    categories = [{"id": number, "name": name} for number, name in enumerate(CLASSES)]
    whole = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    (folder / "set.json").write_text(json.dumps(whole))
