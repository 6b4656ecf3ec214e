"""The dtype and the processor that kernels are compiled for.

`compiler.load_module` loads each file of this folder into one of two packages, `kernels.float32`
and `kernels.float64`. The name of its package tells this module the dtype, and Numba treats the
values below as constants of the machine code.
"""

from llvmlite import ir

from gradten._backend.cpu.compiler import processor

SINGLE = __package__ != "gradten._backend.cpu.kernels.float64"
"""Whether the elements are float32."""

ITEMSIZE = 4 if SINGLE else 8
"""The bytes in one element."""

REAL = ir.FloatType() if SINGLE else ir.DoubleType()
"""LLVM's type for one element."""

REGISTER_BYTES, PANEL_BYTES = processor().register_bytes, processor().panel_bytes

FUSES = "+fma" in processor().features.split(",")
"""Whether `Lanes.fma` is sure to round only once."""
