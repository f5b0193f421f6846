"""Estimate the disparity of a stereo pair with Correlation, from coarse to fine as PWC-Net does, and draw it.

    pip install ".[demo]" && python examples/stereo.py

Nothing is learned: a pixel's features are its normalised patch. The pair and its ground truth are Middlebury's
motorcycle (Scharstein et al., 2014), which scikit-image ships.
"""

import argparse

import torch
from matplotlib.figure import Figure
from skimage import data
from torch.nn import functional

import visops

# Each level's scale, and how many of its pixels the search reaches on each side of the last level's estimate.
LEVELS = (8, 8), (4, 3), (2, 2), (1, 2)
PATCH, WINDOW = 3, 7


def patches(image, side):
    """``(1, C * side * side, H, W)``: the pixels around each one."""
    padded = functional.pad(image, [side // 2] * 4, "replicate")
    return functional.unfold(padded, side).unflatten(2, image.shape[2:])


def features(image):
    """Their products are normalised cross-correlations."""
    around = patches(image, PATCH).unflatten(1, (3, -1))
    return functional.normalize((around - around.mean(2, keepdim=True)).flatten(1, 2), eps=0.01)


def seen_from_the_left(right, disparity):
    grid = functional.affine_grid(torch.eye(2, 3)[None], right.shape, align_corners=False)
    grid[..., 0] -= 2 * disparity[:, 0] / right.shape[3]
    return functional.grid_sample(right, grid, padding_mode="border", align_corners=False)


def best_step(scores):
    """The place of each pixel's peak along dimension 1, from the middle, refined by a parabola."""
    peak = scores[:, 1:-1].argmax(1, keepdim=True)
    before, top, after = (scores.gather(1, peak + i) for i in range(3))
    fraction = (after - before) / (2 * (2 * top - before - after)).clamp(min=1e-6)
    return peak + 1 + fraction.clamp(-1, 1) - scores.shape[1] // 2


def estimate(left, right):
    """How far to the left each pixel of the left image lies in the right one."""
    disparity = torch.zeros(1, 1, 1, 1)
    for scale, reach in LEVELS:
        first, second = (functional.interpolate(image, scale_factor=1 / scale, mode="area") for image in (left, right))
        disparity = (
            functional.interpolate(disparity, first.shape[2:], mode="bilinear") * first.shape[3] / disparity.shape[3]
        )
        compare = visops.Correlation(WINDOW, max_displacement=reach, padding=WINDOW // 2)
        volume = compare(features(first), features(seen_from_the_left(second, disparity)))
        # The pair is rectified, so only the middle row of displacements counts.
        disparity = patches(disparity - best_step(volume[:, reach]), 5).median(1, keepdim=True).values
    return disparity[0, 0]


def draw(path, photo, disparity, truth):
    figure = Figure(figsize=(13, 3.2), layout="constrained")
    panels = {"Left image": photo, "Estimated disparity": disparity, "Ground truth": truth}
    for axes, (title, picture) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        shown = axes.imshow(picture, cmap="turbo", vmin=0, vmax=64)
        axes.set(title=title, xticks=[], yticks=[])
    figure.colorbar(shown, label="pixels")
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--output", default="disparity.png", help="the picture to write")
    path = parser.parse_args().output

    left, right, truth = data.stereo_motorcycle()
    disparity = estimate(*(torch.tensor(photo).permute(2, 0, 1)[None] / 255 for photo in (left, right)))
    errors = (disparity - torch.tensor(truth)).abs()
    errors = errors[errors.isfinite()]
    print(f"Error in pixels: median {errors.median():.2f}, mean {errors.mean():.2f}.", end=" ")
    print(f"{(errors <= 2).float().mean():.0%} of the pixels with a ground truth are within 2.")
    draw(path, left, disparity, truth)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main()
