"""Running NumPy without its floating-point warnings.

NumPy keeps its error state in a context variable. Entering `np.errstate` costs more than a small
kernel does, while running in a copy of a prepared context costs a tenth of that. It must be a
copy, because a context cannot be entered by two threads.
"""

from contextvars import Context

import numpy as np

from gradten._backend.protocol import Array, Kernel

_CONTEXT = Context()
_CONTEXT.run(np.seterr, all="ignore")

silence = _CONTEXT.copy
"""`silence().run(function, *arguments)` calls `function` with every warning off."""

_STRICT_CONTEXT = Context()
_STRICT_CONTEXT.run(np.seterr, all="raise")

strict = _STRICT_CONTEXT.copy
"""Like `silence`, but raises `FloatingPointError` wherever NumPy would warn."""


def quiet(kernel: Kernel) -> Kernel:
    """`kernel`, with every floating-point warning off."""

    def run(*arguments: Array, **options: Array) -> Array:
        return silence().run(kernel, *arguments, **options)

    return run
