"""What a family tells the contract suite. CONTRIBUTING.md lists what its module in `families` may define."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field
from inspect import Parameter, Signature
from pathlib import Path

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map

import visops

VECTORS = Path(__file__).parents[1] / "vectors"
OUTPUTS = "output", "output0", "output1", "output2", "output3"
DTYPES = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
# Of the largest expected magnitude. The half types' allow for a few roundings of a float32 sum.
TOLERANCE = {torch.float32: 2e-5, torch.float64: 1e-11, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}


@dataclass(frozen=True)
class Case:
    """One public call. `call(**inputs)` returns a tensor, or a tuple of them whose first is the differentiable one."""

    name: str
    call: Callable
    make: Callable[[], dict]  # Tensors or lists of them, by keyword, from torch's global generator.
    features: tuple[str, ...]  # The inputs that take the dtype under test; other floats stay float32 or float64.
    gradients: tuple[str, ...] = ()
    second_order: tuple[str, ...] = ()  # The inputs that have second and forward-mode derivatives.
    keeps_layout: bool = True  # Channels-last in gives channels-last out.
    shared: tuple[str, ...] = ()  # The inputs that keep their size when the batch or the box count changes.
    fixed: tuple[str, ...] = ()  # Those that describe the others, and so never change.
    odd_inputs: Callable[[dict], dict] = lambda inputs: {}  # Named changes to the inputs, for an exported graph.
    quick: bool = False  # The quick tier takes a function's first case, and these.
    loads_widely: bool = True  # As a real layer in channels-last, its GPU kernels load vectors.
    family: str = ""

    def inputs(self, dtype=torch.float32, device="cpu", channels_last=False):
        def convert(name, tensor):
            if tensor.is_floating_point():
                tensor = tensor.to(dtype if name in self.features or dtype == torch.float64 else torch.float32)
            if channels_last and name in self.features and tensor.dim() == 4:
                tensor = tensor.contiguous(memory_format=torch.channels_last)
            return tensor.to(device)

        torch.manual_seed(0)
        return {name: tree_map(lambda t, name=name: convert(name, t), value) for name, value in self.make().items()}

    def run(self, inputs, restride=lambda grad: grad):
        """The outputs and then the gradients, by name, for an incoming gradient that every dtype holds exactly."""
        inputs = inputs | {
            name: tree_map(lambda t: t.detach().requires_grad_(), inputs[name]) for name in self.gradients
        }
        outputs = tree_leaves(self.call(**inputs))
        results = {f"output {i}": output.detach() for i, output in enumerate(outputs)}
        leaves = {f"grad {n} {i}": leaf for n in self.gradients for i, leaf in enumerate(tree_leaves(inputs[n]))}
        if leaves:
            grad = torch.randn(outputs[0].shape, generator=torch.Generator().manual_seed(1)).mul(16).round().div(16)
            grads = torch.autograd.grad(outputs[0], list(leaves.values()), restride(grad.to(outputs[0])))
            results |= dict(zip(leaves, grads, strict=True))
        return results


@dataclass(frozen=True)
class Recording:
    """A file of `tests/vectors`. `call` takes a case's inputs by their recorded names."""

    file: str
    call: Callable
    outputs: tuple[str, ...] = ("output",)
    gradients: dict[str, str] = field(default_factory=dict)  # An input's name, and its recorded gradient's.
    exact: tuple[str, ...] = ()
    is_module: bool = False
    only_through_mmcv: tuple[str, ...] = ()  # Cases that our own names refuse.
    family: str = ""


def recorded_module(file, *inputs):
    """The `Recording` of a class, whose arguments are these. `library` has the class."""

    def call(init, library=visops, state=None, **values):
        module = getattr(library, file)(**init).to(values[inputs[0]].device)
        return torch.func.functional_call(module, state or {}, tuple(map(values.get, inputs)), strict=True)

    call.__signature__ = Signature([Parameter(name, Parameter.KEYWORD_ONLY) for name in ("init", "state", *inputs)])
    return Recording(file, call, OUTPUTS, {name: f"grad_{name}" for name in inputs}, is_module=True)


def recorded(file):
    """The cases of a file in `tests/vectors`, as `{case: {name: tensor, scalar or pair}}`."""
    cases = {}
    with np.load(VECTORS / f"{file}.npz") as arrays:
        for key, array in arrays.items():
            case, name = key.split("/")
            is_setting = array.ndim == 0 or name.endswith((".tuple", "output_size", "padding", "stride", "dilation"))
            value = array.tolist() if is_setting and "state." not in name else torch.from_numpy(array)
            cases.setdefault(case, {})[name.removesuffix(".tuple")] = (
                None if isinstance(value, str) and value == "None" else value
            )
    return cases


def allowance(want, tolerance, dtype):
    """The tolerance as a share of the largest finite value. Below a dtype's normal range, rounding is absolute."""
    largest = want.double().nan_to_num(0, 0, 0).abs().max().item() if want.numel() else 0
    return tolerance * max(largest, torch.finfo(dtype).tiny)


def assert_close(got, want, name="", tolerance=None):
    got, want = got.detach().cpu(), torch.as_tensor(want).detach().cpu()
    if not got.is_floating_point():
        return torch.testing.assert_close(got, want.to(got.dtype), rtol=0, atol=0, msg=lambda m: f"{name}: {m}")
    allowed = allowance(want, TOLERANCE[got.dtype] if tolerance is None else tolerance, got.dtype)
    torch.testing.assert_close(
        got.double(), want.double(), rtol=0, atol=allowed, equal_nan=True, msg=lambda m: f"{name}: {m}"
    )


def assert_all_close(got, want, tolerance=None):
    assert got.keys() == want.keys()
    for name in want:
        assert_close(got[name], want[name], name, tolerance)


@contextlib.contextmanager
def deterministic_algorithms(enabled=True):
    torch.use_deterministic_algorithms(enabled)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


@contextlib.contextmanager
def threads(count):
    usual = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(usual)


def assert_same_bits_at_any_thread_count(run, counts=(1, 2, 7, 64)):
    results = []
    for count in counts:
        with threads(count):
            results.append(run())
    for result in results[1:]:
        torch.testing.assert_close(result, results[0], rtol=0, atol=0)
    return results[0]


def random_rois(count, batch, height, width, scale=1.0):
    """Boxes from under a pixel to beyond the map's size, some crossing its border, in image coordinates."""
    size = torch.tensor([width, height], dtype=torch.float64)
    centres = (torch.rand(count, 2, dtype=torch.float64) * 1.2 - 0.1) * size
    halves = size * 0.6 * 20 ** -torch.rand(count, 2, dtype=torch.float64)
    return torch.cat([torch.randint(batch, (count, 1)), (centres - halves) / scale, (centres + halves) / scale], dim=1)


def pooling_inputs(name, channels, count=5, batch=2, height=11, width=19, scale=0.5):
    """A `Case.make` for a RoI operator whose map is called `name`."""
    return lambda: {
        name: torch.randn(batch, channels, height, width, dtype=torch.float64),
        "rois": random_rois(count, batch, height, width, scale),
    }
