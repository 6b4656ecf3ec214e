"""Taking, comparing and loading state dicts, for modules, optimisers and whatever else has one."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gradten._backend.protocol import Array
from gradten._core import aliases, handles
from gradten._core.dispatch import handle, reveal
from gradten._core.interception import is_computing
from gradten._core.interrupts import uninterrupted
from gradten._core.storage import Meta, is_tensor, meta_of
from gradten._core.type_aliases import Tensor
from gradten._core.writing import take_over
from gradten._ops.training import state
from gradten._spec import dtypes
from gradten._spec.printing import count, show
from gradten.errors import ArgumentError, StateError

Problem: TypeAlias = tuple[str, str]
"""An entry's key, and what is wrong with it."""

MISSING = "missing"
UNEXPECTED = "unexpected"
OPERATION = "load_state_dict"


class IncompatibleKeys(NamedTuple):
    """The entries that a load with `strict=False` passed over."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def snapshot(tensors: Iterable[tuple[str, Tensor]]) -> dict[str, Tensor]:
    """Tensors without gradients that keep the present values when the originals change.

    A write to one of them reaches its original. Tied tensors have tied snapshots.
    """
    taken: dict[int, Tensor] = {}
    result: dict[str, Tensor] = {}
    for key, x in list(tensors):  # The list keeps each identity from being reused.
        if (tied := taken.get(state.identity(x))) is None:
            entry = taken[state.identity(x)] = aliases.snapshot(x)
        else:
            entry = handles.handle_as(x._meta.without_gradient, tied)
        if result.setdefault(key, entry)._value is not entry._value:
            raise StateError(f"two tensors have the key {key!r}").during("state_dict")
    return result


def require_mapping(given: object) -> None:
    if not isinstance(given, Mapping):
        is_path = isinstance(given, str) or hasattr(given, "__fspath__")
        raise ArgumentError(
            f"expected a dict of tensors, got {type(given).__name__}",
            remedy="read the file with gt.load(path)" if is_path else None,
        ).during(OPERATION)


def compare(
    given: Mapping[str, Tensor], expected: Mapping[str, Tensor], optional: Collection[str] = ()
) -> list[Problem]:
    """Each entry of `given` that is missing, unexpected, or unlike the `expected` tensor."""
    require_mapping(given)
    problems = []
    for key, template in expected.items():
        if key not in given:
            problems += [] if key in optional else [(key, MISSING)]
        elif misfit := _misfit(given[key], template._meta):
            problems.append((key, misfit))
    return problems + [(str(key), UNEXPECTED) for key in given if key not in expected]


def _misfit(x: object, wanted: Meta) -> str | None:
    if not is_tensor(x):
        kind = type(x)
        if kind.__module__.partition(".")[0] == "torch":
            return "expected a gradten tensor, got a PyTorch one; convert it with gt.from_torch"
        if isinstance(x, np.ndarray):
            return "expected a tensor, got a NumPy array; convert it with gt.from_numpy"
        return f"expected a tensor, got {kind.__name__}"
    meta = x._meta
    clash = f"expected {_kinds(wanted)}, got {_kinds(meta)}"
    if meta.shape != wanted.shape:
        transposed = len(meta.shape) == 2 and meta.shape[::-1] == wanted.shape
        return clash + "; transpose it with .mT" * transposed
    if any(a and b and a != b for a, b in zip(meta.names, wanted.names, strict=True)):
        return clash
    if meta.sparse != wanted.sparse:
        return clash
    if meta.dtype is wanted.dtype:
        return None
    if not _differ_only_in_precision(meta.dtype, wanted.dtype):
        return clash
    if meta.dtype.itemsize >= wanted.dtype.itemsize:
        real = wanted.dtype.to_real().__name__
        return f"{clash}; to round it, convert it, or give gt.load dtype=gt.{real}"
    return None


def _differ_only_in_precision(a: dtypes.DType, b: dtypes.DType) -> bool:
    return {a, b} <= dtypes.FLOATS or {a, b} <= dtypes.COMPLEX


def _kinds(meta: Meta) -> str:
    return show(replace(meta.spec, gradient=None, device=None))


def refuse(owner: str, problems: Collection[Problem], remedy: str | None = None) -> None:
    """Raise a `StateError` that lists the `problems`, if there are any."""
    if problems:
        reason = f"the state does not fit {owner}: {count(len(problems), 'problem')}"
        raise StateError(reason, remedy=remedy).during(OPERATION, problems)


def load_into(
    owner: str,
    targets: Mapping[str, Tensor],
    given: Mapping[str, Tensor],
    *,
    strict: bool = True,
    assign: bool = False,
) -> IncompatibleKeys:
    """Give each of the `targets` its `given` values; or raise, and change none.

    Of tied targets one must be given, and any others must agree with it. With `assign`, a target
    takes the device and the float dtype of its entry.
    """
    require_mapping(given)
    sources: dict[int, str] = {}
    for key, x in targets.items():
        if key in given:
            sources.setdefault(state.identity(x), key)
    covered = {key for key, x in targets.items() if state.identity(x) in sources}
    problems = compare(given, _retyped(targets, given) if assign else targets, covered)
    faulty = {key for key, _ in problems}
    for key, x in targets.items():
        first = sources.get(state.identity(x), key)
        comparable = key in given and key != first and not {key, first} & faulty
        if comparable and not _same_values(given[key], given[first]):
            problems.append((key, f"is tied to {first}, but has other values"))
    refuse(owner, [p for p in problems if strict or p[1] not in (MISSING, UNEXPECTED)])
    if assign:
        state.convert_in_place(
            (targets[key], {"dtype": given[key].dtype, "device": given[key].device})
            for key in sources.values()
            if (given[key].dtype, given[key].device) != (targets[key].dtype, targets[key].device)
        )
    if is_computing():
        # Conversions can run out of memory, so all come before the first change.
        ready = [
            (targets[key], _convert_like(given[key], targets[key])) for key in sources.values()
        ]
        with uninterrupted():
            for target, source in ready:
                take_over(target, source, OPERATION)
    return IncompatibleKeys(
        *([key for key, text in problems if text == kind] for kind in (MISSING, UNEXPECTED))
    )


def _retyped(targets: Mapping[str, Tensor], given: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Stand-ins for the `targets` to compare with, which have the float dtypes of their entries."""
    templates = dict(targets)
    for key, x in targets.items():
        if is_tensor(entry := given.get(key)) and _differ_only_in_precision(x.dtype, entry.dtype):
            spec = replace(x._meta.spec, dtype=entry._meta.spec.dtype)
            templates[key] = handle(meta_of(spec), x._value)
    return templates


def load_parts(given: Mapping[str, Tensor], parts: Mapping[str, Any]) -> None:
    """Load into each part the entries that start with its prefix; into none, if one refuses."""
    with ExitStack() as undo:
        for prefix, part in parts.items():
            entries = {
                k.removeprefix(prefix): x for k, x in given.items() if str(k).startswith(prefix)
            }
            before = part.state_dict()
            try:
                part.load_state_dict(entries)
            except StateError as error:
                error.operands = tuple((prefix + key, text) for key, text in error.operands)
                raise
            undo.callback(part.load_state_dict, before)
        undo.pop_all()


def _convert_like(source: Tensor, target: Tensor) -> Tensor:
    reveal(source, OPERATION)
    return source.detach().to(target.dtype, target.device)


def _same_values(a: Tensor, b: Tensor) -> bool:
    if a._value.data is b._value.data or not is_computing():
        return True
    return all(
        np.array_equal(x, y) or np.array_equal(x, y, equal_nan=True)
        for x, y in zip(host_arrays(a, OPERATION), host_arrays(b, OPERATION), strict=True)
    )


def host_arrays(x: Tensor, operation: str) -> list[Array]:
    """The values as a NumPy array, or the coordinates and the values of a sparse tensor."""
    data, backend = reveal(x, operation), x._meta.backend
    return [*map(backend.to_host, backend.sparse.entries(data) if x._meta.sparse else (data,))]
