"""The rule of `data.batches`."""

from dataclasses import replace

from gradten._rules.common.fitting import require_fit
from gradten._rules.common.operands import require_dense
from gradten._rules.common.selection import Undecided, axis_at, find_axis
from gradten._rules.common.shapes import as_count, replace_item
from gradten._rules.common.table import rule
from gradten._rules.common.values import Repeated, as_device, as_flag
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
