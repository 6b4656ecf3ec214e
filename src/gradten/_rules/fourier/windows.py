"""Rules for the windows in `_ops/fourier/windows.py`."""

from gradten._rules.common.operands import require_dtype
from gradten._rules.common.shape_arguments import as_name
from gradten._rules.common.table import register, rule
from gradten._rules.common.values import as_dtype, as_flag, as_size, check_number
from gradten._rules.create.constants import FLOAT32, new
from gradten._spec import dtypes
from gradten._spec.sizes import Size
from gradten._spec.spec import Axis, Spec


def vector(size: Size, name: object, dtype: object, device: object, requires_grad: object) -> Spec:
    """A new vector of floats."""
    result = new((Axis(as_name(name), size),), as_dtype(dtype, FLOAT32), device, requires_grad)
    require_dtype(result, dtypes.FLOATS, "the result", remedy="pass dtype=gt.float32")
    return result


def _window(
    window_length: object,
    periodic: object = True,
    name: object = None,
    dtype: object = None,
    device: object = None,
    requires_grad: object = False,
) -> Spec:
    as_flag("periodic", periodic)
    return vector(as_size(window_length), name, dtype, device, requires_grad)


hann_window = register("hann_window", _window)
blackman_window = register("blackman_window", _window)
bartlett_window = register("bartlett_window", _window)


@rule
def hamming_window(
    window_length: object,
    periodic: object = True,
    alpha: object = 0.54,
    beta: object = 0.46,
    name: object = None,
    dtype: object = None,
    device: object = None,
    requires_grad: object = False,
) -> Spec:
    check_number("alpha", alpha)
    check_number("beta", beta)
    return _window(window_length, periodic, name, dtype, device, requires_grad)


@rule
def kaiser_window(
    window_length: object,
    periodic: object = True,
    beta: object = 12.0,
    name: object = None,
    dtype: object = None,
    device: object = None,
    requires_grad: object = False,
) -> Spec:
    check_number("beta", beta)
    return _window(window_length, periodic, name, dtype, device, requires_grad)
