"""Calls that run, but that can only be slips."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gradten._checker.libraries.tensors import index_ranges

if TYPE_CHECKING:
    from gradten._checker.libraries.tensors.applying import Application

_REPEATING = ("repeat", "expand", "tile")


def check(call: Application) -> None:
    if call.name == "gather":
        _check_gather(call)
    elif call.name in ("add", "sub", "mul", "div") and len(call.tensors) == 2:
        _check_row_of_gradient(call)


def _check_gather(call: Application) -> None:
    """Along a dim that only repeats one element, every index picks the same value."""
    source, dim = call.first and call.first.now(call.run), call.values.get("dim")
    if source and source.operation in _REPEATING and len(source.operands) == 1:
        before, after = source.operands[0].made_spec, source.made_spec
        sizes = [index_ranges.size_along(spec, dim) for spec in (before, after)]
        if before.rank == after.rank and sizes[0] == 1 and sizes[1] not in (1, None):
            call.run.refuse(
                "tensor-shape",
                f"gather: the input only repeats one element along dim {dim!r}, so the index "
                "has no effect\n  repeat another dim, or gather along another",
                notes=(f"that dim is made by {source.operation} at {source.site}",),
            )


def _check_row_of_gradient(call: Application) -> None:
    """PyTorch's `grad(...)[0]` takes the first row here, which then broadcasts back."""
    first, second = (each.now(call.run) for each in call.tensors)
    for row, other in ((first, second), (second, first)):
        whole = row.operands[0] if row.operation == "indexing" and row.operands else None
        if whole and whole.operation == "grad" and whole.site and row.site:
            is_direct = getattr(row.site.node, "value", None) is whole.site.node
            is_first = getattr(getattr(row.site.node, "slice", None), "value", None) == 0
            if is_direct and is_first and whole.made_spec.shape == other.made_spec.shape:
                call.run.refuse(
                    "tensor-shape",
                    "grad: the gradient of one tensor is no tuple, so [0] takes its first row\n"
                    "  leave out the [0], or call gt.autograd.grad",
                    site=row.site,
                )
