"""Recording the calls that a program makes, and where each size in them comes from.

While a `Recorder` is set, the program's ints are `TracedInt`s. Each has its usual value, so the
analysis takes its usual course, and also a formula. An int gets a variable where the program first
names it. Every call gives the dims and the ints among its arguments variables of its own. So two
sizes have one formula only if one was computed from the other, however equal their values are.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from gradten._checker import classes, containers, functions, integers, paths, sequences
from gradten._checker.analysis import analyse
from gradten._checker.heap import MISSING, next_serial
from gradten._checker.libraries.arrays import Array, Scalar
from gradten._checker.libraries.tensors.applying import Application
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.project import Project
from gradten._checker.report import Report
from gradten._checker.run import Run
from gradten._checker.scopes import Scope
from gradten._checker.sources import Source
from gradten._checker.traced import TracedInt
from gradten._checker.values import Many, OneOf, Opaque, Value, options_of
from gradten._spec import sizes
from gradten._spec.sizes import Atom, Poly, Quotient, Size, Var, type_of, variable
from gradten._spec.spec import Axis, Loose, Spec
from gradten.errors import TensorError

MEASURED = "measured "
"""The start of the scope of a variable for a size that only the run time knows."""

_STACKING = ("stack", "pad_sequence", "tensor", "as_tensor", "array", "asarray")
_MAX_DEPTH = 4
_MAX_ITEMS = 64


class Snapshot(NamedTuple):
    """What a value was at one moment. `kind` is "Tensor", a builtin's name, "object" or "unknown".

    `parts` has the possibilities for each item of a tuple, a list or a dict.
    """

    kind: str
    spec: Spec | None = None
    parts: tuple[tuple[Snapshot, ...], ...] = ()
    is_exact: bool = True
    """Whether a tuple has just one item for each part, or a dict has only strings as keys."""

    @property
    def is_scalar(self) -> bool:
        return self.kind in ("NoneType", "bool", "int", "float", "str")

    def leaves(self) -> Iterator[Snapshot]:
        yield self
        for part in self.parts:
            for option in part:
                yield from option.leaves()


@dataclass(eq=False)
class RecordedCall:
    """The slices select, from the recorder's lists, what has happened during the call."""

    function: functions.Function
    sites: tuple[ast.AST, ...]
    """The calls that have led here, and this one."""
    arguments: dict[str, tuple[Snapshot, ...]] = field(default_factory=dict)
    result: tuple[Snapshot, ...] = ()
    dims: list[Var] = field(default_factory=list)
    ints: list[Var] = field(default_factory=list)
    measured: dict[Var, Size] = field(default_factory=dict)
    """The caller's size for each opaque variable that has taken its place."""
    constructor: RecordedCall | None = None
    """The call that has built the object of a method."""
    calls: slice = field(default_factory=lambda: slice(0))
    equalities: slice = field(default_factory=lambda: slice(0))
    names: slice = field(default_factory=lambda: slice(0))
    is_variant: bool = False
    """Whether the call is from the second run of a script, in which no flag is known."""
    is_blind: bool = False
    """Whether new dim names could have had an effect during the call that the checker misses."""
    stores: bool = False
    """Whether the call has left a tensor in an older object."""


class Recorder:
    def __init__(self, run: Run) -> None:
        self._run = run
        self.calls: list[RecordedCall] = []
        self.definitions: dict[Var, Size] = {}
        """What each variable of a call is in its caller's terms."""
        self.values: dict[Var, int] = {}
        self.equalities: list[tuple[Size, Size]] = []
        """The formulas that operations have required to be equal."""
        self.names: list[tuple[Size, str]] = []
        """Each name by which the program has called a formula."""
        self.scalars: dict[tuple[ast.AST, str], dict[Snapshot, None]] = {}
        """The plain values, `None` above all, that each parameter of a function may be given."""
        self.handed_out: set[classes.Class] = set()
        """The classes of the modules that were given to code which is not followed."""
        self.blind_spots = 0
        self._roots: dict[Hashable, TracedInt] = {}
        self._summary_start = 0
        self._lengths: dict[containers.List, TracedInt] = {}
        self._owners: dict[ast.AST, object] = {}
        self._built: dict[classes.Instance, list[RecordedCall]] = {}

    def trace(self, node: ast.expr, value: object) -> object:
        """The value of an expression. An int that has no formula and is no literal gets one."""
        if self._run.proof:
            return value
        self._owners[node] = value
        if self._shows_names(node):
            self.blind_spots += 1
        self._note_summary(node)
        self._trace_length(node, value)
        if not isinstance(value, int | Poly) or isinstance(value, bool):
            return value
        owner: object
        match node:
            case ast.Name(name):
                owner = self._run.frame.scope.holder(name)
            case ast.Attribute(holder, name) | ast.Subscript(holder, ast.Constant(str(name))):
                owner = self._owners.get(holder)
            case ast.BinOp(left, ast.Pow(), ast.Constant(2)) if isinstance(
                base := self._owners.get(left), TracedInt
            ):
                return base * base
            case ast.BinOp(left, _, right) if any(
                isinstance(self._owners.get(operand), TracedInt) for operand in (left, right)
            ):
                # An operator such as `%` has no formula, but its result is no literal.
                owner, name = node, ""
            case ast.Subscript() | ast.Call():
                owner, name = node, ""
            case _:
                return value
        # A 1 in a local variable or from a call is most often a dim that was made as 1.
        is_setting = bool(name) and not (isinstance(owner, Scope) and owner.parent)
        if type(value) is int and value > 1 - is_setting:
            key = (owner if isinstance(owner, Value | ast.AST) else node), name, value
            value = self._roots.get(key) or self._roots.setdefault(key, _new_int(value, name))
        self.note_name(name, value)
        return value

    def _note_summary(self, node: ast.expr) -> None:
        """`gt.summary` prints the dim names in all the calls that it makes."""
        match node:
            case ast.Attribute(_, "summary") | ast.Name("summary"):
                self._summary_start = len(self.calls)
            case ast.Call(ast.Attribute(_, "summary") | ast.Name("summary")):
                for call in self.calls[self._summary_start :]:
                    call.is_blind = True

    def _trace_length(self, node: ast.expr, value: object) -> None:
        """A list's length is a plain int, so its formula is carried to the tensor that it makes."""
        match node:
            case ast.ListComp(_, [ast.comprehension(_, source, [])]):
                if isinstance(value, containers.List) and (length := self._length_of(source)):
                    self._lengths[value] = length
            case ast.Call(ast.Attribute(_, name), [source, *others], named) if name in _STACKING:
                if isinstance(value, Tensor | Array) and (length := self._length_of(source)):
                    _give_length(value, length, may_move=bool(others or named))

    def _length_of(self, node: ast.expr) -> TracedInt | None:
        match node:
            case ast.Call(ast.Name("range"), [stop]):
                count = self._owners.get(stop)
                return count if isinstance(count, TracedInt) else None
        held = self._owners.get(node)
        if not isinstance(held, containers.List) or isinstance(node, ast.List | ast.BinOp):
            return None
        if not isinstance(count := held.length(self._run), int) or count < 2:
            return None
        if self._lengths.get(held) != count:
            self._lengths[held] = count if isinstance(count, TracedInt) else _new_int(count, "")
        return self._lengths[held]

    def _shows_names(self, node: ast.expr) -> bool:
        """Whether the expression could tell a tensor from a handle on it with other dim names."""
        match node:
            case ast.Call(ast.Name("print" | "str" | "repr" | "id"), shown):
                pass
            case ast.Compare(left, [ast.Is() | ast.IsNot()], [right]):
                return all(isinstance(self._owners.get(x), Tensor) for x in (left, right))
            case ast.FormattedValue(inner) | ast.Attribute(inner, "names"):
                shown = [inner]
            case _:
                return False
        seen = (each for part in shown for each in self._snapshot(self._owners.get(part)))
        return any(leaf.spec and leaf.spec.shape for each in seen for leaf in each.leaves())

    def note_name(self, name: str, value: object) -> None:
        if name and isinstance(value, TracedInt | Poly) and not self._run.proof:
            self.names.append((formula_of(value), name))

    def note_rule(self, application: Application, apply: Callable[[], object]) -> None:
        """Find the sizes that a rule requires to be equal.

        A rule may also compare sizes just to word a message. So a pair is required only if the rule
        fails when it is told that the two differ.
        """
        # The cache takes equal ints for the same, and would mix up their formulas.
        sizes.divide_symbolically.cache_clear()
        if self._run.proof:
            return
        if len(application.tensors + application.unknown_tensors) > 1:
            shapes = [each.spec(self._run).shape for each in application.tensors]
            names = (getattr(item, "name", Loose()) for shape in shapes for item in shape)
            self.blind_spots += bool(application.unknown_tensors) or Loose() in names
        pairs: dict[tuple[Size, Size], None] = {}

        def collect(a: Size, b: Size) -> bool:
            # A size that happens to be 1 is not required to be 1 by an operand that broadcasts.
            if (pair := (formula_of(a), formula_of(b)))[0] != pair[1] and not {1, None} & {*pair}:
                pairs[pair] = None
            return True

        def deny(pair: tuple[Size, Size], a: Size, b: Size) -> bool:
            compared = {formula_of(a), formula_of(b)}
            return len(compared) == 1 or not compared <= {*pair, 1}

        if _succeeds(apply, collect):
            self.equalities += [pair for pair in pairs if not _succeeds(apply, partial(deny, pair))]

    def note_arguments(self, function: functions.Function, bound: functions.Bound) -> None:
        """Note any call, even one that is not followed or that the program may never make."""
        for name, value in bound.items():
            if value is None or isinstance(value, int | float | str | OneOf):
                kinds = (option for option in self._snapshot(value) if option.is_scalar)
                self.scalars.setdefault((function.node, name), {}).update(dict.fromkeys(kinds))

    def record(
        self, function: functions.Function, bound: functions.Bound, follow: Callable[[], object]
    ) -> object:
        """Give the sizes in `bound` new variables, and then `follow` the call."""
        run = self._run
        if run.proof or run.modes.get("conformance") or isinstance(function.node, ast.Lambda):
            return follow()
        sites = (*(frame.call.node for frame in run.frame.stack() if frame.call), run.node)
        call = RecordedCall(function, sites, is_variant=bool(run.modes.get("variant")))
        equalities, names, blind_spots = len(self.equalities), len(self.names), self.blind_spots
        for parameter in functions.parameters_of(function.node.args):
            if (name := parameter.arg) in bound:
                bound[name] = value = self._renew(call, name, bound[name])
                self.note_name(name, value)
                call.arguments[name] = self._snapshot(value)
        first = functions.parameters_of(function.node.args)[:1]
        receiver = bound.get(first[0].arg) if first and function.takes_self else None
        if isinstance(receiver, classes.Instance) and function.owner:
            built, bases = self._built.setdefault(receiver, []), function.owner.mro
            call.constructor = next((x for x in built if x.function.owner in bases), None)
            built += [call] * function.is_constructor
        self.calls.append(call)
        mark, calls = run.heap.mark(), len(self.calls)
        try:
            result = follow()
            call.result = self._snapshot(result)
            call.stores = any(
                leaf.spec
                for owner, key, _ in run.heap.overwritten(mark)
                if isinstance(owner, classes.Instance | containers.List | containers.Dict | Scope)
                for option in self._snapshot(
                    owner.column(run, 1)
                    if isinstance(owner, containers.Dict)
                    else owner.fields.get(key)
                )
                for leaf in option.leaves()
            )
            return self._restore(result, call.measured)
        finally:
            call.calls = slice(calls, len(self.calls))
            call.equalities = slice(equalities, len(self.equalities))
            call.names = slice(names, len(self.names))
            call.is_blind = self.blind_spots > blind_spots

    def _renew(self, call: RecordedCall, name: str, value: object) -> object:
        if isinstance(value, int) and not isinstance(value, bool) and value > 0:
            return self._renewed(value, name, call.ints)
        if type(value) is tuple:
            return tuple(x if isinstance(x, int) else self._renew(call, "", x) for x in value)
        if not isinstance(tensor := paths.narrowed(self._run, value), Tensor):
            return value
        current = tensor.now(self._run)
        shape = (
            replace(item, size=self._renew_dim(call, item.size)) if isinstance(item, Axis) else item
            for item in current.made_spec.shape
        )
        renewed = current.copy(current.made_spec.shaped(shape))
        renewed.memory = tensor.shared_memory()
        return renewed

    def _renewed(self, value: int, name: str, made: list[Var]) -> TracedInt:
        renewed = _new_int(value, name)
        (var,) = renewed.formula.variables
        made.append(var)
        self.values[var] = int(value)
        if isinstance(value, TracedInt):
            self.definitions[var] = value.formula
        return renewed

    def _renew_dim(self, call: RecordedCall, size: Size) -> Size:
        if isinstance(size, int):
            # A dim that was made as 1, as by `unsqueeze`, is 1 whatever the program's sizes are.
            return size if formula_of(size) in (0, 1) else self._renewed(size, "", call.dims)
        low, high = map(integers.as_bound, integers.interval(self._run, size))
        opaque = integers.opaque_variable(self._run, low or 0, high)
        (var,) = sizes.variables(formula_of(variable(opaque)))
        call.dims.append(var)
        call.measured[opaque], self.definitions[var] = size, formula_of(size)
        return variable(opaque)

    def _restore(self, result: object, measured: dict[Var, Size]) -> object:
        """The result with the caller's opaque sizes, so that a loop finds its shapes unchanged."""
        if measured and type(result) is tuple:
            return tuple(self._restore(item, measured) for item in result)
        return result.substitute(self._run, measured) if isinstance(result, Tensor) else result

    def _snapshot(self, value: object, depth: int = 0) -> tuple[Snapshot, ...]:
        options = options_of(paths.narrowed(self._run, value))
        return tuple(self._snap(each, depth) for each in options if each is not MISSING)

    def _snap(self, value: object, depth: int) -> Snapshot:
        run = self._run
        if isinstance(value, Tensor):
            return Snapshot("Tensor", value.spec(run))
        if isinstance(value, Scalar) and value.dtype != "float64":
            return Snapshot("object")  # The run time does not take NumPy's ints for Python's.
        if isinstance(value, Opaque):
            return Snapshot(value.kind.__name__ if value.kind else "unknown")
        if isinstance(value, tuple):
            kind, items, is_exact = "tuple", value, sequences.is_exact(value)
        elif type(value) is containers.List:
            kind, items, is_exact = "list", value.get(run), True
        elif type(value) is containers.Dict:
            kind, items = "dict", value.column(run, 1)
            is_exact = all(isinstance(key, str) for key in value.column(run, 0))
        elif isinstance(value, Value):
            return Snapshot("ndarray" if isinstance(value, Array) else "object")
        else:
            return Snapshot("int" if isinstance(value, Poly) else type_of(value).__name__)
        if depth > _MAX_DEPTH or len(items) > _MAX_ITEMS:
            return Snapshot(kind, None, ((Snapshot("unknown"),),), False)
        parts = (self._snapshot(x.item if isinstance(x, Many) else x, depth + 1) for x in items)
        return Snapshot(kind, None, tuple(parts), is_exact)


def _give_length(made: Tensor | Array, length: TracedInt, may_move: bool) -> None:
    """Find the dim that counts a list's items. It is the first, unless options `may_move` it."""
    shape = list(made.made_spec.shape if isinstance(made, Tensor) else made.shape)
    places = [
        (place, item)
        for place, item in enumerate(shape if may_move else shape[:1])
        if isinstance(item, Axis) and type(item.size) is int and item.size == length
    ]
    if len(places) == 1:
        shape[places[0][0]] = replace(places[0][1], size=length)
        if isinstance(made, Tensor):
            made.made_spec = made.made_spec.shaped(shape)
        else:
            made.shape = tuple(shape)


def _succeeds(apply: Callable[[], object], veto: Callable[[Size, Size], bool]) -> bool:
    token = sizes.MAY_AGREE.set(veto)
    try:
        apply()
    except TensorError:
        return False
    finally:
        sizes.MAY_AGREE.reset(token)
    return True


def _new_int(value: int, name: str) -> TracedInt:
    return TracedInt(value, variable(Var(name, str(next_serial()))))


def formula_of(size: Size) -> Size:
    """A size in the recorder's variables. A formula that is a number was a literal."""
    if not isinstance(size, Poly):
        return size.formula if isinstance(size, TracedInt) else size
    total: Size = 0
    for monomial, coefficient in size.terms:
        total = sizes.add(total, sizes.product([formula_of(coefficient), *map(_of_atom, monomial)]))
    return total


def _of_atom(atom: Atom) -> Size:
    if isinstance(atom, Var):
        return variable(Var(atom.name, MEASURED + atom.scope))
    if isinstance(atom, Quotient):
        return sizes.floor_divide(formula_of(atom.numerator), formula_of(atom.denominator))
    pick = sizes.minimum if atom.function == "min" else sizes.maximum
    return pick(*map(formula_of, atom.operands))


def record_calls(
    project: Project, sources: Sequence[Source], lists_types: bool = False
) -> tuple[Recorder | None, Report]:
    """Run some files with a recorder. There is none if there are no files."""
    runs: list[Run] = []

    def prepare(run: Run, _: Scope) -> None:
        run.recorder = run.recorder or Recorder(run)
        runs.append(run)

    try:
        report = analyse(project, sources, lists_types=lists_types, prepare=prepare)
    finally:
        sizes.divide_symbolically.cache_clear()
    return runs[0].recorder if runs else None, report
