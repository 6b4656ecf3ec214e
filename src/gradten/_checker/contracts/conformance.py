"""Whether a function or an object that is an argument keeps the shapes of its declared type."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from gradten._checker import calls, classes, functions
from gradten._checker.contracts import hints, proofs, signatures, stand_ins
from gradten._checker.contracts.claims import Claims
from gradten._checker.contracts.hints import Hint
from gradten._checker.heap import next_serial
from gradten._checker.run import Run, Stop
from gradten._checker.values import Items, Keywords, Opaque, Value, silenced
from gradten._rules.convert.names import unnamed
from gradten._spec.matching import Bindings
from gradten._spec.patterns import Scoping
from gradten._spec.sizes import OPAQUE


class DeclaredFunction(Value):
    """A function of which only a `Callable[...]` annotation is known."""

    type_names = ("collections.abc.Callable",)

    def __init__(self, name: str, parameters: object, result: object) -> None:
        self.name, self.result = name, result
        self.parameters = parameters if isinstance(parameters, tuple) else ()

    def call(self, run: Run, arguments: Items, keywords: Keywords) -> object:
        claims = Claims(run, Scoping.PLAIN)
        for place, (hint, value) in enumerate(zip(self.parameters, arguments, strict=False)):
            claims.add(hint, value, f"argument {place + 1}")
        if (bindings := claims.verify(self.name, Bindings())) is None:
            return silenced()
        calls.call_unknown(run, arguments, keywords)
        contract = signatures.Contract({}, self.result, True, Scoping.PLAIN)
        return signatures.Entry(self.name, contract, bindings).declared_result(run, "")


def check(run: Run, caller: str, label: str, hint: object, value: object) -> bool:
    """Call the argument as its annotation allows, and hold the result to the annotation."""
    if isinstance(hint, Hint) and hint.origin == "collections.abc.Callable":
        if len(hint.arguments) != 2 or not isinstance(value, functions.Function | functions.Method):
            return True
        given, result = hint.arguments
        parameters = dict(enumerate(given)) if isinstance(given, tuple) else None
        return parameters is None or _conforms(run, caller, f"{label}()", value, parameters, result)
    if not isinstance(hint, classes.Class) or hint.dotted_name:
        return True
    for name, member in hint.fields.items():
        if (
            isinstance(member, functions.Function)
            and member.takes_self
            and not member.is_constructor
        ):
            own = _implementation(run, value, str(name), member)
            contract = signatures.contract_of(run, member) if own else None
            shown = f"{label}()" if name in ("__call__", "forward") else f"{label}.{name}()"
            names = [parameter.arg for parameter in member.node.args.args[1:]]
            if contract and all(each in contract.parameters for each in names):
                parameters = {place: contract.parameters[each] for place, each in enumerate(names)}
                if not _conforms(run, caller, shown, own, parameters, contract.result):
                    return False
    return True


def _implementation(run: Run, value: object, name: str, declared: functions.Function) -> object:
    """What the value has in place of a declared method, or `None` if it has that very method."""
    if isinstance(value, classes.Instance):
        member = value.cls.lookup(run, name)
        is_other = isinstance(member, functions.Function) and member is not declared
        return functions.Method(member, value) if is_other else None
    return value if name == "__call__" and isinstance(value, functions.Function) else None


def _conforms(
    run: Run,
    caller: str,
    label: str,
    function: object,
    parameters: dict[int, object],
    result: object,
) -> bool:
    if not hints.has_shapes(result) or run.modes.get("conformance"):
        return True
    inner = function.function if isinstance(function, functions.Method) else function
    is_shaped = (
        isinstance(inner, functions.Function) and signatures.contract_of(run, inner).has_shapes
    )
    # A function without shapes may be meant for the sizes of this program alone.
    scope = f"{'' if is_shaped else OPAQUE}{next_serial()}"
    contract = signatures.Contract({}, result, True, Scoping.PLAIN)
    entry = signatures.Entry(caller, contract, proofs.bind_words(list(parameters.values()), scope))
    claims = Claims(run, Scoping.TYPED)
    with run.heap.trial(), run.quietly(), run.in_mode("conformance", True), suppress(Stop):
        with run.in_mode("option", True), run.in_mode("variant", True):
            arguments = tuple(
                stand_ins.make_up(run, hint, lambda each: stand_ins.inside(each, entry), "", None)
                for hint in parameters.values()
            )
            returned = calls.call(run, function, arguments)
        claims.add(result, Opaque() if returned is None else returned, label)
    claims.found = [
        claim._replace(
            pattern=replace(claim.pattern, scoping=Scoping.TYPED),
            actual=unnamed.function(claim.actual),
        )
        for claim in claims.found
    ]
    return claims.verify(caller, entry.bindings, result=True) is not None
