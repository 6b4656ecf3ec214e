"""The rules of `data.batches`, and of the datasets and the loader in `utils.data`."""

import math
from collections.abc import Sequence
from dataclasses import replace

from gradten._rules.common.fitting import require_fit
from gradten._rules.common.operands import require_dense
from gradten._rules.common.selection import Undecided, axis_at, find_axis
from gradten._rules.common.shapes import as_count, replace_item
from gradten._rules.common.table import Rule, rule
from gradten._rules.common.values import Foreign, Repeated, as_device, as_flag
from gradten._spec.sizes import Size
from gradten._spec.spec import ANY_SHAPE, UNCHECKED, Axis, Spec
from gradten.errors import ArgumentError


@rule
def batches(
    tensors: object,
    batch_size: object,
    dim: object = 0,
    drop_last: object = False,
    device: object = None,
    shard: object = None,
    fresh: Size = None,
) -> Repeated:
    """The batches, each a tensor or a tuple. `fresh` is their size if it may differ among them."""
    size = as_count("batch_size", batch_size, 1)
    even = as_flag("drop_last", drop_last)
    tensors = tensors if isinstance(tensors, tuple) else (tensors,)
    if any(isinstance(x, Repeated) for x in tensors):
        return Repeated(Repeated(UNCHECKED))
    if not tensors:
        raise ArgumentError("there is nothing to batch")
    specs = [x if isinstance(x, Spec) else UNCHECKED for x in tensors]
    require_dense(*specs)
    places = [_place(x, dim) for x in specs]
    axes = [axis_at(x.shape, at) for x, at in zip(specs, places, strict=True) if at is not None]
    for index, axis in enumerate(axes):
        for other in axes[:index]:
            require_fit("the dims to batch", other, axis)
        if isinstance(axis.size, int) and isinstance(size, int) and shard is None:
            even = even or axis.size % size == 0

    def batch(x: Spec, at: int | None) -> Spec:
        moved = replace(x, device=as_device(device, x.device))
        if at is None:
            return moved.shaped(ANY_SHAPE)
        rows = Axis(axis_at(x.shape, at).name, size if even and size is not None else fresh)
        return moved.shaped(replace_item(x.shape, at, rows))

    first, *others = map(batch, specs, places)
    return Repeated((first, *others) if others else first)


def _place(x: Spec, dim: object) -> int | None:
    try:
        return find_axis(x.shape, dim)[0]
    except Undecided:
        return None


def _tensor_dataset(tensors: object) -> None:
    if tensors == ():
        raise ArgumentError("there are no tensors")
    batches.function(tensors, 1)


def _data_loader(
    is_stream: object,
    batch_size: object,
    shuffle: object,
    has_sampler: object,
    has_batch_sampler: object,
    num_workers: object,
    drop_last: object,
    timeout: object,
    prefetch_factor: object,
) -> None:
    """Refuse options that contradict each other. A flag that is not `True` may be unknown."""
    size = None if batch_size is None else as_count("batch_size", batch_size, 1)
    as_count("num_workers", num_workers)
    if prefetch_factor is not None:
        as_count("prefetch_factor", prefetch_factor, 1)
    if isinstance(timeout, Foreign | str | None) or (
        isinstance(timeout, int | float) and not timeout >= 0
    ):
        raise ArgumentError(f"timeout must be a number of seconds, or 0, got {timeout!r}")
    given = {"shuffle": shuffle, "sampler": has_sampler, "batch_sampler": has_batch_sampler}
    orders = [name for name, flag in given.items() if flag is True]
    if is_stream is True and orders:
        raise ArgumentError(
            f"an iterable dataset has no indices, and so takes no {orders[0]}",
            remedy="let its __iter__ choose the order",
        )
    if len(orders) > 1:
        raise ArgumentError(
            f"{orders[0]} and {orders[1]} both choose the order", remedy=f"leave out {orders[0]}"
        )
    if has_batch_sampler is True and (drop_last is True or (isinstance(size, int) and size > 1)):
        raise ArgumentError(
            "batch_sampler makes the batches", remedy="leave out batch_size and drop_last"
        )
    if batch_size is None and drop_last is True:
        raise ArgumentError("drop_last needs a batch_size")


TensorDataset = Rule("TensorDataset", _tensor_dataset)
DataLoader = Rule("DataLoader", _data_loader)


def split_counts(total: int, lengths: Sequence[object]) -> list[int]:
    """The sizes of the parts of `random_split`. The first parts get what rounding leaves over."""
    shares = [each for each in lengths if isinstance(each, int | float) and each >= 0]
    if len(shares) < len(lengths):
        raise ArgumentError(f"lengths must be numbers from 0 up, got {list(lengths)}")
    if math.isclose(sum(shares), 1):
        counts = [math.floor(total * share) for share in shares]
        for place in range(total - sum(counts)):
            counts[place % len(counts)] += 1
        return counts
    if sum(shares) != total or not all(isinstance(share, int) for share in shares):
        raise ArgumentError(
            f"lengths must be ints that add up to the dataset's {total} items, "
            f"or fractions that add up to 1, got {shares}"
        )
    return [int(share) for share in shares]
