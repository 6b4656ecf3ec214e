"""Operations on the items of a sequence, some of which may stand for several."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import inf

from gradten._checker import integers, joining
from gradten._checker.heap import MISSING
from gradten._checker.integers import at_most, interval, some_int
from gradten._checker.run import Run
from gradten._checker.values import Items, Many, OneOf, Opaque, Value
from gradten._spec import sizes
from gradten._spec.sizes import Poly, Size, Var, variable

MAX_ITEMS = 256
"""A longer sequence is known by its length and by what its items have in common."""


def unknown_items(run: Run, item: object = MISSING) -> Items:
    """Any number of items like `item`."""
    return (Many(Opaque() if item is MISSING else item, some_int(run)),)


def counting(run: Run, start: Size, step: Size, count: Size) -> Items:
    """The ints `start`, `start + step` and so on."""
    index = integers.opaque_variable(run, 0, sizes.subtract(count, 1), "i")
    item = sizes.add(start, sizes.multiply(step, variable(index)))
    return (Many(Opaque(int) if item is None else item, count, index),) if count != 0 else ()


def is_exact(items: Items) -> bool:
    return not any(type(item) is Many for item in items)


def length(items: Items) -> Size:
    """The number of items, or `None` if they never end."""
    counts = [item.count for item in items if type(item) is Many]
    total: Size = len(items) - len(counts)
    for count in counts:
        total = sizes.add(total, count)
    return total


def substitute(run: Run, value: object, values: Mapping[Var, Size]) -> object:
    """`value` with these sizes in place of their variables. Shared objects are left as they are."""
    if isinstance(value, Poly):
        return integers.known_or_some(run, integers.substitute(value, values), None)
    if isinstance(value, tuple):
        return tuple(substitute(run, item, values) for item in value)
    if isinstance(value, dict):
        return {key: substitute(run, item, values) for key, item in value.items()}
    if isinstance(value, Many):
        item, count = substitute(run, value.item, values), integers.substitute(value.count, values)
        return replace(value, item=item, count=count)
    if isinstance(value, OneOf):
        return OneOf(tuple(substitute(run, option, values) for option in value.options))
    return value.substitute(run, values) if isinstance(value, Value) else value


def another(value: object) -> object:
    if isinstance(value, tuple):
        return tuple(map(another, value))
    if isinstance(value, OneOf):
        return OneOf(tuple(map(another, value.options)))
    return value.another() if isinstance(value, Value) else value


def item_of(run: Run, many: Many, position: Size = None) -> object:
    """The item at `position` among those of `many`, or any of them."""
    if many.index is None:
        return another(many.item)
    if position is None:
        position = some_int(run, 0, sizes.subtract(many.count, 1), "i")
    return substitute(run, another(many.item), {many.index: position})


def any_item(run: Run, items: Items) -> object:
    """A value that stands for each of the items."""
    values = [item_of(run, item) if type(item) is Many else item for item in items]
    return joining.join_all(run, values) if values else Opaque()


def summarise(run: Run, items: Items, count: Size = None) -> Items:
    """The items in an order that is not known. A `count` replaces their number."""
    if not items:
        return ()
    values = [item_of(run, item) if type(item) is Many else item for item in items]
    # One item of a range would claim that all are equal.
    values += [item_of(run, item) for item in items if type(item) is Many and item.index]
    item = joining.join_all(run, values, summarises=True)
    return (Many(item, length(items) if count is None else count),)


def some_of(run: Run, items: Items) -> Items:
    """Any number of the items, in any order."""
    return summarise(run, items, some_int(run, 0, length(items)))


def bounded(run: Run, items: Items) -> Items:
    return items if len(items) <= MAX_ITEMS else summarise(run, items)


def spelled_out(run: Run, items: Items, limit: int = MAX_ITEMS) -> Items:
    """The items one by one, if their number is known and is at most `limit`."""
    total = length(items)
    if is_exact(items) or not isinstance(total, int) or total > limit:
        return items
    result: list[object] = []
    for item in items:
        if type(item) is not Many:
            result.append(item)
        elif isinstance(item.count, int):
            result += [item_of(run, item, position) for position in range(item.count)]
        else:
            return items
    return tuple(result)


def _skip(run: Run, many: Many, number: Size) -> Items:
    """`many` without its first `number` items."""
    count = sizes.subtract(many.count, number)
    item = many.item
    if many.index:
        item = substitute(run, item, {many.index: sizes.add(variable(many.index), number)})
    return () if count == 0 else (Many(item, count, many.index),)


def split(run: Run, items: Items, number: Size) -> tuple[Items, Items] | None:
    """The first `number` items and the others, or `None` if it is not known where they part."""
    for place, item in enumerate(items):
        count = item.count if type(item) is Many else 1
        if number == 0:
            return items[:place], items[place:]
        if count is not None and at_most(run, count, number):
            number = sizes.subtract(number, count)
        elif type(item) is Many and (count is None or at_most(run, number, count)):
            head = (*items[:place], Many(item.item, number, item.index))
            return head, _skip(run, item, number) + items[place + 1 :]
        else:
            return None
    return items, ()


def reverse(run: Run, items: Items) -> Items:
    def turned(item: object) -> object:
        if type(item) is not Many:
            return item
        if item.index is None:
            return Many(another(item.item), item.count)
        back = sizes.subtract(sizes.subtract(item.count, 1), variable(item.index))
        return replace(item, item=substitute(run, item.item, {item.index: back}))

    return tuple(map(turned, reversed(items)))


def at(run: Run, items: Items, index: Size) -> object:
    """The item at an index, or `MISSING` if the index is sure to be out of range."""
    if isinstance(index, int) and is_exact(items):
        return items[index] if -len(items) <= index < len(items) else MISSING
    low, high = interval(run, index)
    if high < 0:
        return at(run, reverse(run, items), sizes.subtract(-1, index))
    if not items or at_most(run, length(items), index):
        return MISSING
    if low >= 0 and (parts := split(run, items, index)) and (rest := parts[1]):
        if type(first := rest[0]) is not Many:
            return first
        if len(rest) == 1 or first.count is None or at_most(run, 1, first.count):
            return item_of(run, first, 0)
        return any_item(run, rest)
    if low >= 0 and len(items) == 1 and type(items[0]) is Many:
        return item_of(run, items[0], index)
    if is_exact(items) and 0 <= low <= high < inf:
        return any_item(run, items[int(low) : int(high) + 1])
    return any_item(run, items)


def sliced(run: Run, items: Items, start: object, stop: object, step: object) -> Items:
    """`items[start:stop:step]`."""
    first, last, stride = (integers.as_size(run, part) for part in (start, stop, step))
    if any(size is None and part is not None for size, part in ((first, start), (last, stop))):
        return some_of(run, items)
    if not isinstance(first, Poly) and not isinstance(last, Poly) and not isinstance(stride, Poly):
        if is_exact(exact := spelled_out(run, items)) and stride != 0:
            return exact[first:last:stride]
        if stride == -1 and start is None and stop is None:
            return reverse(run, items)
    if step is not None and stride != 1:
        return some_of(run, items)
    head: Items | None = items
    if last is not None:
        head = parts[0] if (parts := _split_either_way(run, items, last)) else None
    if head is not None and first is not None:
        if interval(run, first)[1] < 0 and last is not None:
            first = sizes.subtract(first, sizes.subtract(length(head), length(items)))
        head = parts[1] if (parts := _split_either_way(run, head, first)) else None
    return some_of(run, items) if head is None else head


def _split_either_way(run: Run, items: Items, index: Size) -> tuple[Items, Items] | None:
    low, high = interval(run, index)
    if low >= 0:
        return split(run, items, index)
    if isinstance(index, int) and is_exact(items[index:]):
        return items[:index], items[index:]
    if high < 0 and (parts := split(run, reverse(run, items), sizes.multiply(-1, index))):
        return reverse(run, parts[1]), reverse(run, parts[0])
    return None


def repeated(run: Run, items: Items, times: Size) -> Items:
    """`items * times`."""
    if isinstance(times, int) and len(items) * times <= MAX_ITEMS:
        return items * max(times, 0)
    total = sizes.multiply(length(items), times)
    return summarise(run, items, integers.known_or_some(run, total))


def zipped(run: Run, sequences: Sequence[Items]) -> Items:
    """The tuples that `zip` gives."""
    result: list[object] = []
    rests = list(sequences)
    is_certain = True
    while rests and all(rests):
        heads = [rest[0] for rest in rests]
        runs = [head for head in heads if type(head) is Many]
        if len(runs) < len(heads):
            is_certain &= all(many.count is None or at_most(run, 1, many.count) for many in runs)
            rests = [_opened(run, rest) for rest in rests]
            row = tuple(rest[0] for rest in rests)
            result.append(row if is_certain else Many(row, some_int(run, 0, 1)))
            rests = [rest[1:] for rest in rests]
            continue
        counts = [many.count for many in runs if many.count is not None]
        count = next((c for c in counts if all(at_most(run, c, other) for other in counts)), None)
        if counts and (count is None or not is_certain):
            rows = [rest if len(rest) == 1 else summarise(run, rest) for rest in rests]
            return (*result, _zip_runs(run, [row[0] for row in rows], some_int(run)))
        result.append(_zip_runs(run, runs, count))
        if count is None:
            break
        rests = [_skip(run, many, count) + rest[1:] for many, rest in zip(runs, rests, strict=True)]
    return tuple(result)


def _opened(run: Run, items: Items) -> Items:
    """The same items, of which the first is written out. They are taken not to be empty."""
    first = items[0]
    if type(first) is not Many:
        return items
    if first.count is None or at_most(run, 1, first.count):
        return (item_of(run, first, 0), *_skip(run, first, 1), *items[1:])
    return (at(run, items, 0), *some_of(run, items))


def _zip_runs(run: Run, runs: Iterable[object], count: Size) -> Many:
    index = integers.opaque_variable(run, 0, sizes.subtract(count, 1), "i")
    row = [item_of(run, many, variable(index)) for many in runs if type(many) is Many]
    return Many(tuple(row), count, index)


def take_first(run: Run, items: Items) -> tuple[object, Items]:
    """The first item, and the others."""
    opened = _opened(run, items)
    return opened[0], opened[1:]


def unpack(run: Run, items: Items, before: int, after: int | None) -> Items | None:
    """The values for `before` names, and with `after` for a starred name and that many more.

    The starred name gets `Items`. The result is `None` if the number of items is sure not to fit.
    """
    total, wanted = length(items), before + (after or 0)
    least, most = interval(run, total)
    if total is not None and (most < wanted or (after is None and least > wanted)):
        return None
    if after is None:
        return tuple(_at_either_end(run, items, index, index - wanted) for index in range(wanted))
    middle = sliced(run, items, before, -after or None, None)
    head = [at(run, items, index) for index in range(before)]
    return (*head, middle, *(at(run, items, index) for index in range(-after, 0)))


def _at_either_end(run: Run, items: Items, from_start: int, from_end: int) -> object:
    if is_exact(items[: from_start + 1]) or not is_exact(items[from_end:]):
        return at(run, items, from_start)
    return items[from_end]


def leaves(value: object) -> Iterator[object]:
    """The values within nested tuples. A `Many` gives its one item."""
    if isinstance(value, tuple):
        for item in value:
            yield from leaves(item)
    else:
        yield from leaves(value.item) if isinstance(value, Many) else (value,)
