from math import pi

import pytest
import torch

import visops

from ..contract.cases import assert_close


@pytest.mark.parametrize("clockwise", [False, True])
def test_the_channels_turn_with_the_angle_and_jump_as_trained_weights_expect(clockwise, backend, device):
    features = torch.arange(16.0, device=device).view(1, 16, 1, 1).expand(-1, -1, 5, 5)
    angles = [-1e-6, pi / 8] + [k * pi / 4 for k in range(-8, 9)]
    rois = torch.tensor([[0, 2, 2, 2, 2, angle] for angle in angles], device=device)
    got, channels = visops.riroi_align_rotated(features, rois, 1, 1, 1, 8, clockwise).view(-1, 2, 8), torch.arange(8.0)
    want = [channels.roll(-2), (channels + channels.roll(-1)) / 2] + [channels.roll(k) for k in range(-8, 9)]
    assert_close(got, torch.stack(want)[:, None] + torch.tensor([[0], [8]]))


@pytest.mark.parametrize("orientations", [4, 0])
def test_the_orientations_must_divide_the_channels(orientations):
    with pytest.raises(
        ValueError, match=f"^riroi_align_rotated: num_orientations must divide the 6 channels, got {orientations}"
    ):
        visops.riroi_align_rotated(torch.ones(1, 6, 4, 4), torch.ones(0, 6), 2, 1, 0, orientations)
