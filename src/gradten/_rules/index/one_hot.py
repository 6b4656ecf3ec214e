"""The rule of `one_hot`."""

from gradten._rules.common.operands import combine, require_dtype
from gradten._rules.common.shapes import as_count
from gradten._rules.common.table import rule
from gradten._spec import dtypes
from gradten._spec.sizes import is_python_int
from gradten._spec.spec import ANY_SHAPE, Axis, Spec


@rule
def one_hot(input: Spec, num_classes: object = -1) -> Spec:
    require_dtype(input, dtypes.INDICES, remedy="convert it with .to(gt.int64)")
    inferred = is_python_int(num_classes) and num_classes == -1
    classes = None if inferred else as_count("num_classes", num_classes, 1)
    result = combine(input, dtype=dtypes.only(dtypes.int64))
    return (
        result if input.shape == ANY_SHAPE else result.shaped((*input.shape, Axis(None, classes)))
    )
