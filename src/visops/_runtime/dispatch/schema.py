"""An operator's arguments and outputs, from the annotations of the one function that declares them."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import torch
from torch import Tensor

from ..checks import check_tensor

# A setting is a constant of a traced graph. A size may be symbolic.
Pair = Annotated[Sequence[int], "int[2]"]
Size = Annotated[int, "SymInt"]
Sizes = Annotated[Sequence[int], "SymInt[]"]
TwoSizes = Annotated[Sequence[int], "SymInt[2]"]
ThreeSizes = Annotated[Sequence[int], "SymInt[3]"]

_TYPES: dict[Any, str] = {
    Tensor: "Tensor",
    Tensor | None: "Tensor?",
    list[Tensor]: "Tensor[]",
    **{scalar: scalar.__name__ for scalar in (int, float, bool, str)},
    Sequence[int]: "int[]",
    Sequence[float]: "float[]",
    Sequence[bool]: "bool[]",
}
_CPU = torch.device("cpu")


class Call:
    """A call's arguments and outputs, by their names in the schema. A sole output is ``output`` unless it is named.

    In a backward rule, a tensor that the operator does not save appears as its `TensorSpec`.
    """

    # In a backward rule: the inputs whose gradients are wanted.
    needs: set[str]
    # In a back end's function: add to the output. Only a caller of `Operator.into` sets it, where the family allows.
    accumulate = False

    # torch.compile cannot trace a SimpleNamespace.
    def __init__(self, **values: Any) -> None:
        for name, value in values.items():
            setattr(self, name, value)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class Schema:
    """Exported programs name operators and their arguments, so a released schema never changes.

    Args:
        inputs: Each argument's annotation.
        outputs: Their names. With none, there is one output.
        known_as: The function that users call, for errors, if its name is another.
    """

    def __init__(
        self, name: str, inputs: Mapping[str, Any], outputs: Sequence[str], returns_list: bool, known_as: str = ""
    ) -> None:
        self._known_as = known_as or name
        self.name, self.inputs, self.outputs, self.returns_list = name, inputs, outputs, returns_list
        self.input_names, self.output_names = tuple(inputs), tuple(outputs) or ("output",)
        self._types = types = [_TYPES.get(kind) or kind.__metadata__[0] for kind in inputs.values()]
        self.tensor_positions = tuple(i for i, kind in enumerate(types) if kind.startswith("Tensor"))
        self.tensor_names = [self.input_names[position] for position in self.tensor_positions]
        self.list_names = [name for name, kind in zip(inputs, types, strict=True) if kind == "Tensor[]"]
        self.integer_lists = {i for i, kind in enumerate(types) if kind.startswith(("int[", "SymInt["))}

    def __str__(self) -> str:
        arguments = ", ".join(f"{kind} {name}" for kind, name in zip(self._types, self.input_names, strict=True))
        result = "Tensor[]" if self.returns_list else "Tensor"
        results = ", ".join(f"{result} {name}" for name in self.outputs) or result
        return f"{self.name}({arguments}) -> ({results})"

    def by_name(self, args: Sequence[Any], result: Any) -> dict[str, Any]:
        outputs = (result,) if len(self.output_names) == 1 else result
        return dict(zip(self.input_names + self.output_names, (*args, *outputs), strict=True))

    def tensors(self, args: Sequence[Any]) -> list[Any]:
        """Whatever a call gives in the places of tensors."""
        tensors = []
        for position in self.tensor_positions:
            value = args[position]
            if type(value) is list and self._types[position] == "Tensor[]":
                tensors += value
            elif value is not None or self._types[position] != "Tensor?":
                tensors.append(value)
        return tensors

    def check_tensors(self, args: Sequence[Any]) -> None:
        for name, value in self._named_tensors(args):
            check_tensor(self._known_as, name, value)

    def device(self, args: Sequence[Any]) -> torch.device:
        """The one device of a call's tensors."""
        named = self._named_tensors(args)
        first, device = (named[0][0], named[0][1].device) if named else ("", _CPU)
        for name, tensor in named:
            if tensor.device != device:
                raise ValueError(f"{self._known_as}: {name} must be on {device}, like {first}, got {tensor.device}")
        return device

    def _named_tensors(self, args: Sequence[Any]) -> list[tuple[str, Any]]:
        named = []
        for position in self.tensor_positions:
            name, kind, value = self.input_names[position], self._types[position], args[position]
            if kind == "Tensor[]" and isinstance(value, (list, tuple)):
                named += [(name, tensor) for tensor in value]
            elif value is not None or kind != "Tensor?":
                named.append((name, value))
        return named
