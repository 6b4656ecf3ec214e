"""Choosing the dtype and the words for each tensor in a signature."""

from __future__ import annotations

import keyword
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, count

from gradten._frontends.annotate.forms import RESULT, Slot
from gradten._frontends.annotate.solving import Solution, are_same
from gradten._spec import dtypes, sizes
from gradten._spec.sizes import Poly, Size, Var, as_variable, variable
from gradten._spec.spec import Axis, Dims, Spec, split

_DTYPES = ("Float", "Int", "Bool", "UInt8", "Integer", "Complex", "Inexact", "Num", "Shaped")
_MAX_FORMULA = 28
_LETTERS = "nmkpqrsuv"


@dataclass(eq=False)
class _Dim:
    """One item of a shape string. `seen` has, by call, the dims that the item has stood for.

    A group stands for any number of dims, and every other item for one.
    """

    slot: Slot
    seen: dict[int, list[Dims]]
    is_group: bool
    is_first: bool
    place: int | None

    @property
    def is_result(self) -> bool:
        return self.slot.parameter == RESULT

    def axes(self) -> Iterator[tuple[int, Axis]]:
        for call, options in self.seen.items():
            yield from ((call, x) for dims in options for x in dims if isinstance(x, Axis))


def spare_words(taken: Iterable[str]) -> Iterator[str]:
    """Letters for the sizes that the program has no name for."""
    used = set(taken)
    return (x for x in chain(_LETTERS, (f"n{number}" for number in count(2))) if x not in used)


def choose_words(
    slots: list[Slot], calls: Sequence[Solution], names_dims: bool
) -> dict[str, dict[int, Size]]:
    """Fill in the slots of one function, and give the size of each word in each call.

    If the function `names_dims`, its words become dim names.
    """
    dims = [dim for slot in slots for dim in _split(slot)]
    texts = _Wording(dims, calls, names_dims).texts
    for slot in slots:
        used = frozenset().union(*(dtypes.presumed(spec.dtype) for _, spec in slot.specs))
        slot.dtype = next(name for name in _DTYPES if used <= dtypes.SPELLINGS[name])
        slot.dims = [texts[dim] for dim in dims if dim.slot is slot]
        slot.dims = ["..."] if "..." in slot.dims and set(slot.dims) <= {"...", "_"} else slot.dims
    return {
        texts[dim]: {call: calls[call].in_caller(axis.size) for call, axis in dim.axes()}
        for dim in reversed(dims)
        if not dim.is_group
    }


def _split(slot: Slot) -> Iterator[_Dim]:
    """Tensors that differ in rank have a group.

    Calls tend to share their last dim, and the tensors of one container their first.
    """
    ranks = {(call, spec.rank) for call, spec in slot.specs}
    known = {rank for _, rank in ranks}
    has_group = len(known) > 1 or None in known
    is_mixed = slot.is_nested and len(ranks) > len(dict(ranks)) and all(known)
    length = 0 if is_mixed else min(_count_trailing(spec, has_group) for _, spec in slot.specs)

    def dim(part: slice, is_group: bool = False, is_first: bool = False) -> _Dim:
        seen: dict[int, list[Dims]] = {}
        for call, spec in slot.specs:
            seen.setdefault(call, []).append(spec.shape[part])
        return _Dim(slot, seen, is_group, is_first, part.start)

    if is_mixed:
        yield dim(slice(1), is_first=True)
    if has_group:
        yield dim(slice(int(is_mixed), -length or None), is_group=True)
    for place in range(-length, 0):
        yield dim(slice(place, place + 1 or None), is_first=place == -length and not has_group)


def _count_trailing(spec: Spec, has_group: bool) -> int:
    if spec.rank is None:
        return len(split(spec.shape)[2])
    return min(spec.rank, 1) if has_group else spec.rank


class _Wording:
    def __init__(self, dims: list[_Dim], calls: Sequence[Solution], names_dims: bool) -> None:
        self._calls, self._names_dims = calls, names_dims
        self._literals = calls[0].literals
        self._words: dict[_Dim, str] = {}
        self._taken: set[str] = set()
        self.texts: dict[_Dim, str] = {}
        classes: list[list[_Dim]] = []
        for dim in dims:
            if not self._is_steady(dim):
                self.texts[dim] = "..." if dim.is_group else "_"
            elif (number := self._number(dim)) is not None:
                self.texts[dim] = str(number)
            elif options := [x for x in classes if all(self._is_same(y, dim) for y in x)]:
                max(options, key=partial(self._closeness, dim)).append(dim)
            else:
                classes.append([dim])
        self._taken |= {x.name for dim in dims for _, x in dim.axes() if isinstance(x.name, str)}
        # A size that is computed from other dims is written in their words, so those come first.
        self._derived = [own[0] for own in classes if self._is_derived(own[0])]
        for own in sorted(classes, key=lambda own: own[0] in self._derived):
            text = self._name_class(own)
            self._words[own[0]] = text
            self.texts |= dict.fromkeys(own, text)
        for dim in dims:
            self._keep_dim_name(dim)

    def _locals(self, dim: _Dim, call: int) -> list[Size]:
        return [self._calls[call].local(getattr(x, "size", None)) for x in dim.seen[call][0]]

    def _is_steady(self, dim: _Dim) -> bool:
        """Whether the item is one known size in each call, unlike the lengths in a ragged list."""
        for call, options in dim.seen.items():
            if any(getattr(item, "size", None) is None for dims in options for item in dims):
                return False
            if not all(self._match(call, options[0], other) for other in options[1:]):
                return False
        return True

    def _match(self, call: int, a: Dims, b: Dims, by_origin: bool = True) -> bool:
        solution = self._calls[call]
        pairs = [
            (getattr(x, "size", None), getattr(y, "size", None)) for x, y in zip(a, b, strict=False)
        ]
        return len(a) == len(b) and all(
            self._is_required(solution.local(x), solution.local(y))
            or (by_origin and are_same(solution.origin(x), solution.origin(y)))
            for x, y in pairs
        )

    def _is_required(self, a: Size, b: Size) -> bool:
        return are_same(a, b) and (isinstance(a, Poly) or a in self._literals)

    def _number(self, dim: _Dim) -> int | None:
        """The literal that the code requires or gives, if it is the same one in every call."""
        found = {self._calls[call].local(axis.size) for call, axis in dim.axes()}
        number = found.pop() if len(found) == 1 and not dim.is_group else None
        return number if isinstance(number, int) and number in self._literals else None

    def _is_same(self, a: _Dim, b: _Dim) -> bool:
        """Whether the function makes two sizes equal, or all its callers give one size for both."""
        shared = [(call, a.seen[call][0], b.seen[call][0]) for call in a.seen if call in b.seen]
        if a.is_group != b.is_group or not shared or _have_other_names(a, b):
            return False
        # That two sizes are both 1 in some call says nothing either way.
        shared = [each for each in shared if not _is_one(each[1] + each[2])] or shared
        required = [self._match(*each, by_origin=False) for each in shared]
        if all(required):
            return True
        if all(self._match(*each) for each in shared):
            first, second = set(self._own_names(a)), set(self._own_names(b))
            if a.slot is not b.slot or any(required):
                return any(required) or not (first and second)
            # Two dims of one tensor share a word only if that is a setting, such as `image_size`.
            origins = {as_variable(self._calls[call].origin(x.size)) for call, x in a.axes()}
            names = {var.name if var else "" for var in origins}
            return not (first or second) and len(names) == 1 and all(names)
        values = [
            [[self._calls[call].in_caller(getattr(x, "size", None)) for x in dims] for dims in pair]
            for call, *pair in shared
        ]
        return any(required) and not b.is_result and all(x == y for x, y in values)

    def _closeness(self, dim: _Dim, own: list[_Dim]) -> tuple[bool, bool]:
        """The height and the width of square images have one origin, so more has to decide."""
        is_required = any(
            self._match(call, other.seen[call][0], dim.seen[call][0], by_origin=False)
            for other in own
            for call in dim.seen.keys() & other.seen.keys()
        )
        return is_required, any(other.place == dim.place for other in own)

    def _is_derived(self, dim: _Dim) -> bool:
        call = next(iter(dim.seen))
        return not dim.is_group and any(
            not as_variable(local) and any(map(self._calls[call].is_dim, sizes.variables(local)))
            for local in self._locals(dim, call)
        )

    def _is_in_formula(self, dim: _Dim) -> bool:
        """Whether another size is computed from this one, as in `n+m`."""
        return not dim.is_result and any(
            as_variable(self._locals(dim, call)[0]) in sizes.variables(self._locals(other, call)[0])
            for other in self._derived
            for call in dim.seen.keys() & other.seen.keys()
        )

    def _own_names(self, dim: _Dim) -> list[str]:
        lists = (
            self._calls[call].own_names(self._calls[call].local(axis.size))
            for call, axis in dim.axes()
        )
        return [
            name
            for name in ([] if dim.is_group else _by_frequency(lists))
            if not any(self._calls[call].means_other(name, axis.size) for call, axis in dim.axes())
        ]

    def _name_class(self, own: list[_Dim]) -> str:
        first = own[0]
        if first.is_group:
            if len(own) == 1 and not (first.is_result and self._names_dims):
                return "..."
            return f"*{self._take(['batch', 'dims', *(f'dims{n}' for n in range(2, 99))])}"
        given = [axis.name for dim in own if not dim.is_result for _, axis in dim.axes()]
        names = {str(name) for name in given if isinstance(name, str)}
        if len(names) == 1 and names.isdisjoint(self._words.values()):
            return names.pop()
        formula = self._formula(first)
        if formula and first in self._derived:
            return formula
        word = self._take(self._own_names(first)) or formula or self._take(self._outer_names(own))
        is_alone = len(own) == 1 and not self._is_in_formula(first)
        if word or (is_alone and not (first.is_result and self._names_dims)):
            return word or "_"
        return self._take(spare_words([*self._taken, *self._calls[0].settings]))

    def _outer_names(self, own: list[_Dim]) -> list[str]:
        """A name must hold in every call, but for that of a first dim, such as `batch_size`."""
        lists = [self._calls[call].outer_names(axis.size) for call, axis in own[0].axes()]
        is_first = any(dim.is_first for dim in own)
        found = _by_frequency(lists)
        if is_first:
            return sorted(found, key=lambda name: "batch" not in name.lower())
        return [name for name in found if all(name in names for names in lists)]

    def _take(self, names: Iterable[str]) -> str:
        for name in names:
            word = name.lstrip("_")
            if word.isidentifier() and not keyword.iskeyword(word) and word not in self._taken:
                self._taken.add(word)
                return word
        return ""

    def _formula(self, dim: _Dim) -> str:
        """The size in the words of others, if that is short and the same in every call."""
        texts = {self._write(call, self._locals(dim, call)[0]) for call in dim.seen}
        text = texts.pop() if len(texts) == 1 else ""
        return text if len(text) <= _MAX_FORMULA else ""

    def _write(self, call: int, formula: Size) -> str:
        if not isinstance(formula, Poly) or as_variable(formula):
            return ""
        words = {var: self._word_for(call, var) for var in formula.variables}
        if not all(map(str.isidentifier, words.values())) or "_" in words.values():
            return ""
        # A number that the code does not spell out, such as a list's length, may be a setting.
        numbers = {abs(factor) for _, factor in formula.terms}
        if len(set(words.values())) < len(words) or not numbers <= {2, *self._literals}:
            return ""
        return sizes.show_size(sizes.substitute(formula, lambda var: variable(Var(words[var]))))

    def _word_for(self, call: int, var: Var) -> str:
        for dim, word in self._words.items():
            if call in dim.seen and not dim.is_group and self._locals(dim, call) == [variable(var)]:
                return word
        solution = self._calls[call]
        names = [] if solution.is_dim(var) else solution.own_names(variable(var))
        return next((x for x in (name.lstrip("_") for name in names) if x not in self._taken), "")

    def _keep_dim_name(self, dim: _Dim) -> None:
        """A result's dim keeps a name that the program has given it only if the string says so."""
        names = {axis.name for _, axis in dim.axes()}
        name = names.pop() if len(names) == 1 else None
        if self._names_dims and dim.is_result and not dim.is_group and isinstance(name, str):
            text = self.texts[dim]
            is_given = any(text == x and not other.is_result for other, x in self.texts.items())
            if not (is_given and text == name):
                self.texts[dim] = f"{name}={text if is_given or not text.isidentifier() else '_'}"


def _is_one(dims: Dims) -> bool:
    return bool(dims) and all(isinstance(item, Axis) and item.size == 1 for item in dims)


def _have_other_names(a: _Dim, b: _Dim) -> bool:
    first, second = ({x.name for _, x in dim.axes() if isinstance(x.name, str)} for dim in (a, b))
    return bool(first and second) and first != second and not b.is_result


def _by_frequency(lists: Iterable[list[str]]) -> list[str]:
    """The names that hold in the most calls come first."""
    counts = Counter(name for names in lists for name in dict.fromkeys(names))
    return [name for name, _ in counts.most_common()]
