"""`grad`, `vjp` and `jvp`, on the ordinary graph.

Each argument gets a node of its own, at which the backward pass stops. So nested transforms cannot
mistake each other's arguments. The pass is itself recorded only if something outside the transform
could ask for a derivative of its result.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, overload

from gradten._core.aliases import DETACH
from gradten._core.autograd import Edge, Node, Recording, ancestors, recording
from gradten._core.boundary import during, public
from gradten._core.dispatch import apply
from gradten._core.interception import intercept
from gradten._core.storage import is_tensor
from gradten._core.type_aliases import Tensor
from gradten._ops.convert.to_python import numpy_guards
from gradten._ops.pointwise.lowering import pass_through
from gradten._ops.training.gradients import gradients_of, zero_gradient
from gradten._ops.training.state import moment
from gradten._rules import transforms as rules
from gradten._transforms.linearity import LinearityGuard
from gradten._transforms.nests import aligned, leaves_of, map_tensors, with_leaves
from gradten._transforms.vmap import require_function, transformed
from gradten.errors import ArgumentError, GradientError, TransformError

ArgNums: TypeAlias = int | tuple[int, ...]


def tensors_of(nest: object, label: str, remedy: str | None = None) -> dict[str, Tensor]:
    """The leaves of a nest, which must all be tensors."""
    leaves = leaves_of(nest, label)
    for name, x in leaves.items():
        if not is_tensor(x):
            raise rules.no_tensor(name, type(x).__name__, remedy)
    if not leaves:
        raise ArgumentError(f"{label} holds no tensor")
    return leaves


def _variable(x: Tensor, linked: bool) -> Tensor:
    """The values of `x` at a new node, which is `linked` to the node of `x`, if that has one."""
    parent = x._value.node if linked else None
    variable: Tensor = apply(DETACH, (x,))
    variable._meta = x._meta.with_gradient
    variable._value.node = Node("grad", [Edge(parent, pass_through, ())] if parent else [], [])
    return variable


def _constant(x: Tensor) -> Tensor:
    return apply(DETACH, (x,)) if x._meta.requires_grad else x


class Recorded:
    """One call of a function, with the graph from the arguments at `argnums` to its result.

    `name` is the transform's, for errors. With `real`, complex tensors are refused.
    """

    def __init__(
        self,
        name: str,
        func: Callable[..., object],
        args: Sequence[object],
        argnums: ArgNums,
        has_aux: bool,
        label: str = "args",
        real: bool = False,
    ) -> None:
        self._name, self._start = name, moment()
        self._may_record = recording.get()
        given = list(args)
        self.inputs: dict[str, Tensor] = {}
        with during(name):
            require_function(func)
            positions = rules.positions_of(argnums, len(args))
            for position in positions:
                leaves = tensors_of(
                    args[position], f"{label}[{position}]", rules.NOT_DIFFERENTIATED
                )
                for key, x in leaves.items():
                    rules.differentiable(key, x._meta.spec, real)
                    self.inputs[key] = _variable(x, self._may_record)
                given[position] = with_leaves(args[position], map(self.inputs.get, leaves))
        chosen = tuple([given[position] for position in positions])
        self.arguments = chosen if isinstance(argnums, tuple) else chosen[0]
        # The function may write to its arguments, or detach them, so the targets are set apart.
        self._targets = {key: _at_same_node(x) for key, x in self.inputs.items()}
        token = numpy_guards.set((*numpy_guards.get(), self._refuse_leaving))
        try:
            with Recording(True):
                self.result: Any = func(*given)
        finally:
            numpy_guards.reset(token)
        self.aux: object = None
        with during(name):
            self._refuse_writes()
            if has_aux:
                if not isinstance(self.result, tuple | list) or len(self.result) != 2:
                    raise rules.no_pair(_kind_of(self.result))
                self.result, self.aux = self.result

    def _depends_on_inputs(self, y: Tensor) -> bool:
        targets, node = {x._value.node for x in self._targets.values()}, y._value.node
        return node is not None and not targets.isdisjoint(ancestors(node, self._start))

    def _refuse_leaving(self, x: Tensor) -> None:
        """What is computed from the values of `x` alone would get a derivative of 0."""
        if recording.get() and self._depends_on_inputs(x):
            raise TransformError(
                f"{self._name} cannot pass through this, since an array has no derivative",
                remedy="compute with tensors, and join them by gt.stack; "
                "or call detach() first, if no derivative is meant",
            ).during("numpy", x._as_operand())

    def _refuse_writes(self) -> None:
        for key, x in self.inputs.items():
            if x._value.version:
                raise GradientError(
                    f"the function writes to {key}, which it is differentiated for",
                    remedy="write to a .clone()",
                )

    def outputs(self, real: bool = False) -> dict[str, Tensor]:
        """The tensors of the result, which must all be able to have derivatives."""
        with during(self._name):
            leaves = tensors_of(self.result, "result", rules.NOT_AUXILIARY)
            for key, x in leaves.items():
                rules.check_output(key, x._meta.spec, real)
        return leaves

    def require_dependence(self) -> None:
        """Refuse a result that does not depend on the inputs."""
        for key, y in self.outputs().items():
            if not self._depends_on_inputs(y):
                raise GradientError(
                    f"{key} does not depend on the inputs", remedy="pass strict=False to get zeros"
                )

    def reaches_outside(self, tensors: Sequence[Tensor]) -> bool:
        """Whether a pass outside this transform could find a gradient through the `tensors`."""
        roots = [x._value.node for x in tensors if x._value.node]
        joint = Node("grad", [Edge(root, pass_through, ()) for root in roots], [])
        return any(
            node.keeps_grad or any(edge.parent.order < self._start for edge in node.edges or ())
            for node in ancestors(joint, self._start)
        )

    def released(self, nest: Any) -> Any:
        """Results for the caller, which stay in the graph only if that leads outside."""
        tensors = [x for x in leaves_of(nest).values() if is_tensor(x)]
        if self._may_record and self.reaches_outside(tensors):
            return nest
        return map_tensors(_constant, nest)

    def gradients(
        self, seeds: Sequence[tuple[Tensor, Tensor | None]], create: bool, retain: bool = True
    ) -> list[Tensor]:
        """The gradient of each input, from a pass that starts at each output with its seed."""
        with during(self._name):
            return _pull_back(seeds, self._targets, create, retain)


def _at_same_node(x: Tensor) -> Tensor:
    twin: Tensor = apply(DETACH, (x,))
    twin._meta, twin._value.node = x._meta, x._value.node
    return twin


def _kind_of(value: object) -> str:
    kind = type(value).__name__
    return f"a {kind} of {len(value)}" if isinstance(value, tuple | list) else kind


def _pull_back(
    seeds: Sequence[tuple[Tensor, Tensor | None]],
    inputs: Mapping[str, Tensor],
    create: bool,
    retain: bool,
) -> list[Tensor]:
    """Dense gradients for dense inputs, with zeros for those that no output depends on."""
    starts = [(y, seed) for y, seed in seeds if y._value.node is not None]
    found: Sequence[Tensor | None] = [None] * len(inputs)
    if starts:
        with Recording(create):
            found = gradients_of(starts, inputs.values(), retain or create, create)
    return [
        zero_gradient(x, create) if g is None else g if x._meta.sparse else g.to_dense()
        for x, g in zip(inputs.values(), found, strict=True)
    ]


def _gradient_and_value(
    name: str, func: Callable[..., object], argnums: ArgNums, has_aux: bool
) -> Callable[..., tuple[Any, Any, Any]]:
    with during(name):
        require_function(func)

    def call(*args: object, **kwargs: object) -> tuple[Any, Any, Any]:
        run = Recorded(name, lambda *given: func(*given, **kwargs), args, argnums, has_aux)
        with during(name):
            if not is_tensor(loss := run.result):
                raise rules.no_tensor("the result", _kind_of(loss), rules.NOT_AUXILIARY)
            rules.check_loss(loss._meta.spec)
        create = recording.get() and run.reaches_outside([loss])
        aux = run.released(run.aux)
        # An `aux` that stays in the graph may share nodes with the loss.
        retain = any(is_tensor(x) and x._value.node for x in leaves_of(aux).values())
        gradients = with_leaves(run.arguments, run.gradients([(loss, None)], create, retain))
        return gradients, loss if create else _constant(loss), aux

    return call


@public
def grad(
    func: Callable[..., object], argnums: ArgNums = 0, has_aux: bool = False
) -> Callable[..., Any]:
    """A function that gives the gradient of the scalar `func`, for the arguments at `argnums`.

    Each gradient is arranged like its argument. With `has_aux`, `func` returns `(scalar, aux)`, and
    the new function `(gradient, aux)`.

    >>> cube = lambda x: x**3
    >>> gt.func.grad(gt.func.grad(cube))(gt.tensor(2.0)).item()
    12.0
    """
    run = _gradient_and_value("grad", func, argnums, has_aux)

    def gradient(*args: object, **kwargs: object) -> Any:
        gradients, _, aux = run(*args, **kwargs)
        return (gradients, aux) if has_aux else gradients

    return transformed(func, gradient)


@public
def grad_and_value(
    func: Callable[..., object], argnums: ArgNums = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """`grad`, as a function that returns the gradient and then what `func` returns.

    >>> slope, value = gt.func.grad_and_value(lambda x: x * x)(gt.tensor(3.0))
    >>> slope.item(), value.item()
    (6.0, 9.0)
    """
    run = _gradient_and_value("grad_and_value", func, argnums, has_aux)

    def gradient_and_value(*args: object, **kwargs: object) -> tuple[Any, Any]:
        gradients, value, aux = run(*args, **kwargs)
        return gradients, (value, aux) if has_aux else value

    return transformed(func, gradient_and_value)


def directions_for(
    owners: Mapping[str, Tensor], nest: object, label: str, given: object, name: str
) -> list[Tensor]:
    """The tensors of `given`, which must be arranged and typed like the `owners` in `nest`."""
    directions = aligned(given, name, nest, label, exact=True)
    for (owner, x), direction in zip(owners.items(), directions, strict=True):
        key = name + owner.removeprefix(label)
        if not is_tensor(direction):
            raise rules.no_tensor(key, type(direction).__name__)
        rules.check_direction(key, direction._meta.spec, owner, x._meta.spec)
    return directions


def _has_node(tensors: Sequence[Tensor]) -> bool:
    return any(x._value.node is not None for x in tensors)


@overload
def vjp(
    func: Callable[..., object], *primals: Any, has_aux: Literal[False] = ...
) -> tuple[Any, Callable[..., tuple[Any, ...]]]: ...
@overload
def vjp(
    func: Callable[..., object], *primals: Any, has_aux: Literal[True]
) -> tuple[Any, Callable[..., tuple[Any, ...]], Any]: ...
@overload
def vjp(func: Callable[..., object], *primals: Any, has_aux: bool) -> tuple[Any, ...]: ...
@public
def vjp(func: Callable[..., object], *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`func(*primals)`, and a function from that result's gradient to a tuple of the primals'.

    The function can be called many times. With `has_aux`, `func` returns `(result, aux)`, and `aux`
    comes third.

    >>> y, pull_back = gt.func.vjp(gt.relu, gt.tensor([-1.0, 2.0]))
    >>> pull_back(gt.tensor([5.0, 5.0]))[0].tolist()
    [0.0, 5.0]
    """
    if not primals:
        raise ArgumentError("there are no primals").during("vjp")
    run = Recorded("vjp", func, primals, tuple(range(len(primals))), has_aux, "primals")
    outputs = {key: _at_same_node(y) for key, y in run.outputs().items()}
    result, is_linked = run.released(run.result), run.reaches_outside([*outputs.values()])

    @public
    def pull_back(
        cotangents: object, retain_graph: bool = True, create_graph: bool | None = None
    ) -> Any:
        with during("vjp"):
            seeds = directions_for(outputs, run.result, "result", cotangents, "cotangents")
        if create_graph is None:
            create_graph = recording.get() and (is_linked or _has_node(seeds))
        starts = list(zip(outputs.values(), seeds, strict=True))
        return with_leaves(run.arguments, run.gradients(starts, create_graph, retain_graph))

    return (result, pull_back, run.released(run.aux)) if has_aux else (result, pull_back)


def push_forward(run: Recorded, tangents: Sequence[Tensor], name: str) -> list[Tensor]:
    """The tangent of each tensor of the result, given one for each input.

    The inputs' gradients are linear in the outputs' own. So the gradient of that linear map is its
    transpose, which is the Jacobian, and no operation needs a rule for the forward mode.
    """
    outputs = tensors_of(run.result, "result", rules.NOT_AUXILIARY)
    linked = {key: y for key, y in outputs.items() if y._value.node is not None}
    create = recording.get() and (_has_node(tangents) or run.reaches_outside([*linked.values()]))
    probes = {key: _variable(zero_gradient(y, False), False) for key, y in linked.items()}
    with intercept(LinearityGuard(probes.values())):
        gradients = run.gradients([(linked[key], probe) for key, probe in probes.items()], True)
    with during(name):
        found = _pull_back(list(zip(gradients, tangents, strict=True)), probes, create, True)
    by_key = dict(zip(probes, found, strict=True))
    return [by_key[key] if key in by_key else zero_gradient(y, False) for key, y in outputs.items()]


@overload
def jvp(
    func: Callable[..., object],
    primals: tuple[Any, ...],
    tangents: tuple[Any, ...],
    *,
    strict: bool = ...,
    has_aux: Literal[False] = ...,
) -> tuple[Any, Any]: ...
@overload
def jvp(
    func: Callable[..., object],
    primals: tuple[Any, ...],
    tangents: tuple[Any, ...],
    *,
    strict: bool = ...,
    has_aux: Literal[True],
) -> tuple[Any, Any, Any]: ...
@overload
def jvp(
    func: Callable[..., object],
    primals: tuple[Any, ...],
    tangents: tuple[Any, ...],
    *,
    strict: bool = ...,
    has_aux: bool,
) -> tuple[Any, ...]: ...
@public
def jvp(
    func: Callable[..., object],
    primals: tuple[Any, ...],
    tangents: tuple[Any, ...],
    *,
    strict: bool = False,
    has_aux: bool = False,
) -> tuple[Any, ...]:
    """`func(*primals)`, and its derivative in the direction of the `tangents`.

    With `strict`, a result that does not depend on the primals is an error. With `has_aux`, `func`
    returns `(result, aux)`, and `aux` comes third.

    >>> x = gt.tensor([1.0, 2.0])
    >>> gt.func.jvp(lambda x: x * x, (x,), (gt.ones(2),))[1].tolist()
    [2.0, 4.0]
    """
    with during("jvp"):
        if not isinstance(primals, tuple):
            raise rules.no_tuple(type(primals).__name__)
        inputs = tensors_of(primals, "primals", rules.NOT_DIFFERENTIATED)
        directions = directions_for(inputs, primals, "primals", tangents, "tangents")
    run = Recorded("jvp", func, primals, tuple(range(len(primals))), has_aux, "primals")
    with during("jvp"):
        if strict:
            run.require_dependence()
        derivative = with_leaves(run.result, push_forward(run, directions, "jvp"))
    result = run.released(run.result)
    return (result, derivative, run.released(run.aux)) if has_aux else (result, derivative)
