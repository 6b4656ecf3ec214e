"""Rules for `fftfreq`, `rfftfreq`, `fftshift` and `ifftshift`."""

from collections.abc import Callable
from contextlib import suppress

from gradten._rules.common.operands import require_dense
from gradten._rules.common.selection import Undecided, positions
from gradten._rules.common.table import register
from gradten._rules.common.values import as_size, check_number
from gradten._rules.fourier.transforms import half_spectrum
from gradten._rules.fourier.windows import vector
from gradten._spec.sizes import Size
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError, ShapeError


def _frequencies(bins: Callable[[Size], Size]) -> Callable[..., Spec]:
    def function(
        n: object,
        d: object = 1.0,
        name: object = None,
        dtype: object = None,
        device: object = None,
        requires_grad: object = False,
    ) -> Spec:
        check_number("d", d)
        if d == 0:
            raise ArgumentError("d cannot be 0", remedy="it is the time between two samples")
        return vector(bins(as_size(n)), name, dtype, device, requires_grad)

    return function


fftfreq = register("fft.fftfreq", _frequencies(lambda n: n))
rfftfreq = register("fft.rfftfreq", _frequencies(half_spectrum))


def _shifted(input: Spec, dim: object = None) -> Spec:
    require_dense(input)
    if dim == ():
        raise ShapeError("no dim is selected", remedy="leave dim out to shift every dim")
    if dim is not None:
        with suppress(Undecided):
            positions(input.shape, dim)
    return input


fftshift = register("fft.fftshift", _shifted)
ifftshift = register("fft.ifftshift", _shifted)
