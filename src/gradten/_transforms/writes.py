"""A write to a part of a batched tensor, as a computation of the whole tensor's new values."""

from __future__ import annotations

from dataclasses import replace

from gradten._core.aliases import ViewSteps, follow
from gradten._core.batching import example_of
from gradten._core.dispatch import has_data
from gradten._core.storage import meta_of
from gradten._core.type_aliases import Tensor
from gradten._core.writing import require_unexpanded
from gradten._ops.create.primitives import positions_along
from gradten._ops.index.primitives import Lookup
from gradten._ops.pointwise.primitives import CONJ, IMAG, REAL, VIEW_AS_COMPLEX, VIEW_AS_REAL
from gradten._ops.shape.primitives import stretch, to_shape

_LOOKUP = Lookup("write")
_REINTERPRETATIONS = CONJ, IMAG, REAL, VIEW_AS_COMPLEX, VIEW_AS_REAL


def only_moves(steps: ViewSteps) -> bool:
    """Whether the view `steps` show elements as they are, and so can be taken on positions too."""
    return not any(step.op in _REINTERPRETATIONS for step in steps)


def rewritten(root: Tensor, steps: ViewSteps, source: Tensor) -> Tensor:
    """The values of `root`, with `source` in the part that the view `steps` lead to."""
    shape, size = root._meta.shape, root._meta.size
    if not steps:
        return stretch(source, shape)
    # The same steps, taken on the elements' positions, show where the part lies.
    positions = to_shape(positions_along(root._meta, (size,), 0), shape)
    for step in steps:
        meta = meta_of(replace(step.meta.spec, gradient=False, dtype=positions._meta.spec.dtype))
        positions = follow(positions, (step._replace(meta=meta),))
    if has_data(positions):
        require_unexpanded(example_of(positions._value.data))
    flat = to_shape(root, (size,))
    written = _LOOKUP.put(flat, stretch(source, positions._meta.shape), [positions], 0, False)
    return to_shape(written, shape)
