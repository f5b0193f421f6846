"""Second derivatives of an operator that is linear in each of several operands."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .operator import Operator
from .schema import Call


def add_terms(terms: Sequence[Mapping[str, Tensor]], names: Iterable[str]) -> dict[str, Any]:
    """For each name, the sum over the terms that have it, or None if none does."""
    shares = {name: [term[name] for term in terms if name in term] for name in names}
    return {name: sum(parts[1:], parts[0]) if parts else None for name, parts in shares.items()}


def declare_linear(op: Operator, **unaffected: str | None) -> None:
    """Give forward derivatives in these inputs to an operator with several outputs.

    Every output is linear in each input, except the one named for that input, which does not depend on it.
    """

    def rule(call: Call, **tangents: Tensor) -> tuple[Tensor, ...]:
        terms = []
        for varied, tangent in tangents.items():
            outputs = op(*(tangent if name == varied else getattr(call, name) for name in op.schema.input_names))
            named = zip(op.schema.output_names, outputs, strict=True)
            terms.append({name: torch.zeros_like(out) if name == unaffected[varied] else out for name, out in named})
        return tuple(add_terms(terms, op.schema.output_names).values())

    op.derivatives.tangent(*unaffected)(rule)
