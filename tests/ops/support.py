"""Worked inputs, and the comparison of a kernel with the reference on drawn ones."""

import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils._pytree import tree_map

import visops

from ..contract.cases import TOLERANCE, Case, assert_all_close, assert_close, random_rois
from ..contract.drawing import CHANNELS


def ramp(device="cpu"):
    """0..15 as a 4x4 map."""
    return torch.arange(16.0, device=device).view(1, 1, 4, 4)


def boxes(*rows, device="cpu"):
    return torch.tensor(rows, dtype=torch.float32, device=device)


def assert_values(got, want):
    assert_close(got.flatten(), torch.tensor(want, dtype=torch.float64).flatten())


def gradients(call, inputs, variables, **options):
    """The outputs and gradients of ``call(**inputs)``, by name."""
    return Case("", call, dict, variables, variables).run(inputs, **options)


def for_drawn_inputs(backend, test):
    """Run ``test(draw, small)`` on seeded examples: few and small ones for Triton's slow interpreter."""
    small = backend == "triton" and not torch.cuda.is_available()

    @settings(max_examples=6 if small else 30)
    @given(st.data())
    def run(data):
        torch.manual_seed(data.draw(st.integers(0, 2**16), label="seed"))
        test(data.draw, small)

    run()


def draw_map(draw, small, batch=None, channels=None, dtype=None):
    channels = channels or draw(st.sampled_from(CHANNELS))
    longest = 12 if small else 300 if channels <= 8 else 90
    height, width = (draw(st.sampled_from([1, 2, 5, longest // 3, longest - 7, longest])) for _ in range(2))
    dtype = dtype or draw(st.sampled_from([torch.float32, torch.float64]))
    values = torch.randn(batch or draw(st.integers(1, 3)), channels, height, width, dtype=dtype)
    return values.contiguous(memory_format=draw(st.sampled_from([torch.contiguous_format, torch.channels_last])))


def draw_rois(draw, small, feature_map, scale):
    batch, _, height, width = feature_map.shape
    rois = random_rois(draw(st.sampled_from([1, 3] if small else [1, 3, 10, 40])), batch, height, width, scale)
    inverted = torch.rand(len(rois)) < 0.1
    rois[inverted] = rois[inverted][:, [0, 3, 2, 1, 4]]
    return rois.to(feature_map.dtype)


def draw_bins(draw, small):
    return draw(st.tuples(*[st.sampled_from([1, 2, 3] if small else [1, 2, 3, 7, 14, 19])] * 2))


def sampling_tolerance(feature_map):
    """Positions are rounded in proportion to their size, and noise changes by its whole range from pixel to pixel."""
    return TOLERANCE[feature_map.dtype] * max(1, max(feature_map.shape[2:]) / 32)


def assert_matches_reference(call, inputs, variables, device, guards, tolerance=None):
    got = gradients(call, tree_map(lambda tensor: guards.around(tensor.to(device)), inputs), variables)
    guards.verify()
    with visops.backend("reference"):
        assert_all_close(got, gradients(call, inputs, variables), tolerance)
