"""The memory that ONNX Runtime needs for the exported graphs at real sizes: ``python -m benchmarks.onnx_memory``.

It checks each graph's result, and rewrites the table in docs/pytorch.md. It needs Linux.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves

import visops

from .report import rewrite

PAGE = Path(__file__).parents[1] / "docs" / "pytorch.md"
BOXES, CHANNELS, HEIGHT, WIDTH, STRIDE = 300, 256, 50, 84, 16

# A process that holds nothing but ONNX Runtime and the inputs.
_RUN = """
import re, sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(sys.argv[1] + "/model.onnx", options, providers=["CPUExecutionProvider"])
arrays = numpy.load(sys.argv[1] + "/inputs.npz").values()
outputs = session.run(None, {slot.name: array for slot, array in zip(session.get_inputs(), arrays)})
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
numpy.save(sys.argv[1] + "/output.npy", outputs[0])
"""


def _proposals() -> Tensor:
    size = torch.tensor([WIDTH, HEIGHT]) * STRIDE
    sides = 32 * 16 ** torch.rand(BOXES, 2)
    corners = torch.rand(BOXES, 2) * (size - sides)
    return torch.cat([torch.zeros(BOXES, 1), corners, corners + sides], dim=1)


def _peak(module: nn.Module, args: tuple[Any, ...], folder: Path) -> str:
    np.savez(folder / "inputs.npz", *(tensor.numpy() for tensor in tree_leaves(args)))
    kilobytes = int(subprocess.check_output([sys.executable, "-c", _RUN, folder]))
    with torch.no_grad():
        torch.testing.assert_close(torch.from_numpy(np.load(folder / "output.npy")), module(*args), rtol=0, atol=1e-4)
    return f"{kilobytes / 1024:.0f} MB"


def main() -> None:
    torch.manual_seed(0)
    features, scale = torch.randn(1, CHANNELS, HEIGHT, WIDTH), 1 / STRIDE
    pyramid = [torch.randn(1, CHANNELS, HEIGHT >> level, WIDTH >> level) for level in range(3)]
    whole_map = torch.tensor([0.0, 0, 0, WIDTH * STRIDE, HEIGHT * STRIDE]).repeat(BOXES, 1)
    pools: dict[str, nn.Module] = {
        "`roi_align`, average, ratio 2": visops.RoIAlign(7, scale, 2),
        "`roi_align`, average, adaptive": visops.RoIAlign(7, scale),
        "`roi_align`, max, ratio 2": visops.RoIAlign(7, scale, 2, "max"),
        "`roi_align`, max, adaptive": visops.RoIAlign(7, scale, 0, "max"),
        "`roi_pool`": visops.RoIPool(7, scale),
        "`prroi_pool`": visops.PrRoIPool(7, scale),
        "`multilevel_roi_align`, 3 levels": visops.MultiLevelRoIAlign(7, (scale, scale / 2, scale / 4), 2),
    }
    lines = ["| Graph | Boxes of 32 to 512 pixels | Every box the whole map |", "|---|---:|---:|"]
    for name, module in pools.items():
        maps = pyramid if isinstance(module, visops.MultiLevelRoIAlign) else features
        with tempfile.TemporaryDirectory() as folder:
            torch.onnx.export(module.eval(), (maps, whole_map), Path(folder, "model.onnx"), verbose=False)
            peaks = [_peak(module, (maps, rois), Path(folder)) for rois in (_proposals(), whole_map)]
        lines.append(f"| {name} | {' | '.join(peaks)} |")
        print(lines[-1], flush=True)
    rewrite(PAGE, "onnx memory", "\n".join([*lines, "", f"ONNX Runtime {onnxruntime.__version__}, on one CPU thread."]))


if __name__ == "__main__":
    main()
