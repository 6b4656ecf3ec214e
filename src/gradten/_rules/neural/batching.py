"""The rule of `pad_sequence`."""

from gradten._rules.alignment import around
from gradten._rules.structure.joining import cat, members
from gradten._rules.table import rule
from gradten._rules.values import as_choice, as_flag, check_fits, check_number
from gradten._spec.sizes import Size
from gradten._spec.spec import ANY_NAME, Axis, Spec


def _longest(sizes: list[Size], counted: bool) -> Size:
    if len(set(sizes)) == 1:
        return sizes[0]
    numbers = [size for size in sizes if isinstance(size, int)]
    return max(numbers) if counted and numbers == sizes else None


@rule
def pad_sequence(
    sequences: object,
    batch_first: object = False,
    padding_value: object = 0,
    padding_side: object = "right",
) -> Spec:
    specs, counted = members(sequences)
    first = as_flag("batch_first", batch_first)
    as_choice("padding_side", padding_side, ("left", "right"))
    lengths = [around(x.shape, 1, 0, "a sequence")[0][0].size for x in specs]
    joined = cat.function(sequences, 0)
    check_number("padding_value", padding_value)
    check_fits(padding_value, joined.dtype)
    (steps,), rest, _ = around(joined.shape, 1, 0, "a sequence")
    time = Axis(steps.name, _longest(lengths, counted))
    batch = Axis(None, len(specs) if counted else None)
    if first is None:
        time = batch = Axis(ANY_NAME, None)
    return joined.shaped((batch, time, *rest) if first else (time, batch, *rest))
