"""Turn a stereo pair into a point cloud, then sample, group and voxelize it as 3D detectors do, and draw each step.

    pip install ".[demo]" && python examples/point_cloud.py

The pair and its disparity are Middlebury's motorcycle (Scharstein et al., 2014), which scikit-image ships.
"""

import argparse

import torch
from matplotlib.figure import Figure
from skimage import data

import visops

# The cameras' calibration, in pixels and metres.
FOCAL_LENGTH, CENTRE, CENTRES_APART, BASELINE = 994.978, (311.193, 254.877), 31.086, 0.193001
SAMPLES, RADIUS, NEIGHBOURS, VOXEL = 512, 0.04, 256, 0.03
# The motorcycle stands nearer than this, and the garage's walls do not.
FURTHEST = 3.0


def reconstruct():
    """``(N, 6)`` rows of x to the right, y ahead and z up, and then the colour. Their order is random."""
    photo, _, disparity = map(torch.tensor, data.stereo_motorcycle())
    rows, columns = disparity.isfinite().nonzero().unbind(1)
    depth = FOCAL_LENGTH * BASELINE / (disparity[rows, columns] + CENTRES_APART)
    x, z = (columns - CENTRE[0]) * depth / FOCAL_LENGTH, (CENTRE[1] - rows) * depth / FOCAL_LENGTH
    cloud = torch.cat([torch.stack([x, depth, z], dim=1), photo[rows, columns] / 255], dim=1)
    cloud = cloud[depth < FURTHEST]
    # A ball keeps its first points, which in the image's order would all lie at its top.
    return cloud[torch.randperm(len(cloud), generator=torch.Generator().manual_seed(0))]


def sample_and_group(cloud):
    """The samples, and the members of the ball around each, painted in its mean colour."""
    xyz, colours = cloud[None, :, :3], cloud[None, :, 3:].transpose(1, 2)
    samples = cloud[visops.furthest_point_sample(xyz, SAMPLES)[0]]
    grouped = visops.QueryAndGroup(RADIUS, NEIGHBOURS)(xyz, samples[None, :, :3], colours)[0].permute(1, 2, 0)
    places, mean_colours = grouped[..., :3] + samples[:, None, :3], grouped[..., 3:].mean(1, keepdim=True)
    return samples, torch.cat([places, mean_colours.expand_as(places)], dim=2).flatten(0, 1)


def voxelize(cloud):
    """The centre and the mean colour of each voxel that holds a point."""
    low, high = cloud[:, :3].amin(0), cloud[:, :3].amax(0) + VOXEL
    voxels, cells, counts = visops.voxelization(cloud, [VOXEL] * 3, torch.cat([low, high]))
    return torch.cat([low + (cells.flip(1) + 0.5) * VOXEL, voxels[..., 3:].sum(1) / counts[:, None]], dim=1)


def draw(path, panels):
    figure = Figure(figsize=(12, 8), layout="constrained")
    # From above and to the left of the cameras, so that depth shows.
    view = torch.tensor([[0.94, -0.34, 0], [0.09, 0.24, 0.97], [0.33, 0.91, -0.26]])
    grid = figure.subplots(2, 2, sharex=True, sharey=True).flat
    for axes, (title, (points, size, marker)) in zip(grid, panels.items(), strict=True):
        across, up, away = view @ points[:, :3].T
        order = away.argsort(descending=True)
        axes.scatter(across[order], up[order], size, points[order, 3:].clamp(0, 1), marker=marker, linewidths=0)
        axes.set(title=title, xticks=[], yticks=[], aspect="equal", facecolor="#dde6ee")
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--output", default="point_cloud.png", help="the picture to write")
    path = parser.parse_args().output

    cloud = reconstruct()
    (samples, groups), voxels = sample_and_group(cloud), voxelize(cloud)
    gap = visops.chamfer_distance(cloud[None, :, :3], samples[None, :, :3])[0].max().sqrt()
    print(f"{len(cloud)} points fill {len(voxels)} voxels, and lie within {gap:.3f} m of {len(samples)} samples.")
    panels = {
        f"{len(cloud):,} points": (cloud, 3, "."),
        f"{len(samples)} furthest points": (samples, 14, "o"),
        f"Balls of {100 * RADIUS:.0f} cm around them, in their mean colours": (groups, 2, "."),
        f"{len(voxels):,} voxels of {100 * VOXEL:.0f} cm": (voxels, 28, "s"),
    }
    draw(path, panels)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main()
