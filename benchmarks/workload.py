"""What a family tells the benchmark."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
from torch import Tensor

import visops

Call = Callable[[], Any]
NCHW, CHANNELS_LAST, NO_LAYOUT = "NCHW", "channels-last", ""
# A backward pass may take three times as long as its forward pass.
BACKWARD_TARGETS = {"cpu": 0.33, "cuda": None}


@dataclass(frozen=True)
class Options:
    """One run's choices."""

    filters: Sequence[str] = ()
    device: str = "cpu"  # Whose workloads and targets to take.
    interpreted: bool = False  # Triton's interpreter stands in for the GPU, on CPU tensors.
    tiny: bool = False
    peers: bool = True
    threads: int | None = None
    dtype: torch.dtype = torch.float32

    @property
    def place(self) -> str:
        return "cpu" if self.interpreted else self.device

    def size(self, full: int, tiny: int) -> int:
        return min(full, tiny) if self.tiny else full

    def noise(self, shape: Sequence[int], tiny: Sequence[int]) -> Tensor:
        return torch.randn([*map(self.size, shape, tiny)], device=self.place, dtype=self.dtype)

    def selects(self, name: str) -> bool:
        return not self.filters or any(word.lower() in name.lower() for word in self.filters)


class Peer(NamedTuple):
    """Another way to do the work. Of several with one name, the fastest counts."""

    name: str
    call: Call
    needs: str = "torch"
    same_result: bool = True
    clock: Callable[[], float] | None = None  # Where only a part of the call counts: the seconds of that so far.

    def is_installed(self) -> bool:
        return find_spec(self.needs) is not None


@dataclass(frozen=True)
class Trial:
    """Calls on one set of inputs. Building one runs none of them."""

    ours: Mapping[str, Call]  # By layout.
    peers: Sequence[Peer]  # The target refers to the first.
    inputs: Sequence[Tensor]
    bytes_read: int | None = None  # Where the work touches only a part of the inputs.
    flops: float = 0
    expected: Call | None = None  # Where no peer gives our result: that result, or its first rows.


@dataclass(frozen=True)
class Workload:
    name: str
    build: Callable[[Options], Trial]
    # The devices that run it, each with the ratio to reach: one, one per layout, or None.
    targets: Mapping[str, float | tuple[float, float] | None] = field(default_factory=lambda: {"cpu": None})
    headline: bool = False  # It is in the summary and the chart, and its first call is timed.
    best_targets: tuple[float, float] | None = None  # On the CPU, the ratio to the best peer to reach in each layout.
    needs: str = "torch"

    def trial(self, options: Options) -> Trial:
        torch.manual_seed(0)
        return self.build(options)

    def target(self, device: str, layout: str) -> float | None:
        target = self.targets[device]
        return target[layout == CHANNELS_LAST] if isinstance(target, tuple) else target


def in_both_layouts(make_call: Callable[[Any], Call], maps: Tensor | list[Tensor]) -> dict[str, Call]:
    def convert(tensor: Tensor) -> Tensor:
        return tensor.contiguous(memory_format=torch.channels_last)

    channels_last = [convert(level) for level in maps] if isinstance(maps, list) else convert(maps)
    return {NCHW: make_call(maps), CHANNELS_LAST: make_call(channels_last)}


def forward(function: Callable[..., Any], *inputs: Any) -> Call:
    return lambda: function(*inputs)


def on_the_reference(function: Callable[..., Any], *inputs: Any) -> Any:
    with visops.backend("reference"):
        return function(*inputs)


def backward(function: Callable[..., Tensor], *inputs: Tensor) -> Call:
    """The gradients of all inputs, from a graph that the first call records."""
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    output, incoming = cache(lambda: function(*leaves)), _incoming_gradient()
    return lambda: torch.autograd.grad(output(), leaves, incoming(output()), retain_graph=True)


def both_passes(function: Callable[..., Tensor], *inputs: Tensor) -> Call:
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    incoming = _incoming_gradient()

    def call() -> tuple[Tensor, ...]:
        output = function(*leaves)
        return output.detach(), *torch.autograd.grad(output, leaves, incoming(output))

    return call


def beside_its_forward(
    function: Callable[..., Tensor],
    maps: list[Tensor],
    others: Sequence[Tensor],
    output: Sequence[int],
    flops: float = 0,
) -> Trial:
    """The backward pass of ``function(*maps, *others)``, whose peer is the forward pass in its faster layout."""
    ours = in_both_layouts(lambda maps: backward(function, *maps, *others), maps)
    forwards = in_both_layouts(lambda maps: forward(function, *maps, *others), maps)
    peers = [Peer("our forward pass", call, same_result=False) for call in forwards.values()]
    # A gradient in one input reads the others.
    read = [*maps, *others] if len(maps) + len(others) > 1 else []
    return Trial(ours, peers, [maps[0].new_empty(output, device="meta"), *read], flops=flops)


def both_directions(
    name: str,
    problem: Callable[[Options], tuple[Callable[..., Tensor], Callable[..., Tensor], list[Tensor]]],
    peer: str,
    target: float | None = None,
) -> list[Workload]:
    """A forward pass beside a peer, and the backward beside that. `problem` gives both functions and their inputs."""

    def beside_the_peer(options: Options) -> Trial:
        ours, theirs, inputs = problem(options)
        return Trial({NO_LAYOUT: forward(ours, *inputs)}, [Peer(peer, forward(theirs, *inputs))], inputs)

    def beside_the_forward(options: Options) -> Trial:
        ours, _, inputs = problem(options)
        peers = [Peer("our forward pass", forward(ours, *inputs), same_result=False)]
        return Trial({NO_LAYOUT: backward(ours, *inputs)}, peers, [ours(*inputs).to("meta"), *inputs])

    return [
        Workload(name, beside_the_peer, {"cpu": target}),
        Workload(f"{name}, backward", beside_the_forward, {"cpu": BACKWARD_TARGETS["cpu"]}),
    ]


def _incoming_gradient() -> Callable[[Tensor], Tensor]:
    """Noise in an output's layout, made once, and the same for every contender."""
    made: list[Tensor] = []

    def gradient(output: Tensor) -> Tensor:
        if not made:
            noise = torch.rand(output.shape, generator=torch.Generator().manual_seed(1)) - 0.25
            made.append(torch.empty_like(output).copy_(noise))
        return made[0]

    return gradient
