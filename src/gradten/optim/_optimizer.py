"""`Optimizer`: the groups of parameters, their state, and what a step does.

A step has two halves. `_send_settings` runs on the host, and copies each group's numeric options
(its settings) into a tensor on each device. `_update` only runs tensor operations and reads no
option's value, so `gt.compile` can record it once and replay it while the learning rate changes.
"""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator, Mapping
from operator import is_
from typing import Any, NamedTuple, TypeVar, overload

import gradten as gt
from gradten._core.autograd import Node, Recording
from gradten._core.boundary import during, public
from gradten._core.interception import (
    announce_bypass,
    announce_change,
    any_interceptor,
    hide_from_traces,
    repeat_on_replay,
)
from gradten._core.interrupts import uninterrupted
from gradten._core.storage import is_tensor
from gradten._formulas.training.updates import Update
from gradten._ops.training import state, state_dicts
from gradten._ops.training.gradients import clear_grad
from gradten._ops.training.updates import send, update_in_place
from gradten._rules.common.values import as_flag
from gradten._spec.printing import count, did_you_mean
from gradten._tensor import Tensor
from gradten.errors import ArgumentError, GradientError
from gradten.optim import _exact_floats, _name_matching, _scaling_cycles
from gradten.optim._arguments import as_real
from gradten.optim._clipping import clipping_factor, total_norm
from gradten.optim._parameters import (
    Group,
    Parameters,
    as_list,
    gradient_of,
    read_parameter,
    require_nonempty,
    write_gradient,
)
from gradten.optim._state import STEP, blank_state, convert_entry, state_types, zeros

_Loss = TypeVar("_Loss")

_ScaledGradients = Mapping[Tensor, tuple[Tensor, Tensor]]
"""For parameters under a loss scale: the gradient to use, and the factor to multiply it by."""


class GroupUpdate(NamedTuple):
    """What a group's options amount to: the numbers for the kernels, and the formulas to run."""

    settings: tuple[float, ...]
    plain: Update
    scaled: Update
    """The update that multiplies the gradient by a factor."""


class Optimizer:
    """What `SGD`, `Adam` and `AdamW` share.

    >>> w = gt.tensor([1.0], requires_grad=True)
    >>> optimizer: gt.optim.Optimizer = gt.optim.SGD([w], lr=0.25)
    >>> (w * w).sum().backward()
    >>> optimizer.step()
    >>> w.tolist()
    [0.5]
    """

    param_groups: list[Group]
    """Each group's `"params"` and options. An option may be changed between steps."""

    state: dict[Tensor, dict[str, Tensor]]
    """Each parameter's count of steps and moments, from its first step on."""

    def __init__(self, params: Parameters, defaults: Mapping[str, object]) -> None:
        self.defaults = dict(defaults)
        self.param_groups, self.state = [], {}
        self._group_updates: list[GroupUpdate] = []
        self._options: list[object] = []  # The groups' values when they were last checked.
        self._changes = {"param_groups": 0}  # How often the options have changed.
        self._settings: dict[tuple[int, int | None], Tensor] = {}  # By group and GPU index.
        self._names: dict[Tensor, str] = {}
        self._identities: set[int] = set()
        self._reported: set[Tensor] = set()
        self._schedule_chain: Any = None  # Set by the first schedule of this optimiser.
        with during(type(self).__name__):
            self._make_update(self.defaults)
            items = as_list(params, "params")
            require_nonempty(items, "params")
            for group in items if isinstance(items[0], Mapping) else [{"params": items}]:
                self.add_param_group(group)
            require_nonempty([*self._parameters()], "each group")

    def _make_update(self, options: Mapping[str, object]) -> GroupUpdate:
        """Check a group's options, and choose the formulas for them."""
        raise ArgumentError(
            "the class has no algorithm", remedy="use gt.optim.SGD, Adam or AdamW"
        ).during(type(self).__name__)

    @public
    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Train more `"params"`, with the constructor's options unless the group has its own."""
        with during(type(self).__name__):
            if not isinstance(param_group, Mapping) or "params" not in param_group:
                raise ArgumentError('a group must be a dict with the key "params"')
            group = {"params": None, **self.defaults, **param_group}
            self._update_of_group(group)
            given = group["params"]
            items = [given] if is_tensor(given) else as_list(given, "params")
            number = len(self.param_groups)
            named = [read_parameter(x, _describe_position(number, i)) for i, x in enumerate(items)]
            self._refuse_repeats(named, number)
        self._names.update((p, name) for name, p in named if name)
        self.param_groups.append(group | {"params": [p for _, p in named]})

    def _refuse_repeats(self, named: list[tuple[str | None, Tensor]], number: int) -> None:
        # The identities are cached, so that adding many groups takes linear time. The cache is
        # stale after `module.to` or a copy, and may hold a removed parameter, so a hit rebuilds it.
        first, new = next(self._parameters(), None), {state.identity(p) for _, p in named}
        if first is None or state.identity(first) not in self._identities or new & self._identities:
            self._identities = {state.identity(p) for p in self._parameters()}
        for index, (name, p) in enumerate(named):
            if state.identity(p) in self._identities:
                label = name or state.label(p) or _describe_position(number, index)
                raise ArgumentError(f"{label} is given twice, and would be updated twice")
            self._identities.add(state.identity(p))

    def _update_of_group(self, group: Group) -> GroupUpdate:
        for key in group:
            if key not in self.defaults and key not in ("params", "name"):
                remedy = did_you_mean(str(key), self.defaults)
                remedy = remedy or f"a group takes name, params, {', '.join(self.defaults)}"
                raise ArgumentError(f"there is no option {key!r}", remedy=remedy)
        return self._make_update({key: group.get(key) for key in self.defaults})

    def _parameters(self) -> Iterator[Tensor]:
        return (p for group in self.param_groups for p in group["params"])

    def _parameter_names(self) -> list[list[str]]:
        """The names that were given, or else the paths under which modules have listed them."""
        groups = (group["params"] for group in self.param_groups)
        return [[self._names.get(p) or state.label(p) for p in group] for group in groups]

    def _leaves(self) -> set[Node]:
        return {p._value.leaf for p in self._parameters() if p._value.leaf is not None}

    def _gradients(self) -> list[Tensor]:
        return [g for p in self._parameters() if (g := gradient_of(p)) is not None]

    @public
    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop each parameter's `.grad`, or with `set_to_none=False` fill it with zeros."""
        if set_to_none is not True:
            with during("zero_grad"):
                as_flag("set_to_none", set_to_none)
        if _scaling_cycles.scalers:
            for cycle in _scaling_cycles.open_cycles():
                cycle.release(self._leaves())
        for p in self._parameters():
            if not set_to_none:
                if (gradient := gradient_of(p)) is not None and gradient._meta.sparse:
                    write_gradient(p, zeros(gradient._meta))  # Makes no dense copy.
                else:
                    clear_grad(p, set_to_none=False)
            elif (holder := p._value.leaf) is not None:
                if any_interceptor:
                    announce_change(holder, "grad")
                holder.grad = None

    @overload
    def step(self, closure: None = None, *, max_norm: float | None = None) -> None: ...
    @overload
    def step(self, closure: Callable[[], _Loss], *, max_norm: float | None = None) -> _Loss: ...
    @public
    def step(
        self, closure: Callable[[], _Loss] | None = None, *, max_norm: float | None = None
    ) -> _Loss | None:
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
        """Find the float16 gradients whose scaled originals `GradScaler.unscale_` has kept.

        A gradient that was never unscaled is refused, since the step would be far too large.
        """
        cycles, found = _scaling_cycles.open_cycles(), {}
        for p in self._parameters() if cycles else ():
            cycle = _scaling_cycles.cycle_of(p, cycles)
            if cycle is None or (gradient := cycle.scaled_gradient(p)) is None:
                continue
            if p._value.leaf in cycle.scaled:
                raise GradientError(
                    "a GradScaler has scaled the loss of these gradients, and awaits its step",
                    remedy="call scaler.step(optimizer) and scaler.update(), or drop the scaler",
                ).during("step")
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
            update = self._group_updates[number].plain
            for p in group["params"]:
                gradient, multiplier = (
                    scaled[p] if scaled and p in scaled else (gradient_of(p), factor)
                )
                if gradient is not None:
                    meta = p._meta
                    gradient = gradient.to_sparse() if meta.sparse else gradient
                    row = self._state_of(p, update)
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
                update_in_place(chosen.plain, settings, None, rows)
            else:
                update_in_place(chosen.scaled, settings, multiplier.to(gt.float32, device), rows)

    def _for_trace(self, mentioned: Callable[[str], bool]) -> list[object]:
        """The objects that a compiled step depends on.

        A replay sends the current options itself. So they matter only if the user's code reads
        `param_groups`, which `mentioned` tells.
        """
        self._send_settings()
        relied: list[object] = []
        for group, chosen in zip(self.param_groups, self._group_updates, strict=True):
            relied += chosen.plain, *group["params"]
        for tensors in self.state.values():
            relied += tensors.values()
        if mentioned("param_groups"):
            # The count of changes reveals an option that a step changes and then restores.
            relied += *self.param_groups, self._changes
        return relied

    def _state_of(self, p: Tensor, update: Update) -> list[Tensor]:
        """The state tensors of `p`. They are made on first use, and converted after `module.to`."""
        entries, found = self.state.get(p, {}), []
        for key, wanted in state_types(p._meta, update).items():
            x = entries.get(key)
            if x is None or x._meta is not wanted or x._value.root or x._value.origin:
                announce_change(self, "state")
                with hide_from_traces():
                    x = self.state.setdefault(p, entries)[key] = convert_entry(key, x, wanted)
            found.append(x)
        return found

    def _warn_of_missing(self, missing: list[Tensor]) -> None:
        """Warn once about each parameter that requires a gradient but has none."""
        places = {
            p: _describe_position(number, index)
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

    @public
    def state_dict(self) -> dict[str, Tensor]:
        """The options as `param_groups.G.NAME`, and the state of parameter N as `state.N.NAME`.

        `param_names` has the parameters' names, and `exact` the options in a form that converting
        the floats does not round.

        >>> list(gt.optim.SGD([gt.ones(2, requires_grad=True)]).state_dict())[:2]
        ['param_groups.0.size', 'param_groups.0.lr']
        """
        announce_bypass("takes an optimiser's state")
        self._send_settings()
        entries = self._option_entries(self.param_groups)
        entries[_name_matching.NAMES] = _name_matching.encode_names(self._parameter_names())
        for number, (p, update) in enumerate(self._parameters_and_updates()):
            types = state_types(p._meta, update)
            tensors = self._state_of(p, update) if self.state.get(p) else [zeros(types[STEP])]
            keys = (f"state.{number}.{key}" for key in types)
            entries.update(zip(keys, tensors, strict=False))
        return state_dicts.snapshot(entries.items())

    def _parameters_and_updates(self) -> Iterator[tuple[Tensor, Update]]:
        groups = zip(self.param_groups, self._group_updates, strict=True)
        return ((p, chosen.plain) for group, chosen in groups for p in group["params"])

    def _numeric_options(self, groups: list[Group]) -> dict[str, object]:
        """The options that are not flags, by their keys in a state dict."""
        keys = [key for key, default in self.defaults.items() if not isinstance(default, bool)]
        return {f"param_groups.{n}.{k}": group[k] for n, group in enumerate(groups) for k in keys}

    def _option_entries(self, groups: list[Group]) -> dict[str, Tensor]:
        entries, numbers = {}, _exact_floats.make_entries(self._numeric_options(groups))
        for number, group in enumerate(groups):
            entries[f"param_groups.{number}.size"] = gt.tensor(len(group["params"]))
            for key in self.defaults:
                at = f"param_groups.{number}.{key}"
                entries[at] = numbers[at] if at in numbers else gt.tensor(group[key], dtype=gt.bool)
        return entries | numbers

    @public
    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        """Load the options and the state, unless entries do not fit: the error then lists them.

        Parameters and groups are matched by the parameters' names, and without names by order.
        """
        state_dicts.require_mapping(state_dict)
        self._send_settings()
        match = _name_matching.match(self._parameter_names(), state_dict, bool(self._names))
        by_number = dict(zip(match.groups, self.param_groups, strict=True))
        as_saved = [by_number[number] for number in range(len(by_number))]
        given, problems = _exact_floats.restore(state_dict, self._numeric_options(as_saved))
        given.pop(_name_matching.NAMES, None)
        problems += match.problems
        expected = self._option_entries(as_saved)
        unusable = {key for key, _ in state_dicts.compare(given, expected)}
        loaded, numbers = [], iter(match.parameters)
        states: dict[Tensor, dict[str, Tensor]] = {}
        for number, group, chosen in zip(
            match.groups, self.param_groups, self._group_updates, strict=True
        ):
            prefix, update = f"param_groups.{number}", chosen.plain
            keys = {key: f"{prefix}.{key}" for key in ("size", *self.defaults)}
            options = {k: _read_option(given[at]) for k, at in keys.items() if at not in unusable}
            if (size := options.pop("size", None)) not in (None, len(group["params"])):
                problems.append((prefix, f"has {size} parameters, not {len(group['params'])}"))
            try:
                update = self._update_of_group(group | options).plain
            except ArgumentError as error:
                problems.append((prefix, error.reason))
            loaded.append(options)
            for p in group["params"]:
                prefix = f"state.{next(numbers)}."
                states[p] = blank_state(state_types(p._meta, update), given, prefix, problems)
                expected.update((prefix + key, x) for key, x in states[p].items())
        name = type(self).__name__
        state_dicts.refuse(name, state_dicts.compare(given, expected) + problems)
        state_dicts.load_into(name, expected, given)
        used = {p: kept for p, kept in states.items() if len(kept) > 1 or int(kept[STEP])}
        announce_change(self, "param_groups", "state")
        with uninterrupted():
            for group, options in zip(self.param_groups, loaded, strict=True):
                group.update(options)
            self.state = used

    def __repr__(self) -> str:
        lines = []
        for group in self.param_groups:
            options = (f"{key}={value!r}" for key, value in group.items() if key != "params")
            lines.append(f"  {count(len(group['params']), 'parameter')}: {', '.join(options)}")
        return "\n".join([f"{type(self).__name__}(", *lines, ")"])


def require_optimizer(optimizer: object) -> Optimizer:
    if not isinstance(optimizer, Optimizer):
        raise ArgumentError(f"expected an optimiser, got {type(optimizer).__name__}")
    return optimizer


def _describe_position(group: int, index: int) -> str:
    return f"parameter {index}" + f" of group {group}" * (group > 0)


def _read_option(x: Tensor) -> Any:
    return tuple(x.tolist()) if x.ndim else x.item()
