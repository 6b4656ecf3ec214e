"""`Checkpoint`: several objects with state, which are saved and restored as one."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any, Protocol

from gradten._checkpoints import files
from gradten._core.boundary import public
from gradten._core.interrupts import uninterrupted
from gradten._core.storage import is_tensor
from gradten._ops.training import nested_state, state_dicts
from gradten._ops.training.state_dicts import UNEXPECTED, Problem
from gradten._tensor import Tensor
from gradten.errors import ArgumentError, StateError

_PACKED = "packed."
"""The prefix of those entries of a part's state that are not tensors, such as a count."""


class Stateful(Protocol):
    def state_dict(self) -> Mapping[str, Any]: ...
    def load_state_dict(self, state: dict[str, Any], /) -> object: ...


class Checkpoint:
    """Named parts that are saved in one file, and restored in place: all of them, or none.

    A part is a tensor, or has `state_dict` and `load_state_dict`, as modules, optimisers and
    generators do. Its keys get its name and a dot in front.

    >>> model, step = gt.nn.Linear(2, 3), gt.tensor(7)
    >>> run = gt.Checkpoint(model=model, step=step, random=gt.default_generator)
    >>> list(run.state_dict())
    ['model.weight', 'model.bias', 'step', 'random.pcg64']
    >>> run.save(folder / "run.safetensors")
    >>> step.assign(step + 1)
    >>> run.load(folder / "run.safetensors")
    >>> step.item()
    7
    """

    @public
    def __init__(self, /, **parts: Stateful | Tensor) -> None:
        for name, part in parts.items():
            if not name or "." in name:
                reason = f"a part's name must not be empty or have a dot, got {name!r}"
                raise ArgumentError(reason).during("Checkpoint")
            methods = (getattr(part, m, None) for m in ("state_dict", "load_state_dict"))
            if isinstance(part, type) or not (is_tensor(part) or all(map(callable, methods))):
                raise ArgumentError(
                    f"{name} must be a tensor, or have state_dict and load_state_dict, "
                    f"got {type(part).__name__}",
                    remedy="pass the module or optimiser itself, and keep a number in a tensor",
                ).during("Checkpoint")
        self._parts = parts

    @public
    def state_dict(self) -> dict[str, Tensor]:
        """The state of every part."""
        entries: list[tuple[str, Tensor]] = []
        for name, part in self._parts.items():
            if is_tensor(part):
                entries.append((name, part))
                continue
            state = dict(part.state_dict())
            if others := {key: state.pop(key) for key in list(state) if not is_tensor(state[key])}:
                state |= nested_state.pack(others, _PACKED)
            entries += ((f"{name}.{key}", x) for key, x in state.items())
        return state_dicts.snapshot(entries)

    @public
    def load_state_dict(self, state: Mapping[str, Tensor], *, strict: bool = True) -> None:
        """Restore every part; or list what is wrong with each, and leave all as they were.

        With `strict=False`, the state may also hold parts that this checkpoint does not have.
        """
        state_dicts.require_mapping(state)
        before, given = _by_part(self.state_dict()), _by_part(state)
        unknown_keys = [key for name in given if name not in self._parts for key in given[name]]
        problems: list[Problem] = []
        with uninterrupted(), ExitStack() as undo:
            for name in self._parts:
                undo.callback(self._restore, name, before.get(name, {}))
                problems += self._restore(name, given.get(name, {}))
            problems += [(str(key), UNEXPECTED) for key in unknown_keys if strict]
            state_dicts.refuse("the checkpoint's parts", problems)
            undo.pop_all()

    def _restore(self, name: str, saved: dict[str, Tensor]) -> list[Problem]:
        part, prefix = self._parts[name], f"{name}."
        problems: list[Problem] = []
        try:
            if is_tensor(part):
                prefix = ""
                state_dicts.load_into(name, {name: part}, saved)
            else:
                problems += [(name, UNEXPECTED)] if saved.pop(name, None) is not None else []
                state = {key.removeprefix(prefix): x for key, x in saved.items()}
                if _PACKED + nested_state.VALUES in state:
                    others = nested_state.unpack(name, state, _PACKED)
                    state = {k: x for k, x in state.items() if not k.startswith(_PACKED)} | others
                part.load_state_dict(state)
        except StateError as error:
            listed = [(prefix + key, text) for key, text in error.operands]
            problems += listed or [(name, error.reason)]
        return problems

    @public
    def save(self, path: files.PathLike, *, metadata: Mapping[str, str] | None = None) -> None:
        """`gt.save` the state of every part."""
        files.save(self.state_dict(), path, metadata=metadata)

    @public
    def load(self, path: files.PathLike, *, strict: bool = True) -> None:
        """`load_state_dict` from a file."""
        state = files.load(path)
        try:
            self.load_state_dict(state, strict=strict)
        except StateError as error:
            error.reason = f"{path}: {error.reason}"
            raise


def _by_part(state: Mapping[str, Tensor]) -> dict[str, dict[str, Tensor]]:
    parts: dict[str, dict[str, Tensor]] = {}
    for key, x in state.items():
        parts.setdefault(str(key).partition(".")[0], {})[key] = x
    return parts
