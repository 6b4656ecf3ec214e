"""`LRScheduler`, the base class of schedules.

A schedule is of one of two sorts. Most have a `rate`, a function of the base rate and the step, and
are members of the optimiser's `ScheduleChain`. The others, such as one that defines `get_lr`, set
the rates directly. To the chain, that is the same as a rate which was set by hand.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import gradten as gt
from gradten._core.boundary import during, public
from gradten._core.interception import announce_bypass, announce_change, repeat_on_replay
from gradten._core.interrupts import uninterrupted
from gradten._core.storage import is_tensor
from gradten._ops.training import nested_state, state_dicts
from gradten._tensor import Tensor
from gradten.errors import ArgumentError
from gradten.optim import _exact_floats, _name_matching
from gradten.optim._arguments import as_real, as_whole
from gradten.optim._optimizer import Optimizer, require_optimizer
from gradten.optim._plateau import ReduceLROnPlateau
from gradten.optim._schedule_chain import Schedule, ScheduleChain
from gradten.optim._subclassing import is_of_user, precede_step

_ATTRIBUTES, _INNER = "attributes.", "inner."
_SAVED_APART = "last_epoch", "base_lrs", "_known_bases", "_parts", "_is_direct", "_ramp"


class LRScheduler:
    """Sets each group's `lr` from the rate that it had at first and the number of steps taken.

    Over the first `warmup` steps the rate rises linearly, and the schedule itself starts after
    them. This class then keeps the rate constant. A subclass overrides `rate`, or `get_lr` as in
    PyTorch. Several schedules on one optimiser multiply, and a rate that is set by hand scales the
    later rates. With `last_epoch=n`, the schedule resumes after step `n`, from each group's
    `"initial_lr"`.

    >>> optimizer = gt.optim.SGD([gt.ones(1, requires_grad=True)], lr=1.0)
    >>> schedule = gt.optim.lr_scheduler.LRScheduler(optimizer, warmup=3)
    >>> [schedule.step() or schedule.get_last_lr()[0] for _ in range(4)]
    [0.5, 0.75, 1.0, 1.0]
    """

    optimizer: Optimizer

    base_lrs: list[float]
    """Each group's rate before the schedule."""

    last_epoch: int
    """The number of steps taken."""

    _parts: Sequence[LRScheduler] = ()
    _is_direct = False
    _is_initial = False
    _get_lr_called_within_step = True  # Schedules that are written for PyTorch warn without it.
    _step_count = 0
    _ramp = 0  # The option `warmup`. Many subclasses have an attribute of their own by that name.

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        precede_step(cls, LRScheduler._prepare_step)

    def _prepare_step(self, *_: object, **__: object) -> None:
        """Let a dry run undo whatever a subclass's step does."""
        for holder in self, vars(self).get("optimizer", self):
            announce_change(holder, "__dict__")

    @public
    def __init__(self, optimizer: Optimizer, last_epoch: int = -1, *, warmup: int = 0) -> None:
        with during(type(self).__name__):
            self.optimizer = require_optimizer(optimizer)
            self._ramp = as_whole("warmup", warmup)
            self.last_epoch = as_whole("last_epoch", last_epoch, -1)
            if last_epoch >= 0 and any("initial_lr" not in g for g in optimizer.param_groups):
                raise ArgumentError(
                    'last_epoch needs the "initial_lr" of each group',
                    remedy="load the optimiser's state first, or use schedule.load_state_dict",
                )
            kind = type(self)
            steps_itself = kind.step is not LRScheduler.step and kind.rate is LRScheduler.rate
            self._is_direct |= steps_itself or kind.get_lr is not LRScheduler.get_lr
            announce_change(optimizer, "param_groups")
            rates = [as_real("lr", group["lr"]) for group in optimizer.param_groups]
            pairs = zip(optimizer.param_groups, rates, strict=True)
            self.base_lrs = [group.setdefault("initial_lr", rate) for group, rate in pairs]
            if self._is_direct:
                self._start()
            else:
                self.last_epoch += 1
                chain = ScheduleChain.of(optimizer)
                chain.add(self, self._parts, self.base_lrs if last_epoch >= 0 else None)
                self._note_bases(chain.current_bases())

    def _start(self) -> None:
        """Take the step that sets the first rates of a direct schedule."""
        self._step_count, self._is_initial = 0, True
        self.step()
        self._is_initial = False

    def _note_bases(self, bases: list[float]) -> None:
        """Keep a copy of the base rates, which will show whether the user has changed them."""
        self.base_lrs, self._known_bases = list(bases), list(bases)

    def rate(self, base_lr: float, step: int) -> float:
        """The rate of a group that began with `base_lr`, `step` steps after the warm-up."""
        return base_lr

    def _rate_at(self, base_lr: float, step: int) -> float:
        if step < self._ramp:
            return self.rate(base_lr, 0) * (step + 1) / (self._ramp + 1)
        return self.rate(base_lr, step - self._ramp)

    def get_lr(self) -> list[Any]:
        """Each group's rate for the step `last_epoch`. A subclass may define this."""
        return self._own_rates()

    def _own_rates(self) -> list[float]:
        return [self._rate_at(base, self.last_epoch) for base in self.base_lrs]

    def _replaces(self, earlier: Schedule) -> bool:
        """Whether this schedule supersedes one that was made earlier on the same optimiser.

        Running a notebook's cell twice would otherwise leave a warm-up that nobody steps, which
        would hold the rate down.
        """
        if not isinstance(earlier, LRScheduler) or type(earlier) is not type(self):
            return False
        return bool(earlier._ramp or earlier._parts) and not earlier.last_epoch

    @public
    def step(self, *arguments: Any, **keywords: Any) -> Any:
        """Set the rates of the next step. `step(epoch)` goes to that step instead."""
        given = [*arguments, *keywords.values()]
        with during(type(self).__name__):
            if len(given) > 1 or keywords.keys() - {"epoch"}:
                raise ArgumentError("step takes no argument but epoch")
            if not given or given[0] is None:
                repeat_on_replay(self._advance)
                return
            as_real("epoch", given[0])
        self._go_to(given[0])

    def _for_trace(self, mentioned: Callable[[str], bool]) -> list[object]:
        """A compiled function runs `step` again, so it depends only on state that it reads."""
        changing = ["get_last_lr", "get_lr", "_last_lr", "last_epoch", "param_groups"]
        changing += vars(self).keys() - {"optimizer"} if self._is_direct else ()
        if any(map(mentioned, changing)):
            return [vars(self), *self.optimizer.param_groups]
        return [self.optimizer] if mentioned("optimizer") else []

    def _advance(self) -> None:
        self._go_to(self.last_epoch + 1)

    def _go_to(self, step: int) -> None:
        announce_change(self, "__dict__")
        if self._is_direct:
            self._set_directly(step)
            return
        chain = ScheduleChain.of(self.optimizer)
        with during(type(self).__name__):
            edited = None if self.base_lrs == self._known_bases else self.base_lrs
            bases, rates = chain.rates_at(self, step, edited)
        with uninterrupted():
            self.last_epoch = step
            self._note_bases(bases)
            chain.set(bases, rates)

    def _set_directly(self, step: int) -> None:
        groups, before = self.optimizer.param_groups, (self.last_epoch, self._step_count)
        announce_change(self.optimizer, "param_groups")
        with uninterrupted(), during(type(self).__name__):
            self.last_epoch, self._step_count = step, self._step_count + 1
            try:
                found = self.get_lr()
                rates = list(found) if isinstance(found, Iterable) else []
                if len(rates) != len(groups):
                    raise ArgumentError(
                        f"there must be a rate for each of the {len(groups)} groups, got {found!r}",
                        remedy="get_lr gives a list; make the schedule after the last group",
                    )
                rates = [x.item() if is_tensor(x) else x for x in rates]
                rates = [as_real(f"the rate of step {step}", x) for x in rates]
            except Exception:
                self.last_epoch, self._step_count = before
                raise
            for group, rate in zip(groups, rates, strict=True):
                group["lr"] = rate

    def get_last_lr(self) -> list[float]:
        """Each group's rate."""
        return [group["lr"] for group in self.optimizer.param_groups]

    @property
    def _last_lr(self) -> list[float]:
        return LRScheduler.get_last_lr(self)

    @_last_lr.setter
    def _last_lr(self, rates: list[float]) -> None:
        """A `step` that is written for PyTorch repeats here what it has put in the groups."""

    @public
    def state_dict(self) -> dict[str, Any]:
        """The number of steps and the rates. The constructor's arguments are not in it.

        A subclass that defines `get_lr` or `step` also saves its attributes, as in PyTorch.
        """
        announce_bypass("takes a schedule's state")
        entries = self._entries()
        if self._is_direct and is_of_user(type(self)):
            own = {key: x for key, x in vars(self).items() if key not in _SAVED_APART}
            plain = {key: x for key, x in own.items() if nested_state.can_pack(x)}
            entries |= nested_state.pack(plain, _ATTRIBUTES)
        for number, inner in enumerate(self._inner()):
            entries |= {f"{_INNER}{number}.{key}": x for key, x in inner.state_dict().items()}
        return entries

    def _entries(self) -> dict[str, Tensor]:
        return {
            "last_epoch": gt.tensor(int(self.last_epoch)),
            **_exact_floats.make_entries(self._saved_rates()),
            "groups": gt.tensor(_name_matching.fingerprints(self.optimizer._parameter_names())),
        }

    def _inner(self) -> list[LRScheduler | ReduceLROnPlateau]:
        """The schedules that a direct one steps."""
        held = (x for y in vars(self).values() for x in (y if isinstance(y, list | tuple) else [y]))
        return [
            x for x in held if isinstance(x, LRScheduler | ReduceLROnPlateau) and self._is_direct
        ]

    def _saved_rates(self) -> dict[str, list[float]]:
        is_own = self._is_direct or self.base_lrs != self._known_bases
        bases = self.base_lrs if is_own else ScheduleChain.of(self.optimizer).current_bases()
        return {"base_lrs": bases, "last_lrs": self._last_lr}

    @public
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Resume from a `state_dict`, unless entries do not fit: the error then lists them."""
        name, current = type(self).__name__, self._entries()
        given, problems = _exact_floats.restore(state_dict, self._saved_rates())
        attributes = {}
        if self._is_direct and _ATTRIBUTES + nested_state.VALUES in given:
            attributes = nested_state.unpack(name, given, _ATTRIBUTES)
        if self._is_direct or is_of_user(type(self)):
            given = {key: x for key, x in given.items() if key in current}
        given.setdefault("groups", current["groups"])  # An older state lacks the entry.
        problems += state_dicts.compare(given, current)
        for key in sorted({"last_epoch", *self._saved_rates()} - dict(problems).keys()):
            # A subclass with a `step` of its own may leave `last_epoch` at -1.
            least = -1 if key == "last_epoch" and self._is_direct else 0
            if not ((given[key] >= least) & given[key].isfinite()).all():
                problems.append((key, f"cannot be {given[key].tolist()}"))
        state_dicts.refuse(name, problems)
        # The rates follow their groups, as the optimiser's options do.
        groups = current["groups"].tolist(), given["groups"].tolist()
        order = _name_matching.find_positions(*groups) or range(len(groups[0]))
        bases, rates = ([given[key][i].item() for i in order] for key in ("base_lrs", "last_lrs"))
        announce_change(self, "__dict__")
        with uninterrupted():
            state_dicts.load_parts(
                state_dict, {f"{_INNER}{n}.": x for n, x in enumerate(self._inner())}
            )
            vars(self).update(attributes)
            self.last_epoch = int(given["last_epoch"])
            self._note_bases(bases)
            self._resume(bases, rates)

    def _resume(self, bases: list[float], rates: list[float]) -> None:
        if not self._is_direct:
            ScheduleChain.of(self.optimizer).set(bases, rates)
            return
        announce_change(self.optimizer, "param_groups")
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            group["lr"] = rate


def for_each_group(name: str, given: Any, optimizer: Optimizer) -> list[Any]:
    """An argument that is one value for all groups, or a list with a value for each."""
    groups = require_optimizer(optimizer).param_groups
    if not isinstance(given, list | tuple):
        return [given] * len(groups)
    if len(given) != len(groups):
        raise ArgumentError(f"{name} has {len(given)} values for {len(groups)} groups")
    return list(given)
