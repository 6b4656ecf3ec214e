"""The dtype and the processor that kernels are compiled for.

`compiler.load_module` loads each file of this folder into a package for each dtype, such as
`kernels.float32`. The name of its package tells this module the dtype, and Numba treats the values
below as constants of the machine code.
"""

from llvmlite import ir

from gradten._backend.cpu.compiler import processor

DTYPE = str(__package__).rpartition(".")[2]
HALF = DTYPE in ("float16", "bfloat16")
"""Whether arrays hold 16-bit floats, which `stored` reads and writes."""

SINGLE = DTYPE != "float64"
"""Whether the elements that are computed with are float32."""

ITEMSIZE = 4 if SINGLE else 8
"""The bytes in one element."""

STORED_SIZE = 2 if HALF else ITEMSIZE
"""The bytes that one element takes in an array."""

REAL = ir.FloatType() if SINGLE else ir.DoubleType()
"""LLVM's type for one element."""

REGISTER_BYTES, PANEL_BYTES = processor().register_bytes, processor().panel_bytes

FUSES = "+fma" in processor().features.split(",")
"""Whether `Lanes.fma` is sure to round only once."""

MULTIPLIES_PAIRS = DTYPE == "bfloat16" and "+avx512bf16" in processor().features.split(",")
"""Whether one instruction multiplies two pairs of 16-bit floats, and adds both products."""
