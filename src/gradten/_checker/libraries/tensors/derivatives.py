"""`grad`, `vjp`, `jvp` and the Jacobians, of `gt.func` and of `gt.autograd.functional`."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from gradten._checker import calls, containers, expressions, sequences
from gradten._checker.heap import next_serial
from gradten._checker.libraries.table import model
from gradten._checker.libraries.tensors import gradients, nests
from gradten._checker.libraries.tensors.mapping import (
    Refused,
    Transformed,
    attempt,
    derived,
    guarded,
)
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Run
from gradten._checker.values import Items, Keywords, Opaque
from gradten._rules import transforms as rules
from gradten._spec.spec import Spec


class _Call:
    """One call of a function, on variables in place of the arguments at `argnums`."""

    def __init__(
        self,
        run: Run,
        name: str,
        func: object,
        arguments: Items,
        keywords: Keywords,
        argnums: object,
        has_aux: object = False,
        label: str = "args",
        real: bool = False,
    ) -> None:
        self.run, self.name, self._real = run, name, real
        self._start, self.may_record = next_serial(), gradients.is_recording(run) is not False
        given, positions = list(arguments), rules.positions_of(argnums, len(arguments))
        for place in positions:
            given[place] = nests.Mapper(run, self._variable)(f"{label}[{place}]", given[place])
        chosen = tuple(given[place] for place in positions)
        self.arguments = chosen if isinstance(argnums, tuple) else chosen[0]
        with run.in_mode(gradients.RECORDING, True):
            self.result = calls.call(run, func, tuple(given), keywords)
        self.aux: object = None
        if has_aux:
            self.result, self.aux = self._pair(self.result)
        if isinstance(self.result, Opaque) and self.result.is_refused:
            raise Refused

    def _variable(self, label: str, leaf: object, _: object) -> object:
        if not isinstance(leaf, Tensor):
            return self._other(label, leaf, rules.NOT_DIFFERENTIATED)
        run = self.run
        spec = attempt(run, self.name, rules.differentiable, label, leaf.spec(run), self._real)
        made = derived(run, leaf, spec)
        made.recorded = True
        return made

    def _other(self, label: str, leaf: object, remedy: str | None) -> object:
        if not nests.is_unknown(leaf):
            raise rules.no_tensor(label, nests.kind_of(self.run, leaf), remedy)
        return nests.another_unknown(leaf)

    def _pair(self, result: object) -> Items:
        run = self.run
        if nests.is_container(run, result) and not isinstance(result, containers.Dict):
            items = expressions.items_of(run, result)
            if not sequences.is_exact(items):
                return Opaque(), Opaque()
            if len(items) == 2:
                return items
        elif nests.is_unknown(result):
            return nests.another_unknown(result), nests.another_unknown(result)
        raise rules.no_pair(nests.kind_of(run, result))

    def check_outputs(self) -> None:
        def check(label: str, leaf: object, _: object) -> None:
            if isinstance(leaf, Tensor):
                attempt(
                    self.run, self.name, rules.check_output, label, leaf.spec(self.run), self._real
                )
            else:
                self._other(label, leaf, rules.NOT_AUXILIARY)

        nests.Mapper(self.run, check)("result", self.result)

    def check_loss(self, any_rank: bool = False) -> None:
        loss = self.result
        if isinstance(loss, Tensor):
            attempt(self.run, self.name, rules.check_loss, loss.spec(self.run), any_rank)
        elif nests.is_container(self.run, loss) or not nests.is_unknown(loss):
            raise rules.no_tensor("the result", nests.kind_of(self.run, loss), rules.NOT_AUXILIARY)

    def check_directions(self, label: str, owners: object, name: str, given: object) -> None:
        def check(owner: str, x: object, direction: object) -> None:
            key = name + owner.removeprefix(label)
            if not isinstance(direction, Tensor):
                self._other(key, direction, None)
            elif isinstance(x, Tensor):
                specs = direction.spec(self.run), x.spec(self.run)
                attempt(self.run, self.name, rules.check_direction, key, specs[0], owner, specs[1])

        nests.Mapper(self.run, check, name, exact=True)(label, owners, given)

    def maker(self, *sources: object) -> Callable[[Spec, Tensor], Tensor]:
        """A function that makes a result from its type, and from the tensor that it is like.

        The result may have a gradient if one may flow through the `sources` to outside the call.
        """
        run, leaves = self.run, nests.leaves_of(self.run, sources)
        tensors = tuple(x.now(run) for x in leaves if isinstance(x, Tensor))
        is_open = any(map(nests.is_unknown, leaves))
        is_linked = self.may_record and (is_open or any(map(self._may_reach_outside, tensors)))

        def make(spec: Spec, like: Tensor) -> Tensor:
            made = derived(run, like, replace(spec, gradient=None if is_linked else False))
            made.recorded, made.has_unknown_parents = None if is_linked else False, is_open
            made.possible_parents = tensors if is_linked else ()
            return made

        return make

    def _may_reach_outside(self, x: Tensor) -> bool:
        return any(
            node.recorded is not False
            and (node.born < self._start or node.leaf or node.has_unknown_parents or node.is_joined)
            for node in gradients.ancestors(x, surely=False, since=self._start)
        )

    def like(self, nest: object, *sources: object) -> object:
        """Tensors of the types of those in `nest`, which are computed from the `sources`."""
        make = self.maker(*sources)
        return nests.map_tensors(self.run, nest, lambda x: make(x.spec(self.run), x))

    def released(self, nest: object) -> object:
        make = self.maker(nest)

        def release(x: Tensor) -> Tensor:
            spec = x.spec(self.run)
            return x if spec.gradient is False else make(spec, x)

        return nests.map_tensors(self.run, nest, release)

    def jacobian(self, forward: bool = False) -> object:
        self.check_outputs()
        run, make = self.run, self.maker(self.result)

        def blocks(y: Tensor) -> object:
            def block(x: Tensor) -> Tensor:
                made = make(rules.jacobian(y.spec(run), x.spec(run), forward), x)
                made.why = made.why or y.now(run).why
                return made

            return nests.map_tensors(run, self.arguments, block)

        return nests.map_tensors(run, self.result, blocks)


def _is_known(argnums: object, has_aux: object) -> bool:
    numbers = argnums if isinstance(argnums, tuple) else (argnums,)
    return isinstance(has_aux, bool) and all(isinstance(number, int) for number in numbers)


def _gradient(
    name: str, run: Run, func: object, argnums: object = 0, has_aux: object = False
) -> object:
    def follow(run: Run, arguments: Items, keywords: Keywords) -> object:
        call = _Call(run, name, func, arguments, keywords, argnums, has_aux)
        call.check_loss()
        slopes, aux = call.like(call.arguments, call.result), call.released(call.aux)
        if name == "grad":
            return (slopes, aux) if has_aux else slopes
        value = call.released(call.result)
        return slopes, (value, aux) if has_aux else value

    return Transformed(name, func, follow) if _is_known(argnums, has_aux) else NotImplemented


for _name in ("grad", "grad_and_value"):
    model(f"gradten.func.{_name}")(partial(_gradient, _name))


def _jacobian(name: str, func: object, argnums: object, has_aux: object = False) -> object:
    def follow(run: Run, arguments: Items, keywords: Keywords) -> object:
        call = _Call(run, name, func, arguments, keywords, argnums, has_aux, real=True)
        found = call.jacobian(name == "jacfwd")
        return (found, call.released(call.aux)) if has_aux else found

    return Transformed(name, func, follow) if _is_known(argnums, has_aux) else NotImplemented


@model("gradten.func.jacrev")
def _jacrev(
    run: Run, func: object, argnums: object = 0, *, has_aux: object = False, chunk_size: object = 0
) -> object:
    return _jacobian("jacrev", func, argnums, has_aux)


@model("gradten.func.jacfwd")
def _jacfwd(
    run: Run, func: object, argnums: object = 0, has_aux: object = False, *, randomness: object = ""
) -> object:
    return _jacobian("jacfwd", func, argnums, has_aux)


@model("gradten.func.hessian")
def _hessian(run: Run, func: object, argnums: object = 0) -> object:
    return _jacobian("hessian", _jacobian("hessian", func, argnums), argnums)


@model("gradten.func.vjp")
def _vjp(run: Run, func: object, *primals: object, has_aux: object = False) -> object:
    def follow() -> object:
        argnums = tuple(range(len(primals)))
        call = _Call(run, "vjp", func, primals, {}, argnums, has_aux, "primals")
        call.check_outputs()

        def pull_back(run: Run, arguments: Items, keywords: Keywords) -> object:
            cotangents = arguments[0] if arguments else keywords.get("cotangents", Opaque())
            call.check_directions("result", call.result, "cotangents", cotangents)
            call.may_record = True  # This call may record, although the first one did not.
            is_plain = len(arguments) + len(keywords) == 1
            return call.like(call.arguments, call.result, cotangents, () if is_plain else Opaque())

        found = call.released(call.result), Transformed("vjp", (), pull_back)
        return (*found, call.released(call.aux)) if has_aux else found

    return guarded(run, "vjp", follow) if primals and _is_known(0, has_aux) else NotImplemented


@model("gradten.func.jvp")
def _jvp(
    run: Run,
    func: object,
    primals: object,
    tangents: object,
    *,
    strict: object = False,
    has_aux: object = False,
) -> object:
    def follow() -> object:
        if not isinstance(primals, tuple):
            raise rules.no_tuple(nests.kind_of(run, primals))
        argnums = tuple(range(len(primals)))
        call = _Call(run, "jvp", func, primals, {}, argnums, has_aux, "primals")
        call.check_directions("primals", primals, "tangents", tangents)
        found = call.released(call.result), call.like(call.result, call.result, tangents)
        return (*found, call.released(call.aux)) if has_aux else found

    is_known = isinstance(primals, Tensor) or (
        isinstance(primals, tuple) and primals and sequences.is_exact(primals)
    )
    return guarded(run, "jvp", follow) if is_known and _is_known(0, has_aux) else NotImplemented


def _at_inputs(
    name: str, run: Run, func: object, inputs: object, v: object, create_graph: object
) -> object:
    """A function of `gt.autograd.functional`."""
    is_several = isinstance(inputs, tuple | containers.List)
    given = expressions.items_of(run, inputs) if is_several else (inputs,)
    if not (given and sequences.is_exact(given) and (is_several or isinstance(inputs, Tensor))):
        return NotImplemented

    def follow() -> object:
        argnums = tuple(range(len(given))) if is_several else 0
        call = _Call(run, name, func, given, {}, argnums, label="inputs")
        if name in ("hessian", "vhp", "hvp"):
            call.check_loss(any_rank=True)
        if name == "hessian":
            call.result = call.like(call.arguments, call.result)
        if name in ("jacobian", "hessian"):
            return call.jacobian()
        owners, label = (call.result, "result") if name == "vjp" else (given, "inputs")
        owners = (owners,) if isinstance(owners, Tensor) else owners
        if v is not None and not nests.is_unknown(owners):
            call.check_directions(label, owners, "v", (v,) if isinstance(v, Tensor) else v)
        shapes = call.result if name == "jvp" else call.arguments
        # Under `create_graph`, the product has a gradient even if nothing outside has one.
        sources = () if create_graph is False else (Opaque(),)
        return call.released(call.result), call.like(shapes, *sources)

    with run.in_mode(gradients.RECORDING, create_graph if isinstance(create_graph, bool) else None):
        return guarded(run, name, follow)


def _product(
    name: str,
    run: Run,
    func: object,
    inputs: object,
    v: object = None,
    create_graph: object = False,
    strict: object = False,
) -> object:
    return _at_inputs(name, run, func, inputs, v, create_graph)


def _matrix(
    name: str,
    run: Run,
    func: object,
    inputs: object,
    create_graph: object = False,
    *options: object,
    **named: object,
) -> object:
    return _at_inputs(name, run, func, inputs, None, create_graph)


for _name in ("vjp", "jvp", "vhp", "hvp", "jacobian", "hessian"):
    _model = _matrix if _name in ("jacobian", "hessian") else _product
    model(f"gradten.autograd.functional.{_name}")(partial(_model, _name))
