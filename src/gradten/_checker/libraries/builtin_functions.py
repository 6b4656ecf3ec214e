"""Python's built-in functions on numbers, texts and sequences."""

from __future__ import annotations

from functools import partial

from gradten._checker import (
    calls,
    classes,
    conditions,
    containers,
    expressions,
    functions,
    integers,
    joining,
    loops,
    opaques,
    operators,
    paths,
    sequences,
    trying,
)
from gradten._checker.expressions import items_in_turn, items_of
from gradten._checker.heap import MISSING
from gradten._checker.libraries import functools_, plain, typing_
from gradten._checker.libraries.table import model
from gradten._checker.run import Run
from gradten._checker.values import (
    Condition,
    Items,
    Many,
    Opaque,
    Slice,
    Value,
    silenced,
)
from gradten._spec import sizes

model("builtins.reveal_type", takes_options=True)(typing_.reveal_type)


@model("builtins.print", takes_options=True, takes_unknowns=True)
def _print(run: Run, /, *values: object, **options: object) -> None:
    return None


@model("builtins.len")
def _len(run: Run, value: object) -> object:
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, Opaque) and value.kind in (None, str):
        return opaques.length(run, value)
    size = sequences.length(value) if isinstance(value, tuple) else None
    if isinstance(value, Value) and not isinstance(value, Opaque):
        size = value.length(run)
        if size is None and not (value.is_modelled or type(value) is containers.Iterator):
            size = integers.some_int(run)
    # The sum of many counts may be too large to keep.
    if size is None and not isinstance(value, tuple | containers.List | containers.Dict):
        message = f'"{expressions.describe(run, value)}" has no len()'
        run.refuse_if_certain("arg-type", message, "TypeError")
    return integers.known_or_some(run, size)


@model("builtins.range")
def _range(run: Run, *bounds: object) -> object:
    numbers = [integers.as_size(run, bound) for bound in bounds]
    if any(isinstance(bound, float) for bound in bounds):
        run.refuse_if_certain("arg-type", "range takes ints, and is given a float", "TypeError")
    if not 1 <= len(numbers) <= 3 or None in numbers:
        return containers.View("range", sequences.unknown_items(run, Opaque(int)))
    start, stop, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    count = None
    if isinstance(step, int) and step:
        span = sizes.subtract(stop, start) if step > 0 else sizes.subtract(start, stop)
        count = sizes.floor_divide(sizes.add(span, abs(step) - 1), abs(step))
    if isinstance(count, int):
        count = max(count, 0)
    elif count is None or (sizes.is_opaque(count) and not _is_one_variable(count)):
        count = count if integers.at_most(run, 0, count) else integers.some_int(run)
    return containers.View("range", sequences.counting(run, start, step, count))


def _is_one_variable(size: sizes.Size) -> bool:
    """`range(n)` is taken to have `n` items, although `n` could be negative."""
    return len(sizes.variables(size)) == 1


@model("builtins.enumerate")
def _enumerate(run: Run, iterable: object, start: object = 0) -> object:
    numbers = sequences.counting(run, integers.as_size(run, start), 1, None)
    return _iterator(run, sequences.zipped(run, [numbers, items_in_turn(run, iterable)]), iterable)


def _iterator(run: Run, items: Items, *sources: object) -> containers.Iterator:
    result = containers.Iterator(run, items)
    for source in sources:
        result.reads |= source.reads if isinstance(source, containers.Iterator) else {}
    return result


@model("builtins.zip", takes_unknowns=True)
def _zip(run: Run, *iterables: object, strict: object = False) -> object:
    if not sequences.is_exact(iterables):
        return containers.Iterator(run, _transposed(run, iterables))
    columns = [items_in_turn(run, each) for each in iterables]
    iterators = [each for each in iterables if isinstance(each, containers.Iterator)]
    if len(set(iterators)) < len(iterators):
        # Each row takes several items of one iterator.
        columns = [sequences.some_of(run, column) for column in columns]
    lengths = [sequences.length(column) for column in columns]
    if strict is True and len({size for size in lengths if isinstance(size, int)}) > 1:
        run.refuse_if_certain(
            "arg-type", "the arguments of a strict zip differ in length", "ValueError"
        )
    elif strict is True:
        shortest = next((size for size in lengths if isinstance(size, int)), None)
        columns = [_with_length(run, column, shortest) for column in columns]
    return _iterator(run, sequences.zipped(run, columns), *iterables)


def _with_length(run: Run, items: Items, count: int | None) -> Items:
    is_open = count is not None and not isinstance(sequences.length(items), int)
    return sequences.summarise(run, items, count) if is_open else items


def _transposed(run: Run, rows: Items) -> Items:
    """`zip(*rows)`, where the rows are not listed one by one."""
    columns = items_of(run, sequences.any_item(run, rows))
    count = sequences.length(rows)
    return tuple(
        Many((Many(column.item, count),), column.count)
        if isinstance(column, Many)
        else (Many(column, count),)
        for column in columns
    )


@model("builtins.reversed")
def _reversed(run: Run, sequence: object) -> object:
    return containers.Iterator(run, sequences.reverse(run, items_of(run, sequence)))


@model("builtins.iter")
def _iter(run: Run, iterable: object) -> object:
    if isinstance(iterable, containers.Iterator | Opaque):
        return iterable
    if isinstance(iterable, classes.Instance):
        # A library's own iterator may have more than its items, such as a length.
        is_modelled = isinstance(iterable.cls.lookup(run, "__iter__"), functions.Native)
        if is_modelled and iterable.cls.derives_from("gradten.utils.data.DataLoader"):
            return iterable.call_method(run, "__iter__")
    return containers.Iterator(run, items_of(run, iterable))


@model("builtins.next")
def _next(run: Run, iterator: object, default: object = MISSING) -> object:
    if isinstance(iterator, classes.Instance) and iterator.method(run, "__next__") is not MISSING:
        return iterator.call_method(run, "__next__")
    if not isinstance(iterator, containers.Iterator):
        if isinstance(iterator, Value) and iterator.is_modelled:
            message = (
                f'"{expressions.describe(run, iterator)}" is no iterator; call iter() on it first'
            )
            calls.refuse_use(run, iterator, "arg-type", message, "TypeError")
        return opaques.derived(iterator) if isinstance(iterator, Opaque) else silenced()
    is_sure = integers.at_most(run, 1, sequences.length(iterator.remaining(run)))
    item = iterator.next(run)
    if item is MISSING:
        if default is MISSING:
            trying.raise_exception(run, trying.class_names(StopIteration))
        return default
    return item if is_sure or default is MISSING else joining.join_all(run, [item, default])


def collect(run: Run, items: Items, function: object) -> Items:
    """What a Python callable gives for each item."""
    results = containers.List(run, ())
    loops.for_each(run, items, lambda item: results.append(run, calls.call(run, function, (item,))))
    return results.get(run)


@model("builtins.map")
def _map(run: Run, function: object, *iterables: object) -> object:
    rows = sequences.zipped(run, [items_of(run, each) for each in iterables])
    spread = functions.Native("builtins.map", lambda run, row: calls.call(run, function, row), True)
    with run.heap.noting_reads() as reads:
        items = collect(run, rows, spread)
    # Python calls the function only when an item is needed, and a variable may change before that.
    result = _iterator(run, items, *iterables)
    result.reads |= {where: where[0].fields.get(where[1], MISSING) for where in reads}
    return result


@model("builtins.filter")
def _filter(run: Run, function: object, iterable: object) -> object:
    kept = containers.List(run, ())

    def consider(item: object) -> None:
        verdict = item if function is None else calls.call(run, function, (item,))
        paths.either(
            run, conditions.truth(run, verdict), partial(kept.append, run, item), lambda: None
        )

    loops.for_each(run, items_of(run, iterable), consider)
    return containers.Iterator(run, kept.get(run))


@model("builtins.list")
def _list(run: Run, iterable: object = ()) -> object:
    return containers.List(run, plain.listed_items(run, iterable))


@model("builtins.tuple")
def _tuple(run: Run, iterable: object = ()) -> object:
    return sequences.spelled_out(run, items_of(run, iterable), 16)


@model("builtins.set", "builtins.frozenset")
def make_set(run: Run, iterable: object = ()) -> object:
    items = items_of(run, iterable)
    known = plain.members_of(run, iterable, items)
    members = containers.Set(run, dict.fromkeys(known or (), True))
    members.add_all(run, items if known is None else ())
    return members


@model("builtins.dict", takes_unknowns=True, takes_options=True)
def make_dict(run: Run, source: object = (), /, **named: object) -> containers.Dict:
    result = containers.Dict(run, {})
    result.absorb(run, source)
    result.absorb(run, functions.keywords_to_dict(run, named))
    return result


@model("builtins.dict.fromkeys")
def _from_keys(run: Run, keys: object, value: object = None) -> object:
    return make_dict(run, sequences.zipped(run, [items_of(run, keys), (Many(value, None),)]))


@model("builtins.sorted")
def sort(
    run: Run, iterable: object, key: object = None, reverse: object = False
) -> containers.List:
    items = items_of(run, iterable)
    if key is None and (members := plain.members_of(run, iterable, items)) is not None:
        known = plain.compute(run, sorted, (members,), {"reverse": reverse})
        if isinstance(known, containers.List):
            return known
    ranks = items if key is None else collect(run, items, key)
    if (order := _order(run, items, ranks, reverse)) is not None:
        return containers.List(run, tuple(items[place] for place in order))
    return containers.List(run, sequences.summarise(run, items))


def _order(run: Run, items: Items, ranks: Items, reverse: object) -> list[int] | None:
    """The places of the items, in the order of their ranks."""
    if not sequences.is_exact(items + ranks) or len(items) != len(ranks):
        return None
    if len(items) == 1:
        return [0]
    try:
        *known, is_reversed = plain.to_python(run, (*ranks, reverse))
        return sorted(range(len(items)), key=known.__getitem__, reverse=is_reversed)
    except (plain.NotPlain, TypeError):
        return None


@model("builtins.sum")
def _sum(run: Run, iterable: object, start: object = 0) -> object:
    add = functions.Native(
        "builtins.sum", lambda run, a, b: operators.binary(run, "add", a, b), True
    )
    return functools_.reduce(run, add, iterable, start)


def _extreme(
    function: str, run: Run, *given: object, key: object = None, default: object = MISSING
) -> object:
    items = items_of(run, given[0]) if len(given) == 1 else given
    if not items:
        return NotImplemented if default is MISSING else default
    if key is not None:
        if order := _order(run, items, collect(run, items, key), function == "max"):
            return items[order[0]]
    elif (
        known := plain.compute(run, min if function == "min" else max, (items,), {})
    ) is not NotImplemented:
        return known
    elif len(items) <= 8 and all(map(integers.is_int, items)):
        numbers = tuple(integers.as_size(run, item) for item in items)
        if (size := integers.extremum(run, function, numbers)) is not None:
            return size
    elif any(isinstance(item, Opaque) and item.kind is None for item in items):
        return Opaque(why=next(item.why for item in items if isinstance(item, Opaque)))
    chosen = sequences.another(sequences.any_item(run, items))
    is_sure = default is MISSING or integers.at_most(run, 1, sequences.length(items))
    return chosen if is_sure else joining.join_all(run, [chosen, default])


model("builtins.min")(partial(_extreme, "min"))
model("builtins.max")(partial(_extreme, "max"))


def _quantify(is_all: bool, run: Run, iterable: object) -> object:
    result: bool | Condition = True
    for item in items_of(run, iterable):
        own = conditions.truth(run, item.item if isinstance(item, Many) else item)
        holds = own if is_all else conditions.negate(own)
        if isinstance(item, Many) and holds is not True:
            holds = Condition(hushes=isinstance(holds, Condition) and holds.hushes)
        result = conditions.both(result, holds)
    return result if is_all else conditions.negate(result)


model("builtins.all")(partial(_quantify, True))
model("builtins.any")(partial(_quantify, False))


@model("builtins.bool", takes_options=True)
def _bool(run: Run, value: object = False) -> object:
    return conditions.truth(run, value)


def _convert(run: Run, operator: str, value: object) -> object:
    return value.unary(run, operator) if isinstance(value, Value) else NotImplemented


@model("builtins.int")
def _int(run: Run, value: object = 0, base: object = None) -> object:
    if base is None and (
        integers.is_int(value) or (isinstance(value, Opaque) and value.kind in (None, bool))
    ):
        return integers.as_size(run, value)
    result = _convert(run, "int", value)
    if result is NotImplemented and not (isinstance(value, str) and len(value) > 80):
        result = plain.compute(run, int, (value,) if base is None else (value, base), {})
    return integers.some_int(run, None) if result is NotImplemented else result


@model("builtins.float")
def _float(run: Run, value: object = 0.0) -> object:
    result = _convert(run, "float", value)
    result = plain.compute(run, float, (value,), {}) if result is NotImplemented else result
    return Opaque(float) if result is NotImplemented else result


@model("builtins.complex")
def _complex(run: Run, real: object = 0, imag: object = 0) -> object:
    return Opaque(complex)


@model("builtins.round")
def _round(run: Run, number: object, ndigits: object = None) -> object:
    is_short = not isinstance(ndigits, int) or abs(ndigits) < 100
    value = plain.number_of(run, number) if ndigits is None else number
    known = plain.compute(run, round, (value, ndigits), {}) if is_short else NotImplemented
    if known is not NotImplemented or integers.is_int(number):
        return integers.as_size(run, number) if known is NotImplemented else known
    if isinstance(number, Value) and number.is_library_value:
        result = number.unary(run, "round")
        return silenced() if result is NotImplemented else result
    return integers.some_int(run, None) if ndigits is None else Opaque(float)


@model("builtins.abs")
def _abs(run: Run, value: object) -> object:
    return operators.unary(run, "abs", value)


@model("builtins.pow")
def _pow(run: Run, base: object, exponent: object) -> object:
    return operators.binary(run, "pow", base, exponent)


@model("builtins.divmod")
def _divmod(run: Run, a: object, b: object) -> object:
    return operators.binary(run, "floordiv", a, b), operators.binary(run, "mod", a, b)


@model("builtins.str")
def _str(run: Run, value: object = "", *_: object, **__: object) -> object:
    return str(value) if isinstance(value, str | int | float | None) else Opaque(str)


@model("builtins.repr", "builtins.input", "builtins.hex", "builtins.bin", takes_options=True)
def _some_text(run: Run, value: object = None) -> object:
    return Opaque(str)


@model("builtins.format")
def _format(run: Run, value: object, spec: object = "") -> object:
    return expressions.format_value(run, value, spec)


@model("builtins.ord")
def _ord(run: Run, letter: object) -> object:
    return ord(letter) if isinstance(letter, str) and len(letter) == 1 else integers.some_int(run)


@model("builtins.chr")
def _chr(run: Run, code: object) -> object:
    return chr(code) if isinstance(code, int) and 0 <= code < 0x110000 else Opaque(str)


@model("builtins.id", "builtins.hash", takes_options=True)
def _some_int(run: Run, value: object) -> object:
    return integers.some_int(run, None)


@model("builtins.slice")
def _slice(run: Run, *parts: object) -> object:
    return Slice(*((None, *parts, None) if len(parts) == 1 else (*parts, None, None, None)[:3]))


@model("builtins.exit", "builtins.quit", takes_options=True)
def exit_program(run: Run, status: object = None) -> None:
    trying.raise_exception(run, trying.class_names(SystemExit))
