"""Run as a script under ``torchrun``, this file saves each rank's results."""

import sys
from pathlib import Path

import pytest
import torch
from torch import distributed, nn

import visops

from ..contract.cases import DTYPES, assert_all_close, assert_close
from ..processes import two_ranks
from ..tiers import slow

BATCHES = [(3, 3), (1, 4), (0, 3), (0, 0)]


def _step(layer, input, grad):
    """Everything that a training step gives or changes."""
    input = input.detach().requires_grad_()
    output = layer(input)
    output.backward(grad)
    gradients = {f"grad {name}": parameter.grad for name, parameter in layer.named_parameters()}
    return {"output": output.detach(), "grad input": input.grad, **gradients, **dict(layer.named_buffers())}


def _pair(channels, **settings):
    ours, theirs = visops.SyncBatchNorm(channels, **settings), nn.BatchNorm1d(channels, **settings)
    theirs.load_state_dict(ours.state_dict())
    return ours, theirs.double()


@pytest.mark.parametrize("shape", [(5, 3), (2, 3, 7)], ids=str)
@pytest.mark.parametrize(
    "settings", [{}, {"affine": False}, {"track_running_stats": False}, {"momentum": None}], ids=str
)
def test_one_rank_is_batch_normalisation(settings, shape):
    ours, theirs = _pair(3, **settings)
    for training in (True, True, False):
        input, grad = torch.randn(shape) + 3, torch.randn(shape)
        assert_all_close(
            _step(ours.train(training), input, grad), _step(theirs.train(training), input.double(), grad.double())
        )


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("converted", [False, True])
def test_every_dtype_in_channels_last(dtype, converted):
    ours, theirs = _pair(3)
    if converted:
        theirs.load_state_dict(ours.to(dtype).state_dict())
    input, grad = (torch.randn(2, 3, 4, 5).to(dtype, memory_format=torch.channels_last) for _ in range(2))
    got, want = _step(ours, input, grad), _step(theirs, input.double().flatten(2), grad.double().flatten(2))
    assert got["output"].dtype == dtype and got["output"].stride() == got["grad input"].stride() == input.stride()
    for name, result in got.items():
        assert_close(
            result.reshape(want[name].shape), want[name], name, None if converted or result.dim() > 1 else 2e-5
        )


def test_one_value_in_a_channel_and_none():
    layer = visops.SyncBatchNorm(2, momentum=1)
    assert _step(layer, torch.tensor([[3.0, 4]]), torch.ones(1, 2))["output"].abs().max() < 1e-4
    results = _step(layer, torch.ones(0, 2), torch.ones(0, 2))
    assert (results["running_mean"].tolist(), results["running_var"].tolist()) == ([3, 4], [0, 0])


def test_training_compiles_and_exports():
    input, grad = torch.randn(2, 4, 3, 5)
    layers = [visops.SyncBatchNorm(3) for _ in range(3)]
    for layer in layers:
        layer.load_state_dict(layers[0].state_dict())
    want = _step(layers[0], input, grad)
    layers[1].compile(backend="aot_eager", fullgraph=True)
    assert_all_close(_step(layers[1], input, grad), want)
    assert_all_close(_step(torch.export.export(layers[2], (input,)).module(), input, grad), want)


def test_bad_arguments():
    with pytest.raises(ValueError, match=r"SyncBatchNorm: input must have shape \(N, 3, \.\.\.\), got \(2, 4\)"):
        visops.SyncBatchNorm(3)(torch.ones(2, 4))
    with pytest.raises(ValueError, match="stats_mode must be 'default' or 'N', got 'n'"):
        visops.SyncBatchNorm(3, stats_mode="n")
    with pytest.raises(ValueError, match="num_features must be positive, got 0"):
        visops.SyncBatchNorm(0)


def _scene(kind, batches, mode):
    torch.manual_seed(0)
    return kind(3, stats_mode=mode), *(whole.split(batches) for whole in torch.randn(2, sum(batches), 3, 5))


def _by_autograd(layer, inputs, grads, mode):
    """The whole job in one process, with each value's share of the statistics written out."""
    input, ranks = torch.cat(inputs).requires_grad_(), [len(part) for part in inputs if len(part)]
    shares = torch.cat([torch.full((n,), 1 / (sum(ranks) if mode == "N" else n * len(ranks))) for n in ranks])
    mean = shares @ input.mean(2)
    variance = shares @ (input - mean[:, None]).square().mean(2)
    output = (input - mean[:, None]) * (layer.weight / (variance + 1e-5).sqrt())[:, None] + layer.bias[:, None]
    output.backward(torch.cat(grads))
    count = input[:, 0].numel()
    shared = {"running_mean": 0.1 * mean, "running_var": 0.9 + 0.1 * variance * count / (count - 1)}
    return {"output": output, "grad input": input.grad}, shared | {
        "grad weight": layer.weight.grad / 2,
        "grad bias": layer.bias.grad / 2,
    }


@slow
@pytest.mark.skipif(sys.platform != "linux", reason="names the loopback interface")
def test_two_ranks_with_equal_unequal_and_empty_batches(tmp_path):
    two_ranks("-m", __name__, tmp_path)
    for rank in (0, 1):
        results = torch.load(tmp_path / f"{rank}.pt")
        assert len(results) == 2 * 2 * len(BATCHES)
        for (_, batches, mode), got in results.items():
            if not any(batches):
                assert got["running_var"].tolist() == [1] * 3 and not got["grad weight"].any()
                continue
            own, shared = _by_autograd(*_scene(visops.SyncBatchNorm, batches, mode), mode)
            for name, want in ({name: whole.split(batches)[rank] for name, whole in own.items()} | shared).items():
                assert_close(got[name], want, f"{name} of {batches} in mode {mode}")


def _check_other_dtypes_and_modes():
    """Both ranks hold the same batch, so each gets what one would alone."""
    for dtype, compiles in [*((dtype, False) for dtype in DTYPES), (torch.float32, True)]:
        ours, theirs = _pair(3, affine=False, track_running_stats=False)
        input, grad = (torch.randn(2, 3, 4, 5).to(dtype, memory_format=torch.channels_last) for _ in range(2))
        got = _step(torch.compile(ours, backend="aot_eager") if compiles else ours, input, grad)
        for name, want in _step(theirs, input.double().flatten(2), grad.double().flatten(2)).items():
            assert got[name].stride() == input.stride()
            assert_close(got[name].flatten(2), want, f"{name} in {dtype}")
    (grad,) = torch.autograd.grad(ours(input.requires_grad_()).exp().sum(), input, create_graph=True)
    with pytest.raises(RuntimeError, match="twice"):
        grad.square().sum().backward()
    with pytest.raises(RuntimeError, match="SyncBatchNorm: no exported graph"):
        torch.export.export(ours, (input,))


def _save_a_ranks_results(folder):
    from mmcv import ops

    distributed.init_process_group("gloo")
    rank, results = distributed.get_rank(), {}
    for library in (visops, ops):
        for batches in BATCHES:
            for mode in ("default", "N"):
                layer, inputs, grads = _scene(library.SyncBatchNorm, batches, mode)
                results[library.__name__, batches, mode] = _step(layer, inputs[rank], grads[rank])
    _check_other_dtypes_and_modes()
    torch.save(results, folder / f"{rank}.pt")
    distributed.destroy_process_group()


if __name__ == "__main__":
    _save_a_ranks_results(Path(sys.argv[1]))
