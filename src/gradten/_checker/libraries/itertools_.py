"""`itertools`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import partial

from gradten._checker import calls, containers, functions, integers, joining, loops, sequences
from gradten._checker.expressions import items_of
from gradten._checker.heap import MISSING
from gradten._checker.libraries import builtin_functions, table
from gradten._checker.libraries.table import model
from gradten._checker.run import Run
from gradten._checker.values import Items, Many, Opaque
from gradten._spec import sizes
from gradten._spec.sizes import Size


def _iterator(run: Run, items: Items, *sources: object) -> containers.Iterator:
    """An iterator that becomes unknown when any generator among its sources does."""
    result = containers.Iterator(run, sequences.bounded(run, items))
    for source in sources:
        result.reads |= source.reads if isinstance(source, containers.Iterator) else {}
    return result


def _common_item(run: Run, items: Items) -> object:
    (many,) = sequences.summarise(run, items or (Opaque(),))
    return many.item if isinstance(many, Many) else many


def _concatenate(run: Run, iterables: Items) -> Items:
    items: Items = ()
    for each in iterables:
        if isinstance(each, Many):
            inner = items_of(run, sequences.item_of(run, each))
            length = sequences.length(inner)
            is_fixed = length is not None and not sizes.is_opaque(length) and not each.index
            count = sizes.multiply(length, each.count) if is_fixed else None
            items += sequences.summarise(run, inner, integers.known_or_some(run, count))
        else:
            items += items_of(run, each)
        if sequences.length(items) is None:
            break
    return items


@model("itertools.chain", takes_unknowns=True)
def _chain(run: Run, *iterables: object) -> object:
    return _iterator(run, _concatenate(run, iterables), *iterables)


@model("itertools.chain.from_iterable")
def _chain_from(run: Run, iterables: object) -> object:
    return _iterator(run, _concatenate(run, items_of(run, iterables)), iterables)


@model("itertools.repeat")
def _repeat(run: Run, item: object, times: object = None) -> object:
    if times is None:
        return _iterator(run, (Many(item, None),))
    count = integers.known_or_some(run, integers.as_size(run, times))
    return _iterator(run, sequences.repeated(run, (item,), count))


@model("itertools.cycle")
def _cycle(run: Run, iterable: object) -> object:
    items = items_of(run, iterable)
    return _iterator(run, (Many(_common_item(run, items), None),) if items else (), iterable)


@model("itertools.count")
def _count(run: Run, start: object = 0, step: object = 1) -> object:
    if not (integers.is_int(start) and integers.is_int(step)):
        return _iterator(run, (Many(Opaque(), None),))
    first, stride = integers.as_size(run, start), integers.as_size(run, step)
    return _iterator(run, sequences.counting(run, first, stride, None))


@model("itertools.islice")
def _islice(run: Run, iterable: object, *bounds: object) -> object:
    start, stop, step = (
        (None, *bounds, None) if len(bounds) == 1 else (*bounds, None, None, None)[:3]
    )
    return _iterator(
        run, sequences.sliced(run, items_of(run, iterable), start, stop, step), iterable
    )


@model("itertools.pairwise")
def _pairwise(run: Run, iterable: object) -> object:
    items = sequences.spelled_out(run, items_of(run, iterable))
    rows = sequences.zipped(run, [items, sequences.sliced(run, items, 1, None, None)])
    return _iterator(run, rows, iterable)


@model("itertools.accumulate")
def _accumulate(run: Run, iterable: object, func: object = None, initial: object = None) -> object:
    items = items_of(run, iterable) if initial is None else (initial, *items_of(run, iterable))
    if not items:
        return _iterator(run, ())
    is_sure = integers.at_most(run, 1, sequences.length(items)) or sequences.length(items) is None
    first, rest = sequences.take_first(run, items)
    function = table.lookup(run, "operator.add") if func is None else func
    totals, last = containers.List(run, (first,)), containers.List(run, (first,))

    def step(item: object) -> None:
        total = calls.call(run, function, (sequences.at(run, last.get(run), 0), item))
        last.set(run, (total,))
        totals.append(run, total)

    loops.for_each(run, rest, step)
    found = totals.get(run)
    return _iterator(run, found if is_sure else sequences.some_of(run, found), iterable)


@model("itertools.starmap")
def _starmap(run: Run, function: object, iterable: object) -> object:
    spread = functions.Native(
        "itertools.starmap", lambda run, row: calls.call(run, function, items_of(run, row)), True
    )
    return _iterator(run, builtin_functions.collect(run, items_of(run, iterable), spread), iterable)


@model("itertools.tee")
def _tee(run: Run, iterable: object, n: object = 2) -> object:
    if not isinstance(n, int) or n > joining.MAX_OPTIONS:
        return NotImplemented
    items = items_of(run, iterable)
    return tuple(_iterator(run, items, iterable) for _ in range(n))


def _columns(run: Run, iterables: Items) -> list[Items]:
    return [sequences.spelled_out(run, items_of(run, each)) for each in iterables]


def _rows(run: Run, row: Items, count: Size) -> Items:
    return (Many(row, integers.known_or_some(run, count)),) if count != 0 else ()


@model("itertools.zip_longest")
def _zip_longest(run: Run, *iterables: object, fillvalue: object = None) -> object:
    columns = _columns(run, iterables)
    if all(map(sequences.is_exact, columns)):
        rows: Items = tuple(itertools.zip_longest(*columns, fillvalue=fillvalue))
    elif len({sequences.length(column) for column in columns}) == 1:
        rows = sequences.zipped(run, columns)
    else:
        rows = _rows(run, tuple(_common_item(run, (*x, fillvalue)) for x in columns), None)
    return _iterator(run, rows, *iterables)


@model("itertools.product")
def _product(run: Run, *iterables: object, repeat: object = 1) -> object:
    if not isinstance(repeat, int) or not 0 <= repeat <= sequences.MAX_ITEMS:
        return NotImplemented
    columns = _columns(run, iterables) * repeat
    count = sizes.product(map(sequences.length, columns))
    is_listed = all(map(sequences.is_exact, columns))
    if is_listed and isinstance(count, int) and count <= sequences.MAX_ITEMS:
        return _iterator(run, tuple(itertools.product(*columns)))
    return _iterator(run, _rows(run, tuple(_common_item(run, x) for x in columns), count))


_COUNTS: dict[str, Callable[[int, int], int]] = {
    "combinations": math.comb,
    "permutations": math.perm,
    "combinations_with_replacement": lambda n, r: math.comb(max(n + r - 1, 0), r),
}


def _choose(name: str, run: Run, iterable: object, r: object = MISSING) -> object:
    (items,) = _columns(run, (iterable,))
    length = sequences.length(items)
    r = length if r is MISSING else r
    if not isinstance(r, int) or not 0 <= r <= sequences.MAX_ITEMS:
        return NotImplemented
    count = _COUNTS[name](length, r) if isinstance(length, int) else None
    if sequences.is_exact(items) and count is not None and count <= sequences.MAX_ITEMS:
        return _iterator(run, tuple(getattr(itertools, name)(items, r)))
    row = sequences.another((_common_item(run, items),) * r)
    return _iterator(run, _rows(run, items_of(run, row), count))


for _name in _COUNTS:
    model(f"itertools.{_name}")(partial(_choose, _name))
