"""`vmap`, which runs its function on the types of one example, and what is refused within it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from gradten._checker import calls, escaping, sequences
from gradten._checker.contracts import refusals
from gradten._checker.libraries.table import model
from gradten._checker.libraries.tensors import gradients, nests
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Run
from gradten._checker.values import Items, Keywords, Opaque, Value, silenced
from gradten._rules import transforms as rules
from gradten._rules.common.values import UNKNOWN
from gradten._spec.spec import ANY_AXIS, Axis, Spec
from gradten.errors import TensorError

_Result = TypeVar("_Result")

EXAMPLES = "examples"
"""The mode that holds the tensors which the open calls of `vmap` have given their functions."""

_RANDOMNESS = "randomness"

_READING = ("item", "tolist", "numpy", "bool")
_SIZING = ("nonzero", "unique", "masked_select")
_DRAWING = (
    *("rand", "randn", "randint", "rand_like", "randn_like", "randint_like", "randperm"),
    *("bernoulli", "normal", "multinomial", "gumbel_softmax"),
)


class Refused(Exception):
    """A transform's refusal has been reported, so nothing is known of its result."""


def attempt(run: Run, name: str, rule: Callable[..., _Result], *arguments: object) -> _Result:
    """What a rule of the transform `name` gives."""

    def check(given: tuple[object, ...]) -> _Result:
        try:
            return rule(*given)
        except TensorError as error:
            raise error.during(name) from None

    if (accepted := refusals.attempt(run, check, arguments)) is None:
        raise Refused
    return accepted.result


def guarded(run: Run, name: str, body: Callable[[], object]) -> object:
    """The result of `body`, whose errors are reported as those of the transform `name`."""
    try:
        return body()
    except TensorError as error:
        refusals.report(run, error.during(name))
    except Refused:
        pass
    return silenced()


class Transformed(Value):
    """The function that a transform gives. `follow(run, arguments, keywords)` is a call of it."""

    type_names = ("types.FunctionType", "collections.abc.Callable")

    def __init__(
        self, name: str, function: object, follow: Callable[[Run, Items, Keywords], object]
    ) -> None:
        self._name, self._function, self._follow = name, function, follow

    def call(self, run: Run, arguments: Items, keywords: Keywords) -> object:
        if not sequences.is_exact(arguments):
            why = f"the number of arguments to the result of {self._name} is not known"
            return calls.call_unknown(run, (self._function, *arguments), keywords, why)
        return guarded(run, self._name, lambda: self._follow(run, arguments, keywords))

    def attribute(self, run: Run, name: str) -> object:
        return Opaque()

    def forget(self, run: Run) -> Items:
        return (self._function,)


def derived(run: Run, source: Tensor, spec: Spec) -> Tensor:
    """A tensor of this type, whose gradient flows to `source`."""
    own, made = source.now(run), Tensor(spec)
    made.why, made.is_waived, made.site = own.why, own.is_waived, run.site
    made.recorded, made.possible_parents, made.has_unknown_parents = own.recorded, (own,), False
    return made


def _as_dim(dim: object) -> object:
    return dim if dim is None or type(dim) in (int, str) else UNKNOWN


class _Call:
    """One call of a mapped function."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.axes: list[tuple[str, Axis]] = []
        self.examples: list[Tensor] = []

    def example(self, label: str, leaf: object, dim: object) -> object:
        run = self.run
        if dim is None:
            return leaf
        if not isinstance(leaf, Tensor):
            if nests.is_unknown(leaf):
                self.axes.append((label, ANY_AXIS))
                escaping.escape(run, leaf)
            elif _as_dim(dim) is not UNKNOWN:
                raise rules.no_tensor(label, nests.kind_of(run, leaf), rules.NOT_MAPPED)
            return nests.another_unknown(leaf)
        spec, axis = attempt(run, "vmap", rules.example, label, leaf.spec(run), _as_dim(dim))
        self.axes.append((label, axis))
        made = derived(run, leaf, spec)
        made.memory, made.meaning = leaf.shared_memory(), leaf.now(run).meaning
        if _as_dim(dim) is not UNKNOWN:
            self.examples.append(made)
        return made

    def common_axis(self) -> Axis:
        # As specs, the axes get the checker's allowances for sizes that are not known exactly.
        def common(*specs: tuple[str, Spec]) -> Axis:
            axes = {label: item for label, x in specs for item in x.shape if isinstance(item, Axis)}
            return rules.common_axis(axes)

        specs = [(label, Spec(shape=(axis,))) for label, axis in self.axes]
        return attempt(self.run, "vmap", common, *specs)

    def stacked(self, axis: Axis, label: str, leaf: object, dim: object) -> object:
        run = self.run
        if dim is None or leaf is None:
            return leaf
        if not isinstance(leaf, Tensor):
            if not nests.is_unknown(leaf) and _as_dim(dim) is not UNKNOWN:
                raise rules.no_tensor(label, nests.kind_of(run, leaf), rules.NOT_STACKED)
            return nests.another_unknown(leaf)
        spec = attempt(run, "vmap", rules.stacked, label, leaf.spec(run), axis, _as_dim(dim))
        made = derived(run, leaf, spec)
        made.meaning = leaf.now(run).meaning
        if made.recorded and gradients.is_recording(run) is not True:
            made.recorded = None
        return made


@model("gradten.vmap", "gradten.func.vmap")
def _vmap(
    run: Run,
    func: object,
    in_dims: object = 0,
    out_dims: object = 0,
    randomness: object = "error",
    *,
    chunk_size: object = None,
) -> object:
    def follow(run: Run, arguments: Items, keywords: Keywords) -> object:
        call = _Call(run)
        given = nests.Mapper(run, call.example, "in_dims")("args", arguments, in_dims)
        axis, outer = call.common_axis(), run.modes.get(EXAMPLES, ())
        assert isinstance(given, tuple)
        assert isinstance(outer, tuple)
        with run.in_mode(EXAMPLES, (*outer, *call.examples)), run.in_mode(_RANDOMNESS, randomness):
            result = calls.call(run, func, given, keywords)
        dims = out_dims
        if isinstance(dims, tuple) and len(dims) == 1 and isinstance(result, Tensor):
            (dims,) = dims
        stack = nests.Mapper(run, lambda *leaf: call.stacked(axis, *leaf), "out_dims")
        return stack("result", result, dims)

    def make() -> object:
        if isinstance(randomness, str):
            rules.check_randomness(randomness)
        return Transformed("vmap", func, follow)

    return guarded(run, "vmap", make)


def _is_batched(x: Tensor, examples: Items) -> bool:
    """Whether `x` is sure to have been computed from one of the `examples`."""
    pending, seen = [x], set()
    oldest = min((each.born for each in examples if isinstance(each, Tensor)), default=x.born + 1)
    while pending:
        node = pending.pop()
        if node in examples:
            return True
        # A remembered call's result copies an earlier result, whose operands were other tensors.
        is_copy = len(node.operands) == 1 and node.operands[0].site == node.site
        if node.born < oldest or id(node) in seen or node.is_joined or is_copy:
            continue
        seen.add(id(node))
        takes_only_type = node.operation == "to" or node.operation.endswith("_as")
        if not node.operation.startswith("new_"):
            pending += node.operands[: 1 if takes_only_type else None]
    return False


def check_call(run: Run, name: str, operand: Tensor | None) -> None:
    """Refuse the operation `name`, on this first operand, if `vmap` cannot pass through it."""
    examples = run.modes.get(EXAMPLES)
    if not isinstance(examples, tuple):
        return
    if name in _DRAWING and run.modes.get(_RANDOMNESS) == "error":
        operands = [("input", operand.describe(run))] if operand and name != "normal" else []
        refusals.report(run, rules.undecided_randomness().during(name, operands))
    elif name in _READING + _SIZING and operand:
        run.doubts += 1
        if _is_batched(operand.now(run), examples):
            error = rules.unreadable(name in _SIZING)
            refusals.report(
                run,
                error.during(
                    "item" if name == "bool" else name, [("tensor", operand.describe(run))]
                ),
            )
