"""The names of `cupyx.scipy.special` that gradten uses."""

from scipy import special

from tests.emulator.arrays import on_device

_AS_IN_SCIPY = "erfcx gammainc gammaincc i0 i0e i1 i1e log_ndtr ndtri zeta"

NAMES = {name: on_device(getattr(special, name)) for name in _AS_IN_SCIPY.split()}
