"""The notes that say where the sizes in a refusal came from, and where its layer was built."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from gradten._checker.run import Run
from gradten._spec.spec import Axis
from gradten.errors import ShapeError, TensorError

if TYPE_CHECKING:
    from gradten._checker.classes import Instance
    from gradten._checker.libraries.tensors.tensor import Tensor

BUILT_WITH = "<built with>"
"""The field of a layer that holds the int arguments of the calls that built it, innermost last."""

_MAX_STEPS = 2000


def _numbers(error: TensorError) -> set[int]:
    return {int(digits) for digits in re.findall(r"(?<![\w.])\d+(?![\w.])", error.reason)}


def _sizes(tensor: Tensor) -> set[object]:
    return {item.size for item in tensor.made_spec.shape if isinstance(item, Axis)}


def of_sizes(run: Run, error: TensorError, operands: Iterable[Tensor]) -> tuple[str, ...]:
    """For each size in the message that an operand has, the operation that first gave that size."""
    notes = []
    tensors = [operand.now(run) for operand in operands]
    for number in sorted(_numbers(error) - {0, 1}) if isinstance(error, ShapeError) else ():
        holder = next((each for each in tensors if number in _sizes(each)), None)
        first = holder and _first_with(holder, number)
        if first and first.site and first.site.node is not run.node:
            maker = (
                f"{first.layer.path()}, which was built at {first.layer.site}"
                if first.layer
                else ""
            )
            notes.append(
                f"the size {number} comes from {maker or f'{first.operation} at {first.site}'}"
            )
    for each in tensors if error.code in ("tensor-dtype", "tensor-device") else ():
        kind = error.code.removeprefix("tensor-")
        first = _first_of_kind(each, kind)
        if first.site and first.site.node is not run.node and first.operation:
            name = each.label if each.label.isidentifier() else "an operand"
            notes.append(f"the {kind} of {name} comes from {first.operation} at {first.site}")
    return tuple(dict.fromkeys(notes))


def _first_with(tensor: Tensor, size: int) -> Tensor:
    for _ in range(_MAX_STEPS):
        earlier = next((each for each in tensor.operands if size in _sizes(each)), None)
        if earlier is None:
            break
        tensor = earlier
    return tensor


def _first_of_kind(tensor: Tensor, kind: str) -> Tensor:
    wanted = getattr(tensor.made_spec, kind)
    for _ in range(_MAX_STEPS):
        earlier = next((x for x in tensor.operands if getattr(x.made_spec, kind) == wanted), None)
        if earlier is None:
            break
        tensor = earlier
    return tensor


def of_layer(layer: Instance, error: TensorError) -> str:
    """Where a layer was built, and with those of its arguments that the message mentions."""
    given, numbers = layer.fields.get(BUILT_WITH), _numbers(error) - {0, 1}
    pairs = given.items() if isinstance(given, dict) else ()
    shown = ", ".join(f"{name}={value}" for name, value in pairs if value in numbers)
    return f"{layer.path()} was built at {layer.site}" + (f", with {shown}" if shown else "")
