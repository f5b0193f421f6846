"""Every back end gives the numbers recorded from mmcv's own kernels."""

import inspect

import pytest
import torch
from torch.utils._pytree import tree_leaves

from ..discovery import collect
from ..tiers import full_on
from .cases import assert_close, recorded

RECORDED = [
    pytest.param(recording, values, id=f"{recording.file}-{name}", marks=full_on("triton") if number > 1 else [])
    for recording in collect("RECORDINGS")
    for number, (name, values) in enumerate(recorded(recording.file).items())
    if name not in recording.only_through_mmcv
]


@pytest.mark.parametrize(("recording", "values"), RECORDED)
def test_recorded_vectors(recording, values, backend, device, guards):
    parameters = inspect.signature(recording.call).parameters
    inputs = {
        name: guards.around(value.to(device)) if isinstance(value, torch.Tensor) else value
        for name, value in values.items()
        if name.partition(".")[0] in parameters
    }
    for name in [name for name in inputs if "." in name]:
        dictionary, key = name.split(".", 1)
        inputs.setdefault(dictionary, {})[key] = inputs.pop(name)
    variables = {
        recorded: inputs[name].requires_grad_() for name, recorded in recording.gradients.items() if recorded in values
    }
    state = inputs.get("state", {})
    variables |= {f"grad_state.{key}": state[key].requires_grad_() for key in state if f"grad_state.{key}" in values}

    outputs = [name for name in recording.outputs if name in values]
    results = dict(zip(outputs, tree_leaves(recording.call(**inputs)), strict=True))
    results |= {f"output_state.{key}": state[key] for key in state if f"output_state.{key}" in values}
    if variables:
        varying = [name for name in outputs if f"grad_{name}" in values]
        seeds = [torch.as_tensor(values[f"grad_{name}"], device=device) for name in varying]
        gradients = torch.autograd.grad([results[name] for name in varying], list(variables.values()), seeds)
        results |= zip(variables, gradients, strict=True)

    for name, result in results.items():
        assert_close(result, values[name], name, tolerance=0 if name in recording.exact else values.get("tolerance"))
