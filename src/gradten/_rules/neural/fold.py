"""The rule of `fold`."""

from gradten._rules.common.fitting import floats, maybe_batched
from gradten._rules.common.table import Rule, alias, rule
from gradten._rules.neural.windows import per_dim, slides, window_count
from gradten._spec.printing import show_item
from gradten._spec.sizes import Size, agree, floor_divide, product
from gradten._spec.spec import Axis, Spec
from gradten.errors import ShapeError


def _taps_and_windows(
    plane: list[Axis], kernel_size: object, dilation: object, padding: object, stride: object
) -> tuple[Size, Size]:
    kernel = per_dim("kernel_size", kernel_size, 2)
    counts = map(window_count, plane, slides(kernel, stride, padding, dilation))
    return product(kernel), product([axis.size for axis in counts])


def _unfold(
    input: Spec, kernel_size: object, dilation: object = 1, padding: object = 0, stride: object = 1
) -> Spec:
    floats(input)
    batch, (channels, *plane) = maybe_batched(input, "channel", "height", "width")
    taps, windows = _taps_and_windows(plane, kernel_size, dilation, padding, stride)
    return input.shaped((*batch, Axis(None, product([channels.size, taps])), Axis(None, windows)))


# In the table, "unfold" is the method, which is another operation in PyTorch too.
unfold_images = Rule("unfold", _unfold)
alias("unfold_images", unfold_images)


@rule
def fold(
    input: Spec,
    output_size: object,
    kernel_size: object,
    dilation: object = 1,
    padding: object = 0,
    stride: object = 1,
) -> Spec:
    floats(input)
    batch, (entries, columns) = maybe_batched(input, "channel * kernel", "window")
    plane = [Axis(None, size) for size in per_dim("output_size", output_size, 2)]
    taps, windows = _taps_and_windows(plane, kernel_size, dilation, padding, stride)
    if isinstance(entries.size, int) and isinstance(taps, int) and entries.size % taps:
        raise ShapeError(f"a column of {show_item(entries)} is no multiple of the kernel's {taps}")
    if not agree(columns.size, windows):
        raise ShapeError(f"output_size has {windows} windows, but input has {show_item(columns)}")
    return input.shaped((*batch, Axis(None, floor_divide(entries.size, taps)), *plane))
