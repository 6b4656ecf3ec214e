"""`gt.utils.data`: datasets, samplers and `DataLoader`. Their classes may be subclassed."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial

from gradten._checker import (
    calls,
    conditions,
    containers,
    escaping,
    expressions,
    functions,
    integers,
    loops,
    operators,
    sequences,
)
from gradten._checker.classes import OPEN, Class, Instance
from gradten._checker.contracts import refusals
from gradten._checker.heap import MISSING
from gradten._checker.libraries import table
from gradten._checker.libraries.tensors import api, collation, declared
from gradten._checker.libraries.tensors.applying import Application, Literally
from gradten._checker.run import Run
from gradten._checker.values import Items, Many, OneOf, Opaque, silenced
from gradten._rules import data as rules
from gradten._spec import sizes
from gradten._spec.sizes import Size
from gradten.errors import TensorError

_PACKAGE = "gradten.utils.data"
HAS_BATCH_SAMPLER = "<has batch sampler>"
MAY_RESUME = "<may resume>"
_SUBMODULES = ("dataloader", "dataset", "distributed", "sampler", "_utils.collate", "_utils")


def public_name(name: str) -> str:
    """The name in the package itself, of what PyTorch's users also import from its modules."""
    for module in _SUBMODULES:
        if f"{name}.".startswith(path := f"{_PACKAGE}.{module}."):
            return f"{_PACKAGE}.{name[len(path) :]}".rstrip(".")
    return name


def _get(run: Run, own: object, name: str) -> object:
    """An attribute. An instance that was made up from an annotation has none."""
    value = run.heap.get(own, name) if isinstance(own, Instance) else MISSING
    return Opaque(why=f"its {name} is not known") if value is MISSING else containers.sure(value)


def _length(run: Run, value: object) -> Size:
    """The length of a dataset or a sampler. The run time would refuse one that has none."""
    with run.quietly():
        length = calls.call(run, table.library(run, "builtins.len"), (value,))
    return integers.known_or_some(run, integers.as_size(run, length))


def _index_below(run: Run, count: Size) -> object:
    return integers.some_int(run, 0, sizes.subtract(count, 1) if count != 0 else None, "index")


def _any_item(run: Run, dataset: object) -> object:
    return operators.subscript(run, dataset, _index_below(run, _length(run, dataset)))


def _flag(run: Run, value: object) -> bool | None:
    truth = conditions.truth(run, value)
    return truth if isinstance(truth, bool) else None


def _is_given(value: object) -> bool | None:
    return None if isinstance(value, Opaque | OneOf) else value is not None


def _construct(
    name: str,
    finish: Callable[[Run, Instance], object] | None,
    run: Run,
    own: object,
    /,
    *given: object,
    **named: object,
) -> None:
    """Keep each argument as the attribute of its name, as the real classes do."""
    found = api.bind(run, f"{_PACKAGE}.{name}", given, named)
    if not isinstance(own, Instance):
        return
    run.heap.set(own, OPEN, True)
    if found is not None:
        for key, value in (api.default_values(found[0]) | found[1]).items():
            run.heap.set(own, key, value)
        if finish:
            finish(run, own)


def _define(
    name: str,
    members: dict[str, object],
    finish: Callable[[Run, Instance], object] | None = None,
) -> None:
    def make(run: Run) -> Class:
        dotted = f"{_PACKAGE}.{name}"
        own = {"__init__": partial(_construct, name, finish)} if api.signatures(dotted) else {}
        return declared.make_class(run, dotted, own | members)

    table.enter_per_run(f"{_PACKAGE}.{name}", make)


def _define_base(name: str, members: dict[str, object], *bases: str) -> None:
    """A class that leaves its subclasses' instances with only the attributes that they assign."""
    table.enter_per_run(
        f"{_PACKAGE}.{name}",
        lambda run: table.library_class(
            f"{_PACKAGE}.{name}", members, *(_find(run, base) for base in bases)
        ),
    )


def _find(run: Run, name: str) -> object:
    return table.lookup(run, f"{_PACKAGE}.{name}")


def _adder(name: str) -> Callable[..., object]:
    return lambda run, own, other: calls.call(run, _find(run, name), ((own, other),))


def _length_of(name: str) -> Callable[[Run, object], Size]:
    return lambda run, own: _length(run, _get(run, own, name))


def _parts(run: Run, own: object, name: str = "datasets") -> Items:
    parts = _get(run, own, name)
    return (
        parts.column(run, 1) if type(parts) is containers.Dict else expressions.items_of(run, parts)
    )


def _map_items(run: Run, items: Items, change: Callable[[object], object]) -> Items:
    return tuple(
        Many(change(sequences.item_of(run, x)), x.count) if isinstance(x, Many) else change(x)
        for x in items
    )


def _check_tensors(run: Run, own: Instance) -> None:
    Application(run, rules.TensorDataset, {"tensors": _get(run, own, "tensors")}).result()


def _row(run: Run, own: object, index: object) -> object:
    rows = _parts(run, own, "tensors")
    return _map_items(run, rows, lambda x: operators.subscript(run, x, index))


def _first_length(name: str) -> Callable[[Run, object], Size]:
    return lambda run, own: _length(
        run, sequences.at(run, _parts(run, own, name) or (Opaque(),), 0)
    )


def _gather_stacked(run: Run, own: Instance) -> None:
    named = run.heap.get(own, "kwargs")
    parts = _get(run, own, "args")
    if isinstance(named, dict) and named:
        parts = functions.keywords_to_dict(run, named)
    run.heap.set(own, "kwargs", MISSING)
    run.heap.set(own, "datasets", parts)


def _stacked_item(run: Run, own: object, index: object) -> object:
    parts = _get(run, own, "datasets")
    if isinstance(parts, containers.Dict):
        pairs = {key: operators.subscript(run, x, index) for key, x in parts.pairs(run).items()}
        return containers.Dict(run, pairs, MISSING if parts.rest(run) is MISSING else Opaque())
    return _map_items(run, _parts(run, own), lambda x: operators.subscript(run, x, index))


def _list_datasets(run: Run, own: Instance) -> None:
    run.heap.set(own, "datasets", containers.List(run, _parts(run, own)))


def _total_length(run: Run, own: object) -> Size:
    total: Size = 0
    for each in _parts(run, own):
        total = sizes.add(total, None if isinstance(each, Many) else _length(run, each))
    return integers.known_or_some(run, total)


def _chained(run: Run, own: object) -> object:
    items: Items = ()
    for each in _parts(run, own):
        if isinstance(each, Many):
            inner = expressions.items_of(run, sequences.item_of(run, each))
            items += sequences.summarise(run, inner, integers.some_int(run))
        else:
            items += expressions.items_of(run, each)
    return containers.Iterator(run, items)


def _subset_item(run: Run, own: object, index: object) -> object:
    is_one = integers.is_int(index) or isinstance(index, Opaque)
    return _any_item(run, _get(run, own, "dataset")) if is_one else Opaque()


_define_base("Dataset", {"__add__": _adder("ConcatDataset")})
_define_base("IterableDataset", {"__add__": _adder("ChainDataset")}, "Dataset")
_define_base("Sampler", {"__init__": lambda run, own, data_source=None: None})
_define("TensorDataset", {"__getitem__": _row, "__len__": _first_length("tensors")}, _check_tensors)
_define(
    "StackDataset",
    {"__getitem__": _stacked_item, "__len__": _first_length("datasets")},
    _gather_stacked,
)
_define(
    "ConcatDataset",
    {
        "__getitem__": lambda run, own, index: collation.merged(
            run, _map_items(run, _parts(run, own), partial(_any_item, run))
        ),
        "__len__": _total_length,
    },
    _list_datasets,
)
_define("ChainDataset", {"__iter__": _chained, "__len__": _total_length}, _list_datasets)
_define("Subset", {"__getitem__": _subset_item, "__len__": _length_of("indices")})


@table.model(f"{_PACKAGE}.random_split")
def _random_split(run: Run, dataset: object, lengths: object, generator: object = None) -> object:
    total, counts = _length(run, dataset), expressions.items_of(run, lengths)
    if isinstance(total, int) and all(isinstance(each, int | float) for each in counts):
        try:
            counts = tuple(rules.split_counts(total, counts))
        except TensorError as error:
            refusals.report(run, error.during("random_split"))
            return silenced()

    def subset(count: object) -> object:
        is_count = integers.is_int(count) and count != 1
        size = integers.as_size(run, count) if is_count else integers.some_int(run)
        indices = containers.List(run, (Many(Opaque(int), size),))
        return calls.call(run, _find(run, "Subset"), (dataset, indices))

    return containers.List(run, _map_items(run, counts, subset))


def _samples(run: Run, own: object) -> Size:
    if (count := _get(run, own, "num_samples")) is None:
        return _length(run, _get(run, own, "data_source"))
    return integers.known_or_some(run, integers.as_size(run, count))


def _count_samples(run: Run, own: Instance) -> None:
    run.heap.set(own, "num_samples", _samples(run, own))


def _groups(run: Run, count: Size, size: Size, drops: bool | None) -> Items:
    """The size of each batch of `count` items. With no `count`, any batch may be a short one."""
    if size == 1:
        return (Many(1, integers.known_or_some(run, count)),)
    if isinstance(count, int) and isinstance(size, int) and size > 0 and drops is not None:
        full, rest = divmod(count, size)
        return (*([Many(size, full)] if full else []), *([rest] if rest and not drops else []))
    if drops:
        return (Many(size, integers.some_int(run, 1)),)
    smaller = integers.some_int(run, 1, size, "batch")
    if count is None:
        return (Many(smaller, integers.some_int(run, 1)),)
    return (Many(size, integers.some_int(run)), smaller)


def _batch_size(run: Run, own: object) -> Size:
    return integers.known_or_some(run, integers.as_size(run, _get(run, own, "batch_size")), 1)


def _index_lists(run: Run, own: object) -> Items:
    """What a `BatchSampler` gives."""
    indices = expressions.items_of(run, _get(run, own, "sampler"))
    count, drops = sequences.length(indices), _flag(run, _get(run, own, "drop_last"))
    index = sequences.any_item(run, sequences.summarise(run, indices))
    groups = _groups(run, count, _batch_size(run, own), drops)
    return _map_items(
        run, groups, lambda size: containers.List(run, (Many(index, integers.as_size(run, size)),))
    )


def _count_lists(run: Run, own: object) -> Size:
    return integers.known_or_some(run, sequences.length(_index_lists(run, own)))


def _some_indices(count: Callable[[Run, object], Size], run: Run, own: object) -> object:
    return containers.Iterator(run, (Many(Opaque(int), count(run, own)),))


for _name, _count in {
    "SequentialSampler": _length_of("data_source"),
    "RandomSampler": _samples,
    "SubsetRandomSampler": _length_of("indices"),
    "WeightedRandomSampler": _samples,
    "DistributedSampler": _samples,
}.items():
    _define(
        _name,
        {"__iter__": partial(_some_indices, _count), "__len__": _count},
        _count_samples if _name == "RandomSampler" else None,
    )
_define(
    "BatchSampler",
    {
        "__iter__": lambda run, own: containers.Iterator(run, _index_lists(run, own)),
        "__len__": _count_lists,
    },
)


@table.model(f"{_PACKAGE}.get_worker_info")
def _worker_info(run: Run) -> object:
    info = Instance(run, Class("WorkerInfo"))
    workers = integers.some_int(run, 1)
    known = {"id": _index_below(run, workers), "num_workers": workers, "seed": Opaque(int)}
    for name, value in {**known, "dataset": Opaque()}.items():
        run.heap.set(info, name, value)
    return OneOf((None, info))


def _is_stream(run: Run, dataset: object) -> bool | None:
    if not isinstance(dataset, Instance):
        return None if isinstance(dataset, Opaque | OneOf) else False
    if dataset.cls.derives_from(f"{_PACKAGE}.IterableDataset"):
        return True
    if dataset.cls.is_open or dataset.may_be_subclass:
        return None
    return _lacks_items(run, dataset)


def _set_up_loader(run: Run, own: Instance) -> None:
    options = own.attributes(run)
    dataset, sampler = options["dataset"], options["sampler"]
    flags = {
        "is_stream": _is_stream(run, dataset),
        "has_sampler": _is_given(sampler),
        "has_batch_sampler": _is_given(options["batch_sampler"]),
        "shuffle": _flag(run, options["shuffle"]),
        "drop_last": _flag(run, options["drop_last"]),
    }
    values = options | {name: Literally(flag) for name, flag in flags.items()}
    Application(run, rules.DataLoader, values).result()
    run.heap.set(own, "shuffle", MISSING)
    run.heap.set(own, MAY_RESUME, False)
    run.heap.set(own, HAS_BATCH_SAMPLER, flags["has_batch_sampler"])
    if flags["has_batch_sampler"] is not False:
        run.heap.set(own, "batch_size", None if flags["has_batch_sampler"] else Opaque())
    elif options["batch_size"] is not None:
        run.heap.set(own, "batch_sampler", Opaque())
    if sampler is None and flags["is_stream"] is not True:
        kind = "RandomSampler" if flags["shuffle"] else "SequentialSampler"
        made = (
            Opaque()
            if flags["is_stream"] is None
            else calls.call(run, _find(run, kind), (dataset,))
        )
        run.heap.set(own, "sampler", made)
    if options["collate_fn"] is None:
        is_single = options["batch_size"] is None and flags["has_batch_sampler"] is False
        run.heap.set(
            own, "collate_fn", _find(run, f"default_{'convert' if is_single else 'collate'}")
        )
    if (start := options["worker_init_fn"]) is not None:
        with run.in_mode(escaping.BY_PROJECT, True):
            escaping.escape(run, (start, dataset if _may_reach_dataset(start) else None))


def _may_reach_dataset(start: object) -> bool:
    """Whether a `worker_init_fn` may change the dataset, which `get_worker_info` gives it."""
    if not isinstance(start, functions.Function) or isinstance(start.node, ast.Lambda):
        return True
    return any(getattr(node, "attr", "") == "dataset" for node in ast.walk(start.node))


def _repeatedly(run: Run, make: Callable[[], object]) -> object:
    """What any of many calls gives. If a call changes some state, later ones may differ."""
    mark = run.heap.mark()
    first = make()
    if not any(owner.is_shared for owner, _, _ in run.heap.overwritten(mark)):
        return first
    found = containers.List(run, (first,))
    loops.for_each(run, sequences.unknown_items(run), lambda _: found.append(run, make()))
    return collation.merged(run, found.get(run))


def _lacks_items(run: Run, dataset: Instance) -> bool:
    return dataset.cls.lookup(run, "__getitem__") is MISSING


def _plan(run: Run, own: object) -> tuple[Items, Callable[[], object]]:
    """The number of items in each batch, and a function that gives any item."""
    dataset = _get(run, own, "dataset")
    is_stream = _is_stream(run, dataset)
    has_batch_sampler = _flag(run, _get(run, own, HAS_BATCH_SAMPLER))
    if has_batch_sampler is not False:
        lists = expressions.items_of(run, _get(run, own, "batch_sampler"))
        counts = _map_items(run, lists, partial(_length, run))
        indices = expressions.items_of(run, sequences.any_item(run, lists))
    else:
        if is_stream is None:
            indices = sequences.unknown_items(run)
        else:
            indices = expressions.items_of(run, dataset if is_stream else _get(run, own, "sampler"))
        count = integers.known_or_some(run, sequences.length(indices))
        # Each worker has a stream of its own, with a last batch of its own.
        is_split = is_stream is not False and _get(run, own, "num_workers") != 0
        size = 1 if _get(run, own, "batch_size") is None else _batch_size(run, own)
        drops = _flag(run, _get(run, own, "drop_last"))
        counts = _groups(run, None if is_split else count, size, drops)

    def item() -> object:
        if is_stream:
            return collation.merged(run, indices)
        if is_stream is None and isinstance(dataset, Instance) and _lacks_items(run, dataset):
            return Opaque(why=f"a base of {dataset.cls.name} is not followed")
        index = sequences.any_item(run, sequences.summarise(run, indices))
        if integers.is_int(index) or isinstance(index, Opaque):
            index = _index_below(run, _length(run, dataset))
        if isinstance(dataset, Instance) and dataset.cls.lookup(run, "__getitems__") is not MISSING:
            # The result may be a whole batch, in any form.
            return calls.call_unknown(run, (), {}, "it comes from __getitems__")
        return _repeatedly(run, lambda: operators.subscript(run, dataset, index))

    return counts, item


class _LoopOverLoader(containers.Iterator):
    """Unlike Python's own iterators, this one has a length."""

    def length(self, run: Run) -> Size:
        return integers.some_int(run)


def _batches(run: Run, own: object) -> object:
    counts, read_item = _plan(run, own)
    item, collate_fn = read_item(), _get(run, own, "collate_fn")
    is_single = _get(run, own, "batch_size") is None
    is_single &= _flag(run, _get(run, own, HAS_BATCH_SAMPLER)) is False

    def batch(count: object) -> object:
        def collate() -> object:
            items = (Many(sequences.another(item), integers.as_size(run, count)),)
            return calls.call(
                run, collate_fn, (item if is_single else containers.List(run, items),)
            )

        since = run.heap.mark().serial
        made = _repeatedly(run, collate)
        _mark_renewed(run, made, since)
        return made

    if _get(run, own, MAY_RESUME) is not False:
        # A loaded state leaves out the first batches.
        counts = tuple(
            Many(x.item, integers.some_int(run, 0, x.count)) if isinstance(x, Many) else x
            for x in counts
        )
    return _LoopOverLoader(run, _map_items(run, counts, batch))


def _allow_resuming(run: Run, own: Instance, state_dict: object = None) -> None:
    run.heap.set(own, MAY_RESUME, True)


def _mark_renewed(run: Run, value: object, since: int) -> None:
    """Each of a batch's containers stands for those of many batches."""
    for each in sequences.leaves(tuple(value.values()) if isinstance(value, dict) else value):
        if isinstance(each, OneOf):
            _mark_renewed(run, each.options, since)
        if not isinstance(each, containers.Changeable) or each.born < since:
            continue
        if containers.RENEWED not in each.fields:
            run.heap.set(each, containers.RENEWED, True)
            for part in list(each.fields.values()):
                _mark_renewed(run, part, since)
            each.stand_for(run, ())


def _forget_place(run: Run, own: Instance) -> Items:
    """Code that is given a loader may load a state, but leaves the dataset alone."""
    _allow_resuming(run, own)
    return ()


def _loader_length(run: Run, own: object) -> Size:
    dataset = _get(run, own, "dataset")
    if _is_stream(run, dataset) is not False:
        return integers.some_int(run)
    with run.quietly():
        return integers.known_or_some(run, sequences.length(_plan(run, own)[0]))


_define(
    "DataLoader",
    {
        "__iter__": _batches,
        "__len__": _loader_length,
        "load_state_dict": _allow_resuming,
        "<in checkpoint>": _allow_resuming,
        "<forget>": _forget_place,
    },
    _set_up_loader,
)
