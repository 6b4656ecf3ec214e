"""The methods of a tensor, gathered from the modules that define the operations."""

from gradten._ops.convert import (
    checked,
    copies,
    dtype_device,
    names,
    other_libraries,
    sparse,
    to_python,
)
from gradten._ops.create import constants, from_data, random
from gradten._ops.index import gather, getitem, masks, scatter, slicing
from gradten._ops.linalg import added_products, diagonals, products
from gradten._ops.pointwise import (
    activations,
    arithmetic,
    clamping,
    comparison,
    complex_numbers,
    exp_log,
    logic,
    rounding,
    special,
    trigonometry,
)
from gradten._ops.reduce import (
    any_all,
    counting,
    cumulative,
    logsumexp,
    min_max,
    norms,
    prod,
    quantiles,
    softmax,
    sorting,
    sum_mean,
    variance,
)
from gradten._ops.shape import expand, flip_roll, repeat, reshape, splitting, transpose
from gradten._ops.training import gradients, state
from gradten._ops.write import assignment, in_place, requires_grad
from gradten._tensor import absent, pickling


class Methods(
    absent.Methods,
    activations.Methods,
    added_products.Methods,
    any_all.Methods,
    arithmetic.Methods,
    assignment.Methods,
    checked.Methods,
    clamping.Methods,
    comparison.Methods,
    complex_numbers.Methods,
    constants.Methods,
    copies.Methods,
    counting.Methods,
    cumulative.Methods,
    diagonals.Methods,
    dtype_device.Methods,
    exp_log.Methods,
    expand.Methods,
    flip_roll.Methods,
    from_data.Methods,
    gather.Methods,
    getitem.Methods,
    gradients.Methods,
    in_place.Methods,
    logic.Methods,
    logsumexp.Methods,
    masks.Methods,
    min_max.Methods,
    names.Methods,
    norms.Methods,
    other_libraries.Methods,
    pickling.Methods,
    prod.Methods,
    products.Methods,
    quantiles.Methods,
    random.Methods,
    repeat.Methods,
    requires_grad.Methods,
    reshape.Methods,
    rounding.Methods,
    scatter.Methods,
    slicing.Methods,
    softmax.Methods,
    sorting.Methods,
    sparse.Methods,
    special.Methods,
    splitting.Methods,
    state.Methods,
    sum_mean.Methods,
    to_python.Methods,
    transpose.Methods,
    trigonometry.Methods,
    variance.Methods,
):
    __slots__ = ()
