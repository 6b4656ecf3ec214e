"""Running a rule on the checker's values, and making values of its result."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from gradten._checker import budgets, containers, expressions, integers, paths, sequences
from gradten._checker.contracts import divisions, refusals
from gradten._checker.libraries.arrays import Array
from gradten._checker.libraries.tensors import (
    coincidences,
    densities,
    gradients,
    habits,
    index_ranges,
    mapping,
    meanings,
    origins,
    strictness,
)
from gradten._checker.libraries.tensors.api import Wanted
from gradten._checker.libraries.tensors.kinds import DeviceValue, Kind
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Guard, Run
from gradten._checker.values import (
    MORE_KEYWORDS,
    Items,
    Many,
    OneOf,
    Opaque,
    Slice,
    Value,
    silenced,
)
from gradten._rules.common import values as plain
from gradten._rules.common.table import Rule
from gradten._rules.layers.parts import ANY_STATE, STATE
from gradten._spec import dtypes
from gradten._spec.kinds import CPU, Dense
from gradten._spec.sizes import MAY_EQUAL, Poly
from gradten._spec.spec import UNCHECKED, Axis, Spec
from gradten.errors import TensorError

if TYPE_CHECKING:
    from gradten._checker.classes import Instance

VIEWS = frozenset(
    [
        "T",
        "mT",
        "mH",
        "H",
        "adjoint",
        "real",
        "imag",
        "conj",
        "view_as_real",
        "view_as_complex",
        "t",
        "indexing",
        "iter",
        "chunk",
        "split",
        "tensor_split",
        "hsplit",
        "vsplit",
        "dsplit",
        "unbind",
        "view",
        "view_as",
        "reshape",
        "reshape_as",
        "flatten",
        "ravel",
        "atleast_1d",
        "atleast_2d",
        "unflatten",
        "squeeze",
        "unsqueeze",
        "transpose",
        "swapaxes",
        "permute",
        "movedim",
        "narrow",
        "select",
        "expand",
        "expand_as",
        "broadcast_to",
        "diagonal",
        "linalg.diagonal",
        "rearrange",
        "contiguous",
        "named",
        "rename",
        "unnamed",
        "align_as",
        "checked",
        "unchecked",
        "unchecked_dim",
        "to",
        "type",
        "type_as",
        "short",
        "byte",
        "cpu",
        "cuda",
        "float",
        "double",
        "half",
        "bfloat16",
        "long",
        "int",
        "as_tensor",
        "nn.Identity",
        "nn.Flatten",
        "nn.Unflatten",
    ]
)
"""The operations whose result may share the elements of their first operand."""

_SURE_VIEWS = ("T", "mT", "t", "transpose", "permute", "view", "narrow", "select", "diagonal")
_KEEPING_ROLES = ("to", "cpu", "cuda", "float", "double", "half", "bfloat16", "named", "rename")
_ASKING = ("unchecked", "unchecked_dim", "checked")
_MAX_SPELLED_OUT = 32


class Literally(Value):
    """An argument that goes to the rule as it is."""

    def __init__(self, value: object) -> None:
        self.value = value


def spec_of_array(array: Array) -> Spec:
    dtype = dtypes.BY_NAME.get(array.dtype or "")
    return Spec(False, Dense, CPU(), dtypes.only(dtype) if dtype else dtypes.ALL, array.shape)


class Application:
    """One call of a rule. `values` are the arguments by the rule's parameters."""

    def __init__(
        self,
        run: Run,
        rule: Rule[object],
        values: Mapping[str, object],
        wanted: Mapping[str, Wanted] | None = None,
        layer: Instance | None = None,
        state: Tensor | None = None,
    ) -> None:
        self.run, self.rule, self.values, self.layer = run, rule, values, layer
        self.name = rule.name
        self.state = state
        """One parameter of the layer, whose kinds all of its parameters have."""
        self.tensors: list[Tensor] = []
        self.unknowns: list[Opaque] = []
        self.unknown_tensors: list[Opaque] = []
        """The unknown values that stand where a tensor may."""
        self.is_asked = rule.name in _ASKING
        self._wanted = wanted or {}
        self._is_misused = False

    @property
    def first(self) -> Tensor | None:
        """The first operand, if it is a tensor."""
        value = self.values.get(self.rule.parameters[0])
        return value if isinstance(value, Tensor) else None

    def result(self) -> refusals.Accepted[object] | None:
        """What the rule gives, or `None` once its refusal has been reported."""
        run, parameters = self.run, self.rule.parameters
        converted = {
            name: self._argument(name, value)
            for name, value in self.values.items()
            if name in parameters
        }
        if self._is_misused or any(each.is_refused for each in self.unknowns):
            return None
        kinds = self.state.spec(run).shaped(()) if self.state else ANY_STATE
        key = self.rule, kinds, _typed(converted)
        known = run.state(_results)
        run.steps += budgets.CALL_STEPS
        if run.recorder:
            run.recorder.note_rule(self, lambda: self._check(converted, kinds))
            known = {}  # An earlier result has equal sizes, but those have other formulas.
        if (accepted := known.get(key)) is None:
            run.steps += 2 * budgets.CALL_STEPS
            doubts = run.doubts
            accepted = refusals.attempt(
                run, lambda named: self._check(named, kinds), converted, self.explain
            )
            if accepted and run.doubts == doubts:
                known[key] = accepted
        if accepted and mapping.EXAMPLES in run.modes:
            mapping.check_call(run, self.name, self.first)
        return accepted

    def _check(self, named: dict[str, object], kinds: Spec) -> object:
        specs = [each for each in sequences.leaves((*named.values(),)) if isinstance(each, Spec)]
        state = STATE.set(replace(kinds, gradient=True))
        judge = MAY_EQUAL.set(coincidences.Judge(self.run, specs))
        try:
            return self.rule(**named)
        finally:
            STATE.reset(state)
            MAY_EQUAL.reset(judge)

    def shown_operands(self) -> list[tuple[str, str]]:
        """The tensors among the arguments, as the rule's own refusals list them."""
        specs = {key: x.spec(self.run) for key, x in self.values.items() if isinstance(x, Tensor)}
        return list(self.rule.operands(**refusals.without_unnamed(specs)))

    def explain(self, error: TensorError) -> tuple[str, ...]:
        built = (origins.of_layer(self.layer, error),) if self.layer and self.tensors else ()
        return (
            *built,
            *densities.notes(self, error),
            *origins.of_sizes(self.run, error, self.tensors),
        )

    def _argument(self, name: str, value: object) -> object:
        wanted = self._wanted.get(name, "")
        is_unknown = isinstance(value, Opaque) and value.kind is None
        if (wanted == "optional tensor" and value is not None) or (
            wanted == "operand" and is_unknown
        ):
            wanted = "tensor"
        if wanted == "tensor" and not isinstance(value, Tensor):
            return self._in_place_of_tensor(name, value)
        is_one_unknown = (
            isinstance(value, tuple) and len(value) == 1 and isinstance(value[0], Opaque)
        )
        if isinstance(value, Opaque) or is_one_unknown:
            # One unknown value may be a whole shape.
            wanted = "" if wanted == "sizes" else wanted
        return self.convert(value, wanted)

    def _in_place_of_tensor(self, name: str, value: object) -> object:
        run = self.run
        if isinstance(value, Opaque) and value.kind is None:
            self.unknowns.append(value)
            self.unknown_tensors.append(value)
            return UNCHECKED
        if (
            isinstance(value, Value)
            and not isinstance(value, Opaque | Array)
            and not value.lacks(run)
        ):
            return UNCHECKED
        shown = expressions.describe(run, value)
        remedy = "; convert it with gt.from_numpy" if isinstance(value, Array) else ""
        message = f'{self.name}: {name} must be a tensor, got "{shown}"{remedy}'
        unless = (
            Guard.HUSHED if value is not None else Guard.CERTAIN if run.proof else Guard.UNDECIDED
        )
        run.refuse("arg-type", message, raises=("TypeError", "ArgumentError"), unless=unless)
        self._is_misused = True
        return UNCHECKED

    def convert(self, value: object, wanted: Wanted = "") -> object:
        """A value in the form that rules take."""
        run = self.run
        if isinstance(value, Tensor):
            if wanted in ("int", "sizes") and value.spec(run).rank == 0:
                return value.as_size(run) or plain.Unknown(int)
            self.tensors.append(value)
            return plain.Unknown(float) if wanted == "float" else value.spec(run)
        if isinstance(value, Opaque):
            if value.kind is int or (value.kind is None and wanted in ("int", "sizes")):
                return integers.as_size(run, value)
            self.unknowns.append(value)
            return plain.Unknown(value.kind)
        if isinstance(value, tuple):
            return self._convert_items(value, wanted)
        if isinstance(value, dict):
            pairs = [(key, self.convert(item, wanted)) for key, item in value.items()]
            return tuple(
                (plain.UNKNOWN, plain.Repeated(plain.UNKNOWN)) if p[0] == MORE_KEYWORDS else p
                for p in pairs
            )
        return self._convert_object(value, wanted) if isinstance(value, Value) else value

    def _convert_items(self, items: Items, wanted: Wanted) -> tuple[object, ...]:
        return tuple(
            plain.Repeated(self.convert(sequences.item_of(self.run, item), wanted), item.group)
            if isinstance(item, Many)
            else self.convert(item, wanted)
            for item in sequences.spelled_out(self.run, items, _MAX_SPELLED_OUT)
        )

    def _convert_object(self, value: Value, wanted: Wanted) -> object:
        run = self.run
        if isinstance(value, Literally):
            self.is_asked |= isinstance(value.value, plain.UncheckedDim)
            return value.value
        if isinstance(value, Kind):
            unchecked = plain.Unknown(str) if isinstance(value, DeviceValue) else plain.UNKNOWN
            return unchecked if value.known is None else value.known
        if isinstance(value, Slice):
            return plain.Slice(*(self.convert(part, "int") for part in value.parts))
        if isinstance(value, Array):
            return spec_of_array(value)
        if isinstance(value, OneOf):
            rest = paths.present(run, value)
            return self.convert(rest, wanted) if isinstance(rest, Tensor) else plain.UNKNOWN
        if type(value) is containers.Dict:
            entries = value.entries(run)
            pairs = (plain.UNKNOWN, plain.Repeated(plain.UNKNOWN))
            return plain.Entries(
                tuple(
                    (e[0], self.convert(e[1], wanted)) if isinstance(e, tuple) else pairs
                    for e in entries
                )
            )
        if (items := value.items(run) if value.is_sequence else None) is not None:
            return self._convert_items(items, wanted)
        return plain.UNKNOWN

    def values_of(self, result: object) -> object:
        """The rule's result as a value."""
        specs: list[Spec] = []
        made = self._wrap(result, specs)
        if self.run.strict and self.is_asked:
            strictness.retract(self.run, self.tensors)
        elif self.run.strict:
            strictness.check_call(self, made)
        if self.run.proof and self.name in divisions.SPLITTING:
            divisions.note_split(self.run, [each.spec(self.run) for each in self.tensors], specs)
        return made

    def _wrap(self, result: object, specs: list[Spec]) -> object:
        if isinstance(result, Spec):
            specs.append(spec := coincidences.with_measured_sizes(self, self._simplified(result)))
            return self.make_tensor(spec)
        if isinstance(result, tuple):
            return tuple(self._wrap(item, specs) for item in result)
        if isinstance(result, plain.Repeated):
            return sequences.unknown_items(self.run, self._wrap(result.item, specs))
        if isinstance(result, plain.Entries):
            pairs = containers.Dict(self.run, {})
            for key, item in result.pairs:
                is_key = isinstance(key, str | int)
                pairs.put(self.run, key if is_key else Opaque(), self._wrap(item, specs))
            return pairs
        return None if result is None else Opaque(why=None)

    def _simplified(self, spec: Spec) -> Spec:
        if not any(isinstance(getattr(item, "size", None), Poly) for item in spec.shape):
            return spec
        return spec.shaped(
            Axis(item.name, integers.simplify(self.run, item.size))
            if isinstance(item, Axis)
            else item
            for item in spec.shape
        )

    def make_tensor(self, spec: Spec) -> Tensor:
        run, made = self.run, Tensor(spec)
        budgets.note_tensor(run)
        made.operation, made.site, made.layer = self.name, run.site, self.layer
        made.operands = tuple([each.now(run) for each in self.tensors])
        made.is_waived = self.name.startswith("unchecked") or any(
            x.is_waived for x in made.operands
        )
        is_view = self.name in VIEWS and self.first is not None
        if is_view:
            made.memory = self.tensors[0].shared_memory()
            made.is_sure_view = self.name in _SURE_VIEWS or _is_basic_key(
                self.values.get("key", "")
            )
        gradients.link(self, made, is_view)
        densities.inherit(self, made)
        if is_view and self.name in _KEEPING_ROLES and (role := made.operands[0].role):
            made.role, made.leaf = role, made if role == "parameter" else None
        if not spec.dtype & dtypes.INEXACT:
            made.span = index_ranges.span_of(self, made)
            is_count = self.name in ("sum", "count_nonzero") and spec.shape == ()
            if is_count and self.first and self.first.spec(run).dtype == dtypes.BOOLS:
                made.number = coincidences.count_of(run, self.first)
        else:
            made.meaning = meanings.meaning_of(self, made, is_view)
        return made

    def apply(self) -> object:
        """The result as a value. After a refusal nothing is known of it."""
        accepted = self.result()
        if accepted is None or not index_ranges.check(self):
            return silenced()
        meanings.check(self)
        habits.check(self)
        densities.check_arithmetic(self)
        return self.values_of(accepted.result)


def _is_basic_key(key: object) -> bool:
    """Whether indexing by this key gives a view."""
    parts = key if isinstance(key, tuple) else (key,)
    return all(part is ... or isinstance(part, int | Poly | Slice | None) for part in parts)


def _results(run: Run) -> dict[Hashable, refusals.Accepted[object]]:
    return {}


def _typed(value: object) -> Hashable:
    """A key that tells 1, 1.0 and `True` apart."""
    if isinstance(value, dict):
        return tuple([(name, _typed(item)) for name, item in value.items()])
    if isinstance(value, tuple):
        return tuple(map(_typed, value))
    return (type(value), value) if isinstance(value, int | float) else value


def apply(run: Run, rule: Rule[object], *operands: object) -> object:
    """Run a rule whose first parameters take these operands."""
    return Application(run, rule, dict(zip(rule.parameters, operands, strict=False))).apply()
