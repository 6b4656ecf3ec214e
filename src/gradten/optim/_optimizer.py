"""`Optimizer`: the groups of parameters and their state, as a base class for any algorithm."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import wraps
from types import FunctionType
from typing import Any, Self
from weakref import WeakSet

from gradten._core.autograd import Node
from gradten._core.boundary import during, public
from gradten._core.interception import announce_bypass, announce_change, any_interceptor
from gradten._core.interrupts import uninterrupted
from gradten._core.storage import is_tensor
from gradten._ops.training import state, state_dicts
from gradten._ops.training.gradients import clear_grad
from gradten._ops.training.nested_state import encode_json
from gradten._rules.common.values import as_flag
from gradten._spec.printing import count
from gradten._tensor import Tensor
from gradten.errors import ArgumentError, GradientError
from gradten.optim import _name_matching, _nested_form, _open_state, _scaling_cycles
from gradten.optim._arguments import refuse_misspelling
from gradten.optim._nested_form import OptimizerState
from gradten.optim._parameters import (
    Group,
    Parameters,
    as_list,
    gradient_of,
    read_parameter,
    require_nonempty,
    write_gradient,
)
from gradten.optim._state import zeros
from gradten.optim._subclassing import is_of_user, precede_step

_OF_USERS: WeakSet[Optimizer] = WeakSet()
"""The optimisers of users' classes. Each may hand its groups to an optimiser that it wraps."""

required: Any = object()
"""As a default of an optimiser, this makes each group give the option."""


class Optimizer:
    """The base class of optimisers. A subclass defines `step`, as in PyTorch.

    >>> class Sign(gt.optim.Optimizer):
    ...     def __init__(self, params, lr=0.25):
    ...         super().__init__(params, {"lr": lr})
    ...
    ...     @gt.no_grad()
    ...     def step(self):
    ...         for group in self.param_groups:
    ...             for p in group["params"]:
    ...                 p.sub_(group["lr"] * p.grad.sign())
    >>> w = gt.tensor([1.0], requires_grad=True)
    >>> (w * w).sum().backward()
    >>> Sign([w]).step()
    >>> w.tolist()
    [0.75]
    """

    defaults: dict[str, Any]
    """The options of each group that does not give its own."""

    param_groups: list[Group]
    """Each group's `"params"` and options. An option may be changed between steps."""

    state: defaultdict[Any, Any]
    """A dict for each parameter, with what the algorithm keeps for it."""

    _names: dict[Tensor, str]
    _identities: set[int]
    _schedule_chain: Any = None  # Set by the first schedule of this optimiser.

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        # A wrapper such as Lookahead often sets the public attributes itself, without `__init__`.
        self = super().__new__(cls)
        self._names, self._identities = {}, set()
        return self

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        precede_step(cls, Optimizer._prepare_step)
        if is_of_user(cls) and isinstance(load := vars(cls).get("load_state_dict"), FunctionType):
            cls.load_state_dict = _with_nested_form(load)  # type: ignore[method-assign]

    def _prepare_step(self, closure: object = None, *_: object, **__: object) -> None:
        if any_interceptor:
            announce_change(self, "__dict__")  # A dry run must undo whatever the step does.
        if _scaling_cycles.scalers and closure is None:
            self._refuse_scaled_gradients()

    @public
    def __init__(self, params: Parameters, defaults: Mapping[str, Any]) -> None:
        with during(type(self).__name__):
            if not isinstance(defaults, Mapping):
                raise ArgumentError(f"defaults must be a dict, got {type(defaults).__name__}")
            self.defaults = defaults if isinstance(defaults, dict) else dict(defaults)
            self.param_groups, self.state = [], defaultdict(dict)
            if is_of_user(type(self)):
                _OF_USERS.add(self)
            items = as_list(params, "params")
            require_nonempty(items, "params")
            for group in items if isinstance(items[0], Mapping) else [{"params": items}]:
                self.add_param_group(group)
            require_nonempty([*self._parameters()], "each group")

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Take the attributes of a copy, or the `state` and `param_groups` that were loaded."""
        vars(self).update(state)

    @public
    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Train more `"params"`, with the constructor's options unless the group has its own."""
        with during(type(self).__name__):
            if not isinstance(param_group, Mapping) or "params" not in param_group:
                raise ArgumentError('a group must be a dict with the key "params"')
            group = {"params": None, **self.defaults, **param_group}
            given = group["params"]
            items = [given] if is_tensor(given) else as_list(given, "params")
            number = len(self.param_groups)
            named = [read_parameter(x, describe_position(number, i)) for i, x in enumerate(items)]
            group["params"] = [p for _, p in named]
            # A wrapper and the optimiser inside it must see each other's changes to a group.
            others = (each for each in _OF_USERS if each is not self)
            is_shared = any(g is param_group for each in others for g in each.param_groups)
            self._check_group(group)
            self._refuse_repeats(named, number)
        self._names.update((p, name) for name, p in named if name)
        if is_shared or (is_of_user(type(self)) and isinstance(param_group, dict)):
            param_group.update(group)
            group = param_group
        self.param_groups.append(group)

    def _check_group(self, group: Group) -> None:
        """Refuse a group whose options the algorithm cannot use."""
        for key, value in group.items():
            if value is required:
                raise ArgumentError(f"the option {key!r} has no default, and a group lacks it")

    def _refuse_misspellings(self, group: Group, options: Collection[str]) -> None:
        """Refuse a key that is meant for one of the `options`. Other keys are the user's own."""
        for key in group:
            if key not in self.defaults and key != "params":
                try:
                    refuse_misspelling(str(key), tuple(options))
                except ArgumentError:
                    if not any(key in each.defaults for each in _OF_USERS):
                        raise

    def _refuse_repeats(self, named: list[tuple[str | None, Tensor]], number: int) -> None:
        # The identities are cached, so that adding many groups takes linear time. The cache is
        # stale after `module.to` or a copy, and may hold a removed parameter, so a hit rebuilds it.
        first, new = next(self._parameters(), None), {state.identity(p) for _, p in named}
        if first is None or state.identity(first) not in self._identities or new & self._identities:
            self._identities = {state.identity(p) for p in self._parameters()}
        for index, (name, p) in enumerate(named):
            if state.identity(p) in self._identities:
                label = name or state.label(p) or describe_position(number, index)
                raise ArgumentError(f"{label} is given twice, and would be updated twice")
            self._identities.add(state.identity(p))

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
        if any_interceptor and is_of_user(type(self)):
            announce_change(self, "__dict__")  # The methods that follow may have any name.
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

    def step(self, *arguments: Any, **keywords: Any) -> Any:
        """Update the parameters. Each subclass defines this, by convention with a `closure`."""
        raise ArgumentError(
            "the class has no algorithm", remedy="use gt.optim.SGD or the like, or define step"
        ).during(type(self).__name__)

    def _refuse_scaled_gradients(self) -> None:
        """Refuse a gradient that was never unscaled, since the step would be far too large."""
        cycles = _scaling_cycles.open_cycles()
        for p in self._parameters() if cycles else ():
            cycle = _scaling_cycles.cycle_of(p, cycles)
            if cycle and p._value.leaf in cycle.scaled and gradient_of(p) is not None:
                raise GradientError(
                    "a GradScaler has scaled the loss of these gradients, and awaits its step",
                    remedy="call scaler.step(optimizer) and scaler.update(), or drop the scaler",
                ).during("step")

    def _for_trace(self, mentioned: Callable[[str], bool]) -> list[object]:
        """The objects that a compiled step depends on, beside what a subclass's lines name."""
        groups = self.param_groups if mentioned("param_groups") else ()
        return [*self._parameters(), *groups]

    @public
    def state_dict(self) -> dict[str, Any]:
        """The groups' options and the parameters' state, as a flat dict of tensors.

        A tensor of parameter N is the entry `state.N.NAME`, and `param_names` has the parameters'
        names. An optimiser that this one holds in an attribute is included, under that name.

        >>> list(gt.optim.SGD([gt.ones(2, requires_grad=True)]).state_dict())[:2]
        ['param_groups.0.size', 'param_groups.0.lr']
        """
        announce_bypass("takes an optimiser's state")
        entries = self._entries()
        entries[_name_matching.NAMES] = encode_json(self._parameter_names())
        for name, inner in self._wrapped().items():
            entries |= {f"{name}.{key}": x for key, x in inner.state_dict().items()}
        tensors = [(key, x) for key, x in entries.items() if is_tensor(x)]
        return OptimizerState(entries | state_dicts.snapshot(tensors))

    def _wrapped(self) -> dict[str, Optimizer]:
        """The optimisers that this one holds. A reference back to their holder does not count."""
        held = {key: x for key, x in vars(self).items() if isinstance(x, Optimizer)}
        return {k: x for k, x in held.items() if all(y is not self for y in vars(x).values())}

    def _entries(self) -> dict[str, Tensor]:
        return _open_state.pack(self.param_groups, self.state)

    @public
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Load the options and the state, unless entries do not fit: the error then lists them.

        Parameters and groups are matched by the parameters' names, and without names by order.
        PyTorch's form, with "state" and "param_groups", is taken too.
        """
        state_dicts.require_mapping(state_dict)
        parts = {f"{name}.": inner for name, inner in self._wrapped().items()}
        given = {key: x for key, x in state_dict.items() if not str(key).startswith(tuple(parts))}
        if any(key in given for key in _nested_form.KEYS):
            options, states = _nested_form.read(type(self).__name__, self.param_groups, given)
            parts = parts if len(given) < len(state_dict) else {}
        else:
            match = _name_matching.match(self._parameter_names(), given, bool(self._names))
            given.pop(_name_matching.NAMES, None)
            options, states = self._read_entries(given, match)
        with uninterrupted():
            state_dicts.load_parts(state_dict, parts)
            announce_change(self, "param_groups", "state")
            # Both are changed in place, since a wrapper may share them.
            for group, loaded in zip(self.param_groups, options, strict=True):
                group.update(loaded)
            self.state.clear()
            self.state.update(states)
            self.__setstate__({"state": self.state, "param_groups": self.param_groups})

    def _read_entries(
        self, given: dict[str, Tensor], match: _name_matching.SavedOrder
    ) -> _open_state.Loaded:
        return _open_state.unpack(type(self).__name__, self.param_groups, given, match)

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


def _with_nested_form(load: FunctionType) -> Any:
    """A subclass's `load_state_dict`, which can read PyTorch's entries even in a loaded file."""

    @wraps(load)
    def load_state_dict(
        self: Optimizer, state_dict: Any, *others: object, **named: object
    ) -> object:
        given = OptimizerState(state_dict) if type(state_dict) is dict else state_dict
        return load(self, given, *others, **named)

    return load_state_dict


def describe_position(group: int, index: int) -> str:
    return f"parameter {index}" + f" of group {group}" * (group > 0)
