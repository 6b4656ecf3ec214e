"""The sizes of one recorded call, in the called function's own terms."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from functools import cached_property

from gradten._checker import integers
from gradten._checker.functions import Function
from gradten._checker.provenance import MEASURED, RecordedCall, Recorder, formula_of
from gradten._spec import sizes
from gradten._spec.sizes import Size, Var, as_variable, variable


class Expansion:
    """Replaces each variable by what the caller gave for it, or by what `fixed` has for it."""

    def __init__(self, recorder: Recorder, fixed: Mapping[Var, Size]) -> None:
        self._definitions = recorder.definitions
        self._values = dict(fixed)

    def of(self, formula: Size) -> Size:
        return sizes.substitute(formula, self._value_of)

    def _value_of(self, var: Var) -> Size:
        if var not in self._values:
            given = self._definitions.get(var)
            self._values[var] = (given and self.of(given)) or variable(var)
        return self._values[var]


class Origins:
    """Where the sizes of a whole program come from, and what the program calls them."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.of = Expansion(recorder, {}).of
        self.names: dict[Size, dict[str, None]] = {}
        for formula, name in dict.fromkeys(recorder.names):
            self.names.setdefault(self.of(formula), {})[name] = None


class Solution:
    """One call, with a variable eliminated for each equality that its operations require."""

    def __init__(self, origins: Origins, call: RecordedCall, literals: set[object]) -> None:
        self.origins, self.call, self.literals = origins, call, literals
        self._settings = [*(call.constructor.ints if call.constructor else ()), *call.ints]
        self.settings = {var.name: var for var in self._settings}
        """The ints that the function and its constructor take. No other size gets their names."""
        kept = {var: variable(var) for var in (*call.dims, *self._settings)}
        self._expansion = Expansion(origins.recorder, {**self._passed_literals(), **kept})
        self._known: dict[Var, Size] = {}
        for a, b in dict.fromkeys(origins.recorder.equalities[call.equalities]):
            self._require(self._local(a), self._local(b))

    def _passed_literals(self) -> dict[Var, int]:
        """The numbers that the class itself gives to the code that it calls, as in `Block(3)`."""
        recorder, outer = self.origins.recorder, filter(None, (self.call, self.call.constructor))
        given = (
            var for call in outer for inner in recorder.calls[call.calls] for var in inner.ints
        )
        values = {var: recorder.values[var] for var in given if var not in recorder.definitions}
        return {var: value for var, value in values.items() if value in self.literals}

    def local(self, size: Size) -> Size:
        """A size in terms of the function's dims and ints, and of those of its constructor."""
        return self._local(formula_of(size))

    def origin(self, size: Size) -> Size:
        """A size in terms of the whole program's, or `None` if it is a mere number."""
        found = self.origins.of(formula_of(size))
        return None if isinstance(found, int) else found

    def in_caller(self, size: Size) -> Size:
        """A size as the checker knew it before the call: a number, or an opaque size."""
        return integers.substitute(size, self.call.measured)

    def _local(self, formula: Size) -> Size:
        return self._without_padding(integers.substitute(self._expansion.of(formula), self._known))

    def _without_padding(self, formula: Size) -> Size:
        """With an odd kernel `k`, the size `h + 2*(k//2) + 1 - k` is `h`."""
        for var in sizes.variables(formula).intersection(self._settings):
            if self.origins.recorder.values[var] % 2:
                odd = sizes.add(sizes.multiply(2, variable(var)), 1)
                simpler = integers.substitute(formula, {var: odd})
                formula = formula if var in sizes.variables(simpler) else simpler
        return formula

    def is_dim(self, var: Var) -> bool:
        """Whether a variable stands for a dim of the data, as opposed to a setting."""
        return var in self.call.dims or var.scope.startswith(MEASURED)

    def _require(self, a: Size, b: Size) -> None:
        if a is None or b is None or are_same(a, b):
            return
        # Two counts of elements, such as `b*t*c` and `b*t*heads*width`, share factors.
        a, b = sizes.cancel_common_factor(a, b)
        options = [
            (var, other)
            for side, other in ((a, b), (b, a))
            if (var := as_variable(side)) and var not in sizes.variables(other)
            if self.is_dim(var) or as_variable(other)
        ]
        if options:
            var, value = max(options, key=lambda option: self._rank(option[0]))
            known = {key: integers.substitute(x, {var: value}) for key, x in self._known.items()}
            self._known = known | {var: value}

    def _rank(self, var: Var) -> tuple[bool, int]:
        """Of two variables, the one with the higher rank gives way."""
        order = [*self._settings, *self.call.dims]
        return self.is_dim(var), order.index(var) if var in order else len(order)

    @cached_property
    def _names(self) -> list[tuple[Size, str]]:
        names, constructor = self.origins.recorder.names, self.call.constructor
        used = [
            *((variable(var), var.name) for var in self._settings),
            *names[self.call.names],
            *(names[constructor.names] if constructor else ()),
        ]
        return [(self._local(formula), name) for formula, name in dict.fromkeys(used)]

    def own_names(self, local: Size) -> list[str]:
        """What the constructor, the function and the code that they call have named a size."""
        if not isinstance(local, sizes.Poly):
            return []
        names = [name for size, name in self._names if name and are_same(size, local)]
        return [x for x in names if x not in self.settings or are_same(self._value(x), local)]

    def means_other(self, name: str, size: Size) -> bool:
        """Whether the call uses a name, but never for this size."""
        return any(name == x for _, x in self._names) and name not in self.own_names(
            self.local(size)
        )

    def _value(self, setting: str) -> Size:
        return self._local(variable(self.settings[setting]))

    def outer_names(self, size: Size) -> list[str]:
        """What the rest of the program has named a size."""
        origin = self.origin(size)
        names = self.origins.names.get(origin, ()) if origin else ()
        return [
            name
            for name in names
            if name not in self.settings or self.origins.of(variable(self.settings[name])) == origin
        ]


def are_same(a: Size, b: Size) -> bool:
    """Whether two formulas are sure to be one, as `heads * (width // heads)` and `width` are."""
    if a is None or b is None or a == b:
        return a is not None and b is not None
    shares_variables = not sizes.variables(a).isdisjoint(sizes.variables(b))
    return shares_variables and not any(map(sizes.is_inexact, (a, b))) and sizes.agree(a, b)


def literals_around(function: Function) -> set[object]:
    """The numbers that are written in the function and in its class. Others may be settings."""
    site = function.owner.site if function.owner else None
    nodes = list(ast.walk(site.node if site else function.node))
    lengths = (len(node.elts) for node in nodes if isinstance(node, ast.List | ast.Tuple))
    values = (node.value for node in nodes if isinstance(node, ast.Constant))
    return {1, *lengths, *(value for value in values if type(value) is int)}
