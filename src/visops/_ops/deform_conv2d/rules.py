"""The derivatives and FLOP counts of a convolution and its two backward operators, in terms of each other."""

from typing import Any, NamedTuple

from torch import Tensor

from ..._runtime.dispatch.multilinear import add_terms, declare_linear
from ..._runtime.dispatch.operator import Operator
from ..._runtime.dispatch.schema import Call


def declare_rules(forward: Operator, backward_input: Operator, backward_weight: Operator) -> None:
    rules = _Rules(forward, backward_input, backward_weight)
    forward.derivatives.backward(rules.of_forward)
    forward.derivatives.tangent("input", "mask", "weight", "bias")(rules.tangent)
    backward_input.derivatives.backward(rules.of_backward_input)
    backward_weight.derivatives.backward(rules.of_backward_weight)
    declare_linear(backward_input, grad_output=None, input="grad_input", mask="grad_mask", weight=None)
    declare_linear(backward_weight, grad_output=None, input="grad_bias", mask="grad_bias")
    forward.flops(lambda call: _operations(call.weight, call.offset))
    backward_input.flops(lambda call: _operations(call.weight, call.offset))
    backward_weight.flops(lambda call: _operations(call.grad_weight, call.offset))


class _Rules(NamedTuple):
    forward: Operator
    backward_input: Operator
    backward_weight: Operator

    def of_forward(self, call: Call, grad: Tensor) -> dict[str, Any]:
        return self._gradients(call, call.needs, grad, call.input, call.mask, call.weight)

    def tangent(self, call: Call, bias: Tensor | None = None, **tangents: Tensor) -> Tensor:
        operands = {"input": call.input, "mask": call.mask, "weight": call.weight}
        terms = [self._convolve(call, **operands | {name: tangent}) for name, tangent in tangents.items()]
        if bias is not None:
            terms.append(bias[:, None, None].expand(call.output.shape).clone())
        return sum(terms[1:], terms[0])

    def of_backward_input(
        self, call: Call, input: Tensor | None, offset: Tensor | None, mask: Tensor | None
    ) -> dict[str, Any]:
        if offset is not None:
            raise NotImplementedError("deform_conv2d: the gradient of offset cannot be differentiated again")
        # The convolution is linear in the input and in the mask, so an incoming gradient takes its operand's place.
        terms = []
        if input is not None:
            terms.append(self._gradients(call, call.needs - {"input"}, call.grad_output, input, call.mask, call.weight))
        if mask is not None and call.mask is not None:
            terms.append(self._gradients(call, call.needs - {"mask"}, call.grad_output, call.input, mask, call.weight))
        return add_terms(terms, call.needs)

    def of_backward_weight(self, call: Call, weight: Tensor | None, bias: Tensor | None) -> dict[str, Any]:
        if weight is None:
            weight = call.input.new_zeros(call.grad_weight.shape)
        gradients = self._gradients(call, call.needs - {"grad_output"}, call.grad_output, call.input, call.mask, weight)
        if "grad_output" in call.needs:
            gradients["grad_output"] = self._convolve(call, call.input, call.mask, weight, bias)
        return gradients

    def _convolve(
        self, call: Call, input: Tensor, mask: Tensor | None, weight: Tensor, bias: Tensor | None = None
    ) -> Tensor:
        return self.forward(input, call.offset, mask, weight, bias, *_settings(call))

    def _gradients(
        self, call: Call, needs: set[str], grad: Tensor, input: Tensor, mask: Tensor | None, weight: Tensor
    ) -> dict[str, Tensor]:
        """The needed gradients of the convolution of these operands, with the call's offset and settings."""
        samples, gradients = (input, call.offset, mask), {}
        if "grad_output" in needs:
            gradients["grad_output"] = self._convolve(call, input, mask, weight)
        if needs & {"input", "offset", "mask"}:
            results = self.backward_input(grad, *samples, weight, *_settings(call))
            gradients["input"], gradients["offset"], gradients["mask"] = results
        if "weight" in needs:
            results = self.backward_weight(grad, *samples, weight.shape[2:], *_settings(call))
            gradients["weight"], gradients["bias"] = results
        elif "bias" in needs:
            gradients["bias"] = grad.sum(dim=(0, 2, 3))
        return {name: gradient for name, gradient in gradients.items() if name in needs}


def _settings(call: Call) -> tuple[Any, ...]:
    return call.padding, call.stride, call.dilation, call.groups, call.deform_groups


def _operations(weight: Tensor, offset: Tensor) -> int:
    """The matrix product's, as for an ordinary convolution."""
    return 2 * weight.numel() * offset.shape[0] * offset.shape[2] * offset.shape[3]
