"""Rules for the operations in `_ops/neural/functional.py`."""

from gradten._rules.common.shapes import total_size
from gradten._rules.common.table import rule_in
from gradten._rules.index import embedding as lookups
from gradten._rules.pointwise import activations
from gradten._spec import dtypes
from gradten._spec.spec import Spec
from gradten.errors import DTypeError


@rule_in("nn.functional")
def embedding(
    input: Spec,
    weight: Spec,
    padding_idx: object = None,
    max_norm: object = None,
    norm_type: object = 2.0,
    scale_grad_by_freq: object = False,
    sparse: object = False,
) -> Spec:
    if input.dtype <= dtypes.FLOATS and weight.dtype <= dtypes.INDICES:
        raise DTypeError(
            "input must hold indices", remedy="the indices come first, then the weight"
        )
    return lookups.embedding.function(
        weight, input, padding_idx, scale_grad_by_freq, sparse, max_norm, norm_type
    )


@rule_in("nn.functional")
def prelu(input: Spec, weight: Spec) -> Spec:
    slopes = total_size(weight.shape)
    if slopes == 1 or not isinstance(slopes, int):
        return activations.prelu.function(input, weight.shaped(()))
    return activations.prelu.function(input, weight, 1)
