"""The base of the optimisers whose step is a kernel, made from the formulas of an `Update`.

A step has two halves. `_send_settings` runs on the host, and copies each group's numeric options
(its settings) into a tensor on each device. `_update` only runs tensor operations and reads no
option's value, so `gt.compile` can record it once and replay it while the learning rate changes.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from operator import is_
from typing import Any, NamedTuple

import gradten as gt
from gradten._core.autograd import Recording
from gradten._core.boundary import during, public
from gradten._core.interception import (
    announce_change,
    hide_from_traces,
    repeat_on_replay,
)
from gradten._core.interrupts import uninterrupted
from gradten._core.storage import is_tensor
from gradten._formulas.training.updates import Update
from gradten._ops.training import state, state_dicts
from gradten._ops.training.nested_state import VALUES
from gradten._ops.training.updates import send, update_in_place
from gradten._spec.printing import count
from gradten._tensor import Tensor
from gradten.errors import ArgumentError, StateError
from gradten.optim import _exact_floats, _name_matching, _open_state, _scaling_cycles
from gradten.optim._arguments import as_real
from gradten.optim._clipping import clipping_factor, total_norm
from gradten.optim._optimizer import Optimizer, describe_position
from gradten.optim._parameters import (
    Group,
    Parameters,
    gradient_of,
)
from gradten.optim._state import STEP, blank_state, convert_entry, is_count, state_types, zeros
from gradten.optim._subclassing import is_of_user

_OWN_ENTRIES = "param_groups.", "state.", _exact_floats.EXACT

_ScaledGradients = Mapping[Tensor, tuple[Tensor, Tensor]]
"""For parameters under a loss scale: the gradient to use, and the factor to multiply it by."""


class GroupUpdate(NamedTuple):
    """What a group's options amount to: the numbers for the kernels, and the formulas to run."""

    settings: tuple[float, ...]
    plain: Update
    scaled: Update
    """The update that multiplies the gradient by a factor."""
    start: float = 0
    """The value that the moments start from."""
    constants: tuple[Any, ...] = ()
    """Options that a step reads on the host, so that a trace holds them."""


def _overridable(method: Callable[..., Any]) -> Callable[..., Any]:
    """Hide a signature from mypy and pyright, which would refuse an override that lacks a part."""
    return method


class FusedOptimizer(Optimizer):
    """An optimiser that only says, in `_make_update`, which formulas its options amount to."""

    _UNROUNDED: tuple[str, ...] = ()
    """The options that are neither floats nor flags, which are saved without an entry each."""

    def __init__(self, params: Parameters, defaults: Mapping[str, object]) -> None:
        self._option_names = tuple(defaults)  # A wrapper or a subclass may add to `defaults`.
        self._group_updates: list[GroupUpdate] = []
        self._options: list[object] = []  # The groups' values when they were last checked.
        self._changes = {"param_groups": 0}  # How often the options have changed.
        self._settings: dict[tuple[int, int | None], Tensor] = {}  # By group and GPU index.
        self._reported: set[Tensor] = set()
        with during(type(self).__name__):
            self._make_update(defaults)
        super().__init__(params, defaults)

    def _make_update(self, options: Mapping[str, object]) -> GroupUpdate:
        """Check a group's options, and choose the formulas for them."""
        raise NotImplementedError

    def _check_group(self, group: Group) -> None:
        self._update_of_group(group)

    def _update_of_group(self, group: Group) -> GroupUpdate:
        self._refuse_misspellings(group, self._option_names)
        return self._make_update({key: group.get(key) for key in self._option_names})

    @_overridable
    @public
    def step(
        self, closure: Callable[[], Any] | None = None, *, max_norm: float | None = None
    ) -> Any:
        """Update each parameter that has a gradient, in place.

        `closure` is called first, and its result returned. With `max_norm` the update uses the
        gradients as `clip_grad_norm_` would clip them, but `.grad` stays as it is.
        """
        loss = factor = None
        if closure is not None:
            if not callable(closure):
                reason = f"closure must be a function, got {type(closure).__name__}"
                raise ArgumentError(reason).during("step")
            with Recording(True):
                loss = closure()
        repeat_on_replay(self._send_settings)
        if max_norm is not None:
            with during("step"):
                limit = as_real("max_norm", max_norm, ends="[]")
            factor = clipping_factor(total_norm(self._gradients()), limit)
        scaled = self._scaled_originals(factor) if _scaling_cycles.scalers else None
        with uninterrupted():
            self._update(factor, scaled)
        return loss

    def _scaled_originals(self, factor: Tensor | None) -> _ScaledGradients:
        """Find the float16 gradients whose scaled originals `GradScaler.unscale_` has kept."""
        self._refuse_scaled_gradients()
        cycles, found = _scaling_cycles.open_cycles(), {}
        for p in self._parameters() if cycles else ():
            cycle = _scaling_cycles.cycle_of(p, cycles)
            if cycle is None or (gradient := cycle.scaled_gradient(p)) is None:
                continue
            scale = cycle.scale
            found[p] = gradient, (1 if factor is None else factor.to(scale.device)) / scale
        return found

    def _send_settings(self) -> None:
        """Check the options if they have changed, and send them to the devices without waiting."""
        options = [value for group in self.param_groups for value in group.values()]
        # The options are compared by identity, since `==` takes True for 1.
        if len(options) == len(self._options) and all(map(is_, options, self._options)):
            return
        with during("step"):
            group_updates = [self._update_of_group(group) for group in self.param_groups]
        announce_change(self, "_options", "_group_updates")
        self._changes["param_groups"] += group_updates != self._group_updates
        # `_options` is set last, so that an interrupted call is repeated in full.
        self._options, self._group_updates = [], group_updates
        for (number, _), settings in self._settings.items():
            if number < len(group_updates):
                send(settings, group_updates[number].settings)
        # Each group has one list, "params". Another list, such as `betas`, can change in place, so
        # such options are checked at every step.
        if sum(isinstance(value, list) for value in options) <= len(group_updates):
            self._options = options

    def _update(self, factor: Tensor | None, scaled: _ScaledGradients | None) -> None:
        """Update by the gradients times `factor`. A negative factor skips the update."""
        batches: dict[tuple[int, Tensor | None, object, object, bool], list[list[Tensor]]] = {}
        missing = []
        for number, group in enumerate(self.param_groups):
            update, start = (chosen := self._group_updates[number]).plain, chosen.start
            for p in group["params"]:
                gradient, multiplier = (
                    scaled[p] if scaled and p in scaled else (gradient_of(p), factor)
                )
                if gradient is not None:
                    meta = p._meta
                    gradient = gradient.to_sparse() if meta.sparse else gradient
                    row = self._state_of(p, update, start)
                    row[1:1] = gradient, p
                    # The step count's `Meta` identifies the device, and hashes faster than it.
                    kind = number, multiplier, row[0]._meta, meta.dtype, gradient._meta.sparse
                    batches.setdefault(kind, []).append(row)
                elif p._value.node is not None and p not in self._reported:
                    missing.append(p)
        if missing:
            self._warn_of_missing(missing)
        for (number, multiplier, _, _, _), rows in batches.items():
            chosen, device = self._group_updates[number], rows[0][0]._meta.device
            key = number, getattr(device, "index", None)  # A device itself is slow to hash.
            settings = self._settings.get(key)
            if settings is None:
                announce_change(self, "_settings")
                with hide_from_traces():
                    settings = gt.zeros(len(chosen.settings), dtype=gt.float64, device=device)
                send(settings, chosen.settings)
                self._settings[key] = settings
            if multiplier is None:
                self._run(chosen, settings, None, rows)
            else:
                self._run(chosen, settings, multiplier.to(gt.float32, device), rows)

    def _run(
        self, chosen: GroupUpdate, settings: Tensor, factor: Tensor | None, rows: list[list[Tensor]]
    ) -> None:
        update_in_place(chosen.plain if factor is None else chosen.scaled, settings, factor, rows)

    def _for_trace(self, mentioned: Callable[[str], bool]) -> list[object]:
        """The objects that a compiled step depends on.

        A replay sends the current options itself. So they matter only if the user's code reads
        `param_groups`, which `mentioned` tells.
        """
        self._send_settings()
        relied: list[object] = []
        for group, chosen in zip(self.param_groups, self._group_updates, strict=True):
            relied += chosen.plain, *chosen.constants, *group["params"]
        for kept in self.state.values():
            relied += kept.values() if isinstance(kept, dict) else ()
        if mentioned("param_groups"):
            # The count of changes reveals an option that a step changes and then restores.
            relied += *self.param_groups, self._changes
        return relied

    def _state_of(self, p: Tensor, update: Update, start: float = 0) -> list[Tensor]:
        """The state tensors of `p`. They are made on first use, and converted after `module.to`."""
        entries, found = self.state.get(p, {}), []
        for key, wanted in state_types(p._meta, update).items():
            x = entries.get(key)
            if x is None or x._meta is not wanted or x._value.root or x._value.origin:
                announce_change(self, "state")
                with hide_from_traces():
                    x = self.state.setdefault(p, entries)[key] = convert_entry(
                        key, x, wanted, start
                    )
            found.append(x)
        return found

    def _warn_of_missing(self, missing: list[Tensor]) -> None:
        """Warn once about each parameter that requires a gradient but has none."""
        places = {
            p: describe_position(number, index)
            for number, group in enumerate(self.param_groups)
            for index, p in enumerate(group["params"])
        }
        names = [self._names.get(p) or state.label(p) or places[p] for p in missing]
        width = max(map(len, names))
        lines = [f"{type(self).__name__}: {count(len(missing), 'parameter')} got no gradient"]
        lines += [f"  {n:<{width}}  {p._describe()}" for n, p in zip(names, missing, strict=True)]
        lines.append("  call backward() on a loss that depends on them, or freeze() their module")
        level, frame = 1, sys._getframe()
        while frame.f_back and frame.f_globals.get("__name__", "").startswith("gradten."):
            level, frame = level + 1, frame.f_back
        announce_change(self, "_reported")
        self._reported.update(missing)
        warnings.warn("\n".join(lines), stacklevel=level)

    def _entries(self) -> dict[str, Tensor]:
        """Each option as `param_groups.G.NAME`, and the moments as `state.N.NAME`.

        `exact` has the options in a form that converting the floats does not round. What other code
        has added to the groups or the state is under `extra.`.
        """
        self._send_settings()
        entries, extra = self._option_entries(self.param_groups), dict(self.state)
        for number, (p, update) in enumerate(self._parameters_and_updates()):
            types, kept = state_types(p._meta, update), self.state.get(p, {})
            # A subclass with a step of its own may use the same keys for other things.
            is_ours = is_tensor(steps := kept.get(STEP)) and is_count(steps)
            tensors = self._state_of(p, update) if is_ours else [zeros(types[STEP])]
            entries.update(zip((f"state.{number}.{key}" for key in types), tensors, strict=False))
            extra[p] = {key: x for key, x in kept.items() if not (is_ours and key in types)}
        groups = [
            {key: x for key, x in group.items() if key not in self._rounded_options()}
            for group in self.param_groups
        ]
        extra = {key: x for key, x in extra.items() if not is_tensor(key) or x}
        if extra or any(group.keys() - {"params", "name"} for group in groups):
            entries |= _open_state.pack(groups, extra, _open_state.EXTRA)
        return entries

    def _rounded_options(self) -> list[str]:
        return [key for key in self._option_names if key not in self._UNROUNDED]

    def _parameters_and_updates(self) -> Iterator[tuple[Tensor, Update]]:
        groups = zip(self.param_groups, self._group_updates, strict=True)
        return ((p, chosen.plain) for group, chosen in groups for p in group["params"])

    def _numeric_options(self, groups: list[Group]) -> dict[str, object]:
        """The options that are not flags, by their keys in a state dict."""
        keys = [k for k in self._rounded_options() if not isinstance(self.defaults[k], bool)]
        return {f"param_groups.{n}.{k}": group[k] for n, group in enumerate(groups) for k in keys}

    def _option_entries(self, groups: list[Group]) -> dict[str, Tensor]:
        entries, numbers = {}, _exact_floats.make_entries(self._numeric_options(groups))
        for number, group in enumerate(groups):
            entries[f"param_groups.{number}.size"] = gt.tensor(len(group["params"]))
            for key in self._rounded_options():
                at = f"param_groups.{number}.{key}"
                entries[at] = numbers[at] if at in numbers else gt.tensor(group[key], dtype=gt.bool)
        return entries | numbers

    def _read_entries(
        self, given: dict[str, Tensor], match: _name_matching.SavedOrder
    ) -> _open_state.Loaded:
        self._send_settings()
        name = type(self).__name__
        extra_options: list[Group] = [{} for _ in self.param_groups]
        extra_states: dict[Any, Any] = {}
        problems = match.problems
        if _open_state.EXTRA + VALUES in given:
            try:
                extra_options, extra_states = _open_state.unpack(
                    name, self.param_groups, given, match._replace(problems=[]), _open_state.EXTRA
                )
            except StateError as error:
                problems = [*problems, *error.operands]
            given = {
                key: x for key, x in given.items() if not str(key).startswith(_open_state.EXTRA)
            }
        if is_of_user(type(self)):  # A subclass may have added entries, which it reads itself.
            given = {key: x for key, x in given.items() if str(key).startswith(_OWN_ENTRIES)}
        by_number = dict(zip(match.groups, self.param_groups, strict=True))
        as_saved = [by_number[number] for number in range(len(by_number))]
        given, rounded = _exact_floats.restore(given, self._numeric_options(as_saved))
        problems = rounded + problems
        expected = self._option_entries(as_saved)
        unusable = {key for key, _ in state_dicts.compare(given, expected)}
        loaded, numbers = [], iter(match.parameters)
        states: dict[Tensor, dict[str, Tensor]] = {}
        for number, group, chosen, extra in zip(
            match.groups, self.param_groups, self._group_updates, extra_options, strict=True
        ):
            prefix, update = f"param_groups.{number}", chosen.plain
            keys = {key: f"{prefix}.{key}" for key in ("size", *self._rounded_options())}
            options = {
                k: _open_state.read_option(given[at])
                for k, at in keys.items()
                if at not in unusable
            }
            if (size := options.pop("size", None)) not in (None, len(group["params"])):
                problems.append((prefix, f"has {size} parameters, not {len(group['params'])}"))
            options |= extra
            try:
                update = self._update_of_group(group | options).plain
            except ArgumentError as error:
                problems.append((prefix, error.reason))
            loaded.append(options)
            for p in group["params"]:
                prefix = f"state.{next(numbers)}."
                states[p] = blank_state(state_types(p._meta, update), given, prefix, problems)
                expected.update((prefix + key, x) for key, x in states[p].items())
        state_dicts.refuse(name, state_dicts.compare(given, expected) + problems)
        state_dicts.load_into(name, expected, given)
        used = {p: kept for p, kept in states.items() if len(kept) > 1 or int(kept[STEP])}
        return loaded, extra_states | {
            p: kept | extra_states.get(p, {}) for p, kept in used.items()
        }
