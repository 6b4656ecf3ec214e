"""What a program of views and writes must compute: PyTorch's results, with three adjustments.

- Each operand of a write is copied first. PyTorch refuses or garbles one that overlaps the target.
- Each tensor that a backward pass needs is copied when it is saved, so no later write spoils it.
- The result of `detach()` keeps its values when its origin is written to.
"""

import re
import warnings
import weakref
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch

PRELUDE = '''\
from functools import cache

import numpy as np

import gradten as gt


@cache
def numbers(seed, *shape):
    return np.asarray(np.random.default_rng(seed).integers(-8, 9, shape) / 4)


@cache
def places(seed, size, count):
    return np.random.default_rng(seed).permutation(size)[:count]


def read(x):
    """The values of `x`. Unlike `x.numpy()`, this shares no memory that a write must then spare."""
    if x.numel() < 200:
        return x.tolist()
    with gt.no_grad():
        return x.clone().numpy()
'''
HELPERS = {}
exec(PRELUDE, HELPERS)

# Beyond this magnitude, rounding could be mistaken for a fault.
_LARGEST = 1e6


class Statement(NamedTuple):
    """One line of a program.

    In `text`, `@` marks the variable that is viewed or written to, and braces enclose an operand.
    `kind` is "view", "pure", "write", "backward" or "other". `spelling` is the same statement for
    PyTorch, where that differs.
    """

    kind: str
    text: str
    no_grad: bool = False
    spelling: str | None = None

    @property
    def source(self):
        line = re.sub("[@{}]", "", self.text)
        return f"with gt.no_grad(): {line}" if self.no_grad else line

    @property
    def defined(self):
        return re.findall(r"\w+", self.text.partition(" = ")[0]) if self.is_definition else []

    @property
    def is_definition(self):
        return self.kind in ("view", "pure")

    @property
    def subject(self):
        return re.search(r"@(\w+)", self.text)[1]


class Expected(NamedTuple):
    """A tensor after a statement. With `may_refuse`, reading it may be refused.

    The `grad` is `...` where it is not specified.
    """

    values: object
    requires_grad: bool
    grad: object
    may_refuse: bool


class Step(NamedTuple):
    """A statement, and each live tensor after it.

    A refusal by gradten is "required", "forbidden", "allowed", or "counted" and must then be rare.
    """

    statement: Statement
    state: dict[str, Expected]
    refusal: str


class NoVerdict(Exception):
    """PyTorch cannot say what a statement does, so the program ends before it."""


class _CannotLand(Exception):
    """PyTorch refuses a write that gradten must refuse too."""


@dataclass
class Variable:
    """A live tensor. `tensor` shares memory as in PyTorch, and `kept` is what a snapshot shows.

    `snapshots` lists the calls of `detach()` that lie between the tensor and its memory's owner.
    `copied` says that one of the steps from that owner is a `reshape` that had to copy.
    `relinked` marks a view whose memory has been written to. PyTorch then links the view and its
    own views straight to their base, so the gradient that passes through the view is arbitrary.
    """

    tensor: torch.Tensor
    snapshots: tuple[int, ...] = ()
    copied: bool = False
    kept: torch.Tensor | None = None
    relinked: bool = False

    @property
    def shown(self):
        return self.tensor if self.kept is None else self.kept


@lru_cache(1 << 14)
def compiled(source):
    return compile(source, "<statement>", "exec")


def memory(x):
    return x.untyped_storage().data_ptr()


def is_parameter(x):
    """Whether `x` is a leaf with a gradient, or a view of one. A write to it needs `no_grad`."""
    return x.requires_grad and (x.is_leaf or (x._base is not None and x._base.is_leaf))


def gradient_of(x):
    if x.is_leaf or x.retains_grad:
        return x.grad
    # A former leaf keeps its `.grad`. For any other result, PyTorch warns and gives `None`.
    with warnings.catch_warnings(action="ignore"):
        return x.grad


class Oracle:
    """Runs statements in PyTorch, and collects their `steps`."""

    def __init__(self):
        self.live = {}
        self.steps = []
        self.is_over = False
        self._names = {**HELPERS, "gt": torch}
        # After a parameter was written to or frozen, or a graph was freed, backward may be refused.
        self._graph_is_whole = True
        self._used_an_overwritten_value = False

    def recording(self):
        """The block in which statements must run."""
        # PyTorch's graph holds the hooks where no garbage collection can find a cycle.
        oracle = weakref.proxy(self)

        def pack(x):
            alias = x.detach()
            return alias.clone(), alias, x._version

        def unpack(saved):
            copy, alias, version = saved
            oracle._used_an_overwritten_value |= alias._version != version
            return copy

        return torch.autograd.graph.saved_tensors_hooks(pack, unpack)

    def peek(self, expression):
        """The value of an expression that changes nothing."""
        return eval(expression.replace("@", "alias_"), self._names)

    def run(self, statement):
        """Add a step. If a definition raises `NoVerdict`, nothing has changed."""
        before = self.steps[-1].state if self.steps else {}
        names = [name for name in re.findall(r"\w+", statement.text) if name in self.live]
        refusal = "allowed" if any(self.live[name].copied for name in names) else "counted"
        graph_was_whole, self._used_an_overwritten_value = self._graph_is_whole, False
        try:
            if statement.is_definition:
                self._define(statement)
                state = before | {name: self._expected(name) for name in statement.defined}
            else:
                self._change(statement)
                state = {name: self._expected(name) for name in self.live}
        except _CannotLand:
            state, refusal, self.is_over = before, "required", True
        except (RuntimeError, NameError, KeyError, AttributeError, TypeError, IndexError) as error:
            raise NoVerdict from error
        if refusal == "counted" and re.search(r"backward|autograd", statement.text):
            # Without the copies of saved tensors, PyTorch refuses where one was overwritten.
            if graph_was_whole:
                refusal = "forbidden"
            elif self._used_an_overwritten_value:
                refusal = "allowed"
        self.steps.append(Step(statement, state, refusal))

    def _execute(self, statement, prefix):
        text = (statement.spelling or statement.text).replace("@", prefix)
        with torch.set_grad_enabled(not statement.no_grad):
            exec(compiled(text.replace("{", "(").replace("}", ").clone()")), self._names)
        return [self._names[name] for name in statement.defined]

    def _bind(self, name, variable):
        self.live[name] = variable
        self._names[name], self._names[f"alias_{name}"] = variable.shown, variable.tensor

    def _retire(self, name):
        del self.live[name], self._names[name], self._names[f"alias_{name}"]

    def _define(self, statement):
        if statement.kind == "pure":
            wanted = re.search(r"autograd.*\[(\w+)\], retain", statement.text)
            if wanted and self.live[wanted[1]].relinked:
                raise NoVerdict
            for name, x in zip(statement.defined, self._execute(statement, ""), strict=True):
                _require_moderate(x)
                self._bind(name, Variable(x))
            return
        origin = self.live[statement.subject]
        is_grad = ".grad" in statement.text
        snapshots = () if is_grad else origin.snapshots
        snapshots += (len(self.steps),) * (".detach()" in statement.text)
        tensors = self._execute(statement, "alias_")
        shown = [None] * len(tensors)
        if origin.kept is not None and not is_grad:
            shown = self._execute(statement, "")
        for name, x, kept in zip(statement.defined, tensors, shown, strict=True):
            if is_grad or memory(x) == memory(origin.tensor):
                self._bind(name, Variable(x, snapshots, origin.copied, kept))
            else:
                copied = origin.copied or ".contiguous()" not in statement.text
                self._bind(name, Variable(x if kept is None else kept.clone(), (), copied))

    def _change(self, statement):
        if statement.kind == "write":
            self._write(statement)
        elif statement.kind == "backward":
            for variable in self.live.values():
                if (grad := gradient_of(variable.tensor)) is not None:
                    self._keep_snapshots(grad, ())
            self._execute(statement, "")
            self._graph_is_whole &= "retain_graph=True" in statement.text
        else:
            self._execute(statement, "")
            if "requires_grad" in statement.text:
                self._start_afresh(statement.subject)
                self._graph_is_whole &= "False" not in statement.text

    def _write(self, statement):
        target = self.live[statement.subject]
        is_grad = f"@{statement.subject}.grad" in statement.text
        written, snapshots = (
            (target.tensor.grad, ()) if is_grad else (target.tensor, target.snapshots)
        )
        unsettled = self._keep_snapshots(written, snapshots)
        was_parameter = is_parameter(written)
        try:
            self._execute(statement, "alias_")
        except RuntimeError as error:
            if "more than one element of the written" in str(error):
                raise _CannotLand from error
            is_direct = not re.search(r"\.detach|\.data", statement.text)
            if "leaf Variable that requires grad" in str(error) and was_parameter and is_direct:
                raise _CannotLand from error
            raise
        _require_moderate(written)
        for name in unsettled:
            self._retire(name)
        for variable in self.live.values():
            x = variable.tensor
            if memory(x) == memory(written) and x.requires_grad:
                self._graph_is_whole &= x.grad_fn is not None
                variable.relinked |= x._base is not None
        self._graph_is_whole &= not was_parameter

    def _keep_snapshots(self, written, through):
        """Set aside the values of the snapshots that a write does not go `through`.

        Return the snapshots that it goes through although their origin had changed. Nothing
        specifies whether their other elements then show the old values or the new.
        """
        unsettled = []
        for name, variable in self.live.items():
            if not variable.snapshots or memory(variable.tensor) != memory(written):
                continue
            if variable.snapshots != through[: len(variable.snapshots)]:
                if variable.kept is None:
                    if variable.tensor.requires_grad:
                        raise NoVerdict
                    variable.kept = variable.tensor.clone()
                    self._bind(name, variable)
            elif variable.kept is not None:
                unsettled.append(name)
        return unsettled

    def _start_afresh(self, name):
        """Steer clear of what PyTorch makes of views once `requires_grad` has been set.

        Older views take the new flag but pass no gradient on, so they are retired. A view that has
        become a leaf loses the gradients of its own views at the next write, so it is detached.
        """
        variable = self.live[name]
        x = variable.tensor
        base = x if x._base is None else x._base
        for other, own in list(self.live.items()):
            if own.tensor._base is base and other != name:
                self._retire(other)
        if x is not base:
            variable.tensor = x.detach().requires_grad_(x.requires_grad)
            self._bind(name, variable)

    def _expected(self, name):
        variable = self.live[name]
        x, grad = variable.shown, gradient_of(variable.tensor)
        grad = ... if variable.relinked else None if grad is None else _values(grad)
        return Expected(_values(x), x.requires_grad, grad, variable.copied)


def _values(x):
    return x.tolist() if x.numel() < 200 else np.array(x.detach().numpy())


def _require_moderate(x):
    if x.is_floating_point() and not np.abs(x.detach().numpy()).max(initial=0) < _LARGEST:
        raise NoVerdict


def replay(statements):
    """The steps of a program, or `None` if PyTorch cannot judge all of it."""
    oracle = Oracle()
    with oracle.recording():
        for statement in statements:
            if oracle.is_over:
                return None
            try:
                oracle.run(statement)
            except NoVerdict:
                return None
    return oracle.steps
