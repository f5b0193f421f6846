"""The other libraries. Each is imported when it is first called, so that building a trial needs none."""

from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .workload import Call, Peer


def torchvision_ops() -> Any:
    import torchvision

    return torchvision.ops


def torchvision(call: Call, name: str = "torchvision", same_result: bool = True) -> Peer:
    return Peer(name, call, "torchvision", same_result)


def upright_align(features: Tensor, rois: Tensor, bins: int, sampling_ratio: int = 0) -> Peer:
    """The nearest compiled kernel to a pooling that no peer has."""

    def call() -> Tensor:
        return torchvision_ops().roi_align(features, rois, bins, 1.0, sampling_ratio, aligned=True)

    return torchvision(call, "torchvision's roi_align", same_result=False)


def onnx_runtime(
    node: str, *inputs: Tensor, finish: Callable[[Tensor], Tensor] = lambda output: output, **attributes: Any
) -> list[Peer]:
    """One standard ONNX node on as many threads as PyTorch has, or nothing for inputs that are not on the CPU."""
    if not inputs[0].is_cpu:
        return []
    arrays = {f"input{i}": tensor.contiguous().numpy() for i, tensor in enumerate(inputs)}

    @cache
    def session(threads: int) -> Any:
        import onnxruntime
        from onnx import ValueInfoProto, helper

        described = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
            for name, array in arrays.items()
        ]
        nodes = [helper.make_node(node, list(arrays), ["output"], **attributes)]
        graph = helper.make_graph(nodes, node, described, [ValueInfoProto(name="output")])
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 19)])
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # Its idle threads would otherwise spin through the next contender's turn.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])

    def call() -> Tensor:
        return finish(torch.from_numpy(session(torch.get_num_threads()).run(None, arrays)[0]))

    return [Peer("ONNX Runtime", call, "onnxruntime")]


def openvino(
    node: Callable[[Any, Any], Any],
    data: Tensor,
    finish: Callable[[Tensor], Tensor] = lambda output: output,
    alone: bool = False,
) -> list[Peer]:
    """``node(opset, data)``, or nothing for data that is not on the CPU.

    The node lies between two convolutions that change nothing, so that OpenVINO gives it the layout that it likes, and
    only its own time counts. If it runs `alone`, the whole request counts.
    """
    if not data.is_cpu:
        return []
    array, runs = data.contiguous().numpy(), Counter[int]()

    @cache
    def request(threads: int) -> Any:
        import openvino
        from openvino import opset13

        def unchanged(maps: Any) -> Any:
            ones = np.ones((maps.get_output_shape(0)[1], 1, 1, 1, 1), np.float32)
            return opset13.group_convolution(maps, ones, [1, 1], [0, 0], [0, 0], [1, 1])

        source = opset13.parameter(array.shape, np.float32)
        timed = node(opset13, source if alone else unchanged(source))
        timed.set_friendly_name("timed")
        model = openvino.Model([(timed if alone else unchanged(timed)).output(0)], [source])
        settings = {"PERF_COUNT": not alone, "INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
        # Pinning would hold the calling thread to one core, and PyTorch too counts hyper-threads.
        settings |= {"ENABLE_CPU_PINNING": False, "ENABLE_HYPER_THREADING": True}
        return openvino.Core().compile_model(model, "CPU", settings).create_infer_request()

    def call() -> Tensor:
        threads = torch.get_num_threads()
        runs[threads] += 1
        return finish(torch.from_numpy(request(threads).infer([array], share_inputs=True, share_outputs=True)[0]))

    def clock() -> float:
        # It reports the mean of all runs, of which the first is several times slower.
        threads = torch.get_num_threads()
        (mean,) = [entry.real_time for entry in request(threads).profiling_info if entry.node_name == "timed"]
        return mean.total_seconds() * runs[threads]

    return [Peer("OpenVINO", call, "openvino", clock=None if alone else clock)]
