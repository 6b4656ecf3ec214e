"""Rules for `linear` and `bilinear`."""

from gradten._rules.common.fitting import (
    exact_axes,
    fits,
    floats,
    floats_or_complex,
    last_axes,
    match_shapes,
    one_each,
    require_fit,
)
from gradten._rules.common.table import comparing_sizes, rule
from gradten._spec.spec import Spec


@comparing_sizes
@rule
def linear(input: Spec, weight: Spec, bias: Spec | None = None) -> Spec:
    result = floats_or_complex(input, weight, bias)
    leading, (features,) = last_axes(input, 1, "input")
    outputs, inputs = exact_axes(weight, 2, "weight")
    turned = outputs.size is not None and fits(features, outputs)
    remedy = "weight is [out, in]: is it missing a .mT?" if turned else None
    require_fit("the features of input and weight", features, inputs, remedy)
    one_each(outputs, "output", bias=bias)
    return result.shaped((*leading, outputs))


@rule
def bilinear(input1: Spec, input2: Spec, weight: Spec, bias: Spec | None = None) -> Spec:
    result = floats(input1, input2, weight, bias)
    leading1, (features1,) = last_axes(input1, 1, "input1")
    leading2, (features2,) = last_axes(input2, 1, "input2")
    outputs, inputs1, inputs2 = exact_axes(weight, 3, "weight")
    require_fit("the features of input1 and weight", features1, inputs1)
    require_fit("the features of input2 and weight", features2, inputs2)
    one_each(outputs, "output", bias=bias)
    leading = match_shapes(leading1, leading2, "leading dims differ: {} and {}")
    return result.shaped((*leading, outputs))
