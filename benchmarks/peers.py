"""The other libraries. Each is imported when it is first called, so that building a trial needs none."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from .workload import Call, Peer


def torchvision_ops() -> Any:
    import torchvision

    return torchvision.ops


def torchvision(call: Call, name: str = "torchvision", same_result: bool = True) -> Peer:
    return Peer(name, call, "torchvision", same_result)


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
