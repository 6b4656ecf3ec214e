"""`default_collate` and `default_convert`: the type of a batch, from that of its items."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from gradten._checker import containers, expressions, integers, joining, paths, sequences
from gradten._checker.classes import Instance
from gradten._checker.heap import MISSING
from gradten._checker.libraries import collections_, records
from gradten._checker.libraries.arrays import Array, Scalar
from gradten._checker.libraries.spans import Span
from gradten._checker.libraries.table import model
from gradten._checker.libraries.tensors import applying, training
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Run
from gradten._checker.values import Items, Many, OneOf, Opaque, options_of
from gradten._rules.shape.joining import stack
from gradten._spec import dtypes
from gradten._spec.kinds import CPU, Dense
from gradten._spec.sizes import Poly, Size, type_of
from gradten._spec.spec import Axis, Spec

_DTYPES = {bool: "bool", int: "int64", Poly: "int64", float: "float64"}
_MAX_DEPTH = 8


def _map_parts(run: Run, item: object, change: Callable[[object, bool], object]) -> object:
    """A new container like `item`, or `NotImplemented`. `change` learns if a part is in a list."""
    if type(item) in (containers.Dict, collections_.OrderedDict, collections_.DefaultDict):
        assert isinstance(item, containers.Dict)
        made = collections_.copy_container(run, item)
        pairs = {key: change(containers.sure(x), False) for key, x in item.pairs(run).items()}
        run.heap.set(made, "<pairs>", pairs)
        if (rest := item.rest(run)) is not MISSING:
            run.heap.set(made, "<rest>", change(rest, False))
        return made
    if isinstance(item, tuple | containers.List):
        parts = [
            Many(change(sequences.item_of(run, x), True), x.count)
            if isinstance(x, Many)
            else change(x, True)
            for x in expressions.items_of(run, item)
        ]
        return containers.List(run, tuple(parts))
    if isinstance(item, Instance) and (fields := records.fields_of(item.cls)) is not None:
        record, is_tuple = Instance(run, item.cls), item.cls.derives_from("typing.NamedTuple")
        for name, x in item.attributes(run).items():
            run.heap.set(record, name, change(x, is_tuple) if name in fields else x)
        return record
    return NotImplemented


def merged(run: Run, items: Items) -> object:
    """One value for all the items, in which dicts that have the same keys are one dict."""
    values = [sequences.item_of(run, x) if isinstance(x, Many) else x for x in items]
    values = [option for x in values for option in options_of(x)]
    dicts = [x for x in values if type(x) is containers.Dict and x.rest(run) is MISSING]
    if len(values) > 1 and len(dicts) == len(values):
        pairs = [each.pairs(run) for each in dicts]
        if all(each.keys() == pairs[0].keys() for each in pairs):
            columns = {key: tuple(each[key] for each in pairs) for key in pairs[0]}
            return containers.Dict(
                run, {key: joining.join_all(run, x) for key, x in columns.items()}
            )
    return joining.join_all(run, values) if values else Opaque()


def _unknown(item: object) -> Opaque:
    if isinstance(item, Opaque):
        return item.another()
    return Opaque(why="it is collated from items that are not followed")


def collated(run: Run, item: object, count: Size, in_list: bool = False, depth: int = 0) -> object:
    """The batch of `count` items that are like `item`."""
    if isinstance(item := paths.present(run, item), OneOf):
        return paths.for_each_option(run, item, lambda x: collated(run, x, count, in_list, depth))
    if isinstance(item, Scalar):
        item = Array((), item.dtype, item.contents.span)
    kind = item.kind if isinstance(item, Opaque) else type_of(item)
    if kind in (str, bytes):
        strings = (Many(item, count),)
        return strings if in_list else containers.List(run, strings)
    if kind in _DTYPES:
        return _of_numbers(run, item, _DTYPES[kind], count)
    if isinstance(item, Array) and item.dtype and item.dtype not in dtypes.BY_NAME:
        return _unknown(item)
    if isinstance(tensor := training.as_tensor(run, item, "default_collate"), Tensor):
        spec = tensor.spec(run)
        stacked = spec.shaped((Axis(None, count), *spec.shape))
        return training.batch_of(run, tensor, stacked, "default_collate")
    if item is None or depth > _MAX_DEPTH:
        return item and _unknown(item)
    made = _map_parts(run, item, lambda x, listed: collated(run, x, count, listed, depth + 1))
    return _unknown(item) if made is NotImplemented else made


def _of_numbers(run: Run, number: object, dtype: str, count: Size) -> Tensor:
    # One float among the ints of a batch makes them all floats, so a float may give either.
    others = number.other_dtypes if isinstance(number, Opaque) else ()
    possible = frozenset(dtypes.BY_NAME[x] for x in (dtype, *others) if x in dtypes.BY_NAME)
    made = Tensor(Spec(False, Dense, CPU(), possible, (Axis(None, count),)))
    made.operation, made.site = "default_collate", run.site
    if dtype == "int64":
        low, high = map(integers.as_bound, integers.interval(run, integers.as_size(run, number)))
        if low is not None and high is not None:
            made.span = Span(low, high, "each" if low == high else "none")
    return made


def converted(run: Run, item: object, depth: int = 0) -> object:
    if isinstance(item, Scalar):
        item = Array((), item.dtype, item.contents.span)
    if isinstance(item, Array):
        is_numeric = item.dtype is None or item.dtype in dtypes.BY_NAME
        return training.as_tensor(run, item, "default_convert") if is_numeric else item
    if isinstance(item, OneOf):
        return paths.for_each_option(run, item, partial(converted, run, depth=depth))
    if depth > _MAX_DEPTH:
        return _unknown(item)
    made = _map_parts(run, item, lambda x, _: converted(run, x, depth + 1))
    return item if made is NotImplemented else made


@model("gradten.utils.data.default_collate")
def default_collate(run: Run, batch: object) -> object:
    items = expressions.items_of(run, batch)
    if items and all(isinstance(each, Tensor) for each in items):
        return applying.apply(run, stack, items)
    return collated(run, merged(run, items), sequences.length(items))


@model("gradten.utils.data.default_convert")
def default_convert(run: Run, data: object) -> object:
    return converted(run, data)
