"""A picture file as a tensor."""

from pathlib import Path

import numpy as np
import skimage.data
import torch
from PIL import Image, ImageOps, UnidentifiedImageError
from torch import Tensor

LONGER_SIDE = 512
SHORTEST_SIDE = 32


def read(path: Path | None) -> Tensor:
    """The photo upright and on white, as ``(1, 3, H, W)`` in [0, 1], with `LONGER_SIDE` pixels on its longer side."""
    try:
        image = Image.fromarray(skimage.data.chelsea()) if path is None else _decode(path)
    except UnidentifiedImageError:
        raise ValueError(f"{path} is not an image in a format that Pillow reads") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise ValueError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None
    width, height = (max(SHORTEST_SIDE, round(side * LONGER_SIDE / max(image.size))) for side in image.size)
    return torch.from_numpy(np.array(image.resize((width, height)))).permute(2, 0, 1)[None].contiguous() / 255


def _decode(path: Path) -> Image.Image:
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith(("I", "F")):
        # Pillow's conversion clips deep grey levels at 255.
        levels = np.nan_to_num(np.asarray(image, dtype=np.float64), posinf=0).clip(min=0)
        image = Image.fromarray((levels * 255 / (levels.max() or 1)).round().astype(np.uint8))
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
