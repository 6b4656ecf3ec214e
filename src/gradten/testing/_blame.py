"""Finding the operation by which a varied position first reaches one that it should not.

Two calls are traced, with the original inputs and with varied ones. From the wrong element of the
output, the search follows the change backwards, running each kernel again on parts of the varied
operands to learn which element it came from. This needs no gradients. The search stops at the
operation whose responsible operands still keep the positions apart.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from gradten._backend.protocol import Array
from gradten._backend.updates import stored_values
from gradten._core.storage import is_tensor
from gradten.testing._positions import as_number, change
from gradten.testing._sandbox import Culprit, Sandbox, WatchedRead, WatchedStep
from gradten.testing._subject import Numbers

_NEGLIGIBLE = 1e-3
"""An operand is not responsible for less than this share of what the most responsible one does."""


def find_culprit(
    original: Sandbox,
    varied: Sandbox,
    array: Array,
    element: int,
    is_apart: Callable[[Numbers], bool],
) -> Culprit | None:
    """The operation at fault for a change of one `element` of `array`, which `original` has made.

    `is_apart` is given the changed elements of an array, and says whether those are harmless.
    """
    step, at = original.maker_of(array), element
    while step is not None:
        twin = varied.steps.get(step.key)
        pairs = _changed_operands(step, twin) if twin else {}
        mixed = [k for k, (a, b) in pairs.items() if step.sources[k] and _is_mixed(a, b, is_apart)]
        if (
            twin
            and step.call.plan.pointwise
            and len(pairs) == 1
            and not _has_other_numbers(step, twin)
        ):
            # Such a kernel moves nothing, so the fault of its result is that of its operand.
            mixed = [k for k, (a, _) in pairs.items() if step.sources[k] and a.shape == array.shape]
        rerun = (
            _Rerun(step, array, at) if twin and mixed and _can_rerun(step, twin, pairs) else None
        )
        if rerun and len(pairs) > 1:
            effects = {k: rerun.effect(k, b) for k, (_, b) in pairs.items()}
            mixed = [k for k in mixed if effects[k] >= _NEGLIGIBLE * max(effects.values())]
        if mixed:
            # Indices that select by value change with any position, so other operands come first.
            sources = {k: each for k in mixed if (each := step.sources[k])}
            *_, k = min((pairs[k][0].dtype.kind in "ib", s.number, k) for k, s in sources.items())
            at = rerun.responsible_element(k, *pairs[k]) if rerun else _most_changed(*pairs[k])
            array, step = step.call.data[k], sources[k]
            continue
        # The change may have come through Python, as a number or as a choice between branches.
        is_from_python = twin is None or not pairs or _has_other_numbers(step, twin)
        found = _last_changed_read(original, varied, step) if is_from_python else None
        if found is None:
            return _as_culprit(step)
        read, a, b = found
        if read.source is None or not _is_mixed(a, b, is_apart):
            return read.site
        step, array, at = read.source, read.array, _most_changed(a, b)
    return None


def _as_culprit(step: WatchedStep) -> Culprit:
    """A view within one of gradten's layers, such as a step of an LSTM, is named by that layer."""
    kind = type(step.site.layer)
    is_detail = step.call.plan.view and kind.__module__.startswith("gradten.")
    return step.site._replace(operation=kind.__name__) if is_detail else step.site


def _last_changed_read(
    original: Sandbox, varied: Sandbox, step: WatchedStep
) -> tuple[WatchedRead, Numbers, Numbers] | None:
    others = {read.key: read for read in varied.reads}
    for read in reversed(original.reads):
        if read.number <= step.number and (other := others.get(read.key)):
            a, b = _on_host(read.x, read.array), _on_host(other.x, other.array)
            if _differ(a, b):
                return read, a, b
    return None


def _has_other_numbers(step: WatchedStep, twin: WatchedStep) -> bool:
    given = zip(step.call.operands, step.call.data, twin.call.data, strict=False)
    return any(_differ(_on_host(x, a), _on_host(x, b)) for x, a, b in given if not is_tensor(x))


def _on_host(operand: object, array: Array) -> Numbers:
    if not is_tensor(operand):
        return np.asarray(array if isinstance(array, np.ndarray | np.generic | int | float) else 0)
    return operand._meta.backend.to_host(stored_values(array))


def _differ(a: Numbers, b: Numbers) -> bool:
    return a.shape != b.shape or (a is not b and a.tobytes() != b.tobytes())


def _changed_operands(step: WatchedStep, twin: WatchedStep) -> dict[int, tuple[Numbers, Numbers]]:
    """The old and new values of the tensors that differ. A number is followed through its read."""
    found = {}
    for k, (x, a, y, b) in enumerate(
        zip(step.call.operands, step.call.data, twin.call.operands, twin.call.data, strict=False)
    ):
        if a is not b and is_tensor(x) and _differ(*(pair := (_on_host(x, a), _on_host(y, b)))):
            found[k] = pair
    return found


def _is_mixed(a: Numbers, b: Numbers, is_apart: Callable[[Numbers], bool]) -> bool:
    return a.shape != b.shape or (
        bool((changed := change(a, b) > 0).any()) and not is_apart(changed)
    )


def _most_changed(a: Numbers, b: Numbers) -> int:
    return int(change(a, b).argmax()) if a.shape == b.shape and a.size else 0


def _can_rerun(step: WatchedStep, twin: WatchedStep, pairs: dict[int, Any]) -> bool:
    call = step.call
    is_sparse = any(is_tensor(x) and x._meta.sparse for x in call.operands) or call.plan.meta.sparse
    is_random = any(isinstance(x, np.random.Generator) for x in call.data)
    is_alike = (
        all(a.shape == b.shape for a, b in pairs.values())
        and call.plan.metas == twin.call.plan.metas
    )
    return (
        is_alike
        and call.plan.meta.size > 0
        and not (is_sparse or is_random or call.plan.collective)
    )


class _Rerun:
    """A step's kernel, as a function from one of its operands to one element of one result."""

    def __init__(self, step: WatchedStep, result: Array, element: int) -> None:
        self._call, self._element, self._shape = step.call, element, result.shape
        self._which = [each is result for each in step.results].index(True)
        self._original = self._pick(result)

    def _pick(self, result: Array) -> Numbers:
        place = np.unravel_index(self._element, result.shape)
        part = result[tuple(slice(i, i + 1) for i in place)] if place else result
        return as_number(self._call.plan.metas[self._which].backend.to_host(part))

    def _value(self, k: int, values: Numbers) -> Numbers:
        call, data = self._call, list(self._call.data)
        operand: Any = call.operands[k]
        data[k] = operand._meta.backend.from_host(np.array(values, order="C"))
        result = (
            call.plan.kernel(*data) if call.target is None else call.plan.kernel(*data, out=None)
        )
        return self._pick(result[self._which] if len(call.plan.metas) > 1 else result)

    def effect(self, k: int, values: Numbers) -> float:
        return _distance(self._value(k, values), self._original)

    def responsible_element(self, k: int, a: Numbers, b: Numbers) -> int:
        """Bisect the changed elements of operand `k`, always into the half with more effect."""
        if self._call.plan.pointwise and a.shape == self._shape:
            return self._element
        suspects, mixture = np.flatnonzero(as_number(a) != as_number(b)), np.array(a, order="C")
        low, high = self._original, self._value(k, b)
        while len(suspects) > 1:
            first, second = np.array_split(suspects, 2)
            trial = mixture.copy()
            trial.flat[first] = b.flat[first]
            middle = self._value(k, trial)
            if _distance(low, middle) >= _distance(middle, high):
                suspects, high = first, middle
            else:
                suspects, low, mixture = second, middle, trial
        return int(suspects[0])


def _distance(a: Numbers, b: Numbers) -> float:
    if np.array_equal(a, b, equal_nan=True):
        return 0
    with np.errstate(invalid="ignore"):
        return float(np.nan_to_num(np.abs(a - b).sum(), nan=np.inf))
