"""Rows for `_ops/pointwise/complex_numbers.py`. `test_complex.py` runs the other files' too."""

from tests.ops.operands import MATRIX, VECTOR
from tests.ops.table import NAN, Case, exact, floats


def row(call, **operands):
    """A row in which `z` stands for the complex numbers that `x` and `y` make."""
    call = call.replace("(z", "(gt.complex(x, y)").replace("z.", "gt.complex(x, y).")
    return Case(call, call.replace("gt.", "torch."), half=False, **operands)


PARTS = {"x": MATRIX, "y": MATRIX}
ON_THE_AXES = {"x": exact([0.0, -1.0, 0.0, 2.0]), "y": exact([0.0, 0.0, -3.0, 0.0])}

CASES = [
    row("gt.complex(x, y)", x=MATRIX, y=floats("column=4")),
    row("gt.polar(x, y)", x=floats("row=3 1", 0.1, 2), y=MATRIX),
    row("gt.real(z), z.real, gt.real(x)", **PARTS),
    row("gt.imag(z), z.imag", **PARTS),
    row("gt.conj(z), z.conj().resolve_conj(), x.conj()", **PARTS),
    row("gt.conj_physical(z), z.conj().imag.resolve_neg()", **PARTS),
    row("gt.view_as_real(z)", **PARTS),
    row("gt.view_as_complex(x)", x=floats("seq=3 part=2")),
    row("gt.angle(z)", **PARTS),
    row("gt.angle(x)", x=exact([-2.0, 0.0, 3.0, NAN])),
    row("gt.sgn(z), gt.sgn(x)", **PARTS),
    row("z.abs()", **PARTS),
    row("z.sgn(), z.angle(), z.abs()", **ON_THE_AXES),
    row("gt.isreal(z), x.isreal()", **ON_THE_AXES),
    row("gt.is_complex(z), x.is_complex()", **PARTS),
    row("1j * x, x + 2j, (1 + 1j) / x, x ** 1j", x=floats("seq=5", 0.5, 2)),
    row("z.mul(y), y.div(z), y.sub(z), z.pow(y)", x=VECTOR, y=VECTOR),
]
