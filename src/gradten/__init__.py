"""Tensors whose mistakes are found before the code runs."""

# ruff: noqa: F405
from typing import TYPE_CHECKING

__version__ = "0.1.0"

__all__ = [
    "CPU",
    "CUDA",
    "AllocationError",
    "ArgumentError",
    "BFloat16",
    "Bool",
    "Config",
    "DType",
    "DTypeError",
    "Dense",
    "DeviceError",
    "Dim",
    "Float",
    "Float16",
    "Float32",
    "Float64",
    "Generator",
    "GradientError",
    "Inexact",
    "Int",
    "Int8",
    "Int16",
    "Int32",
    "Int64",
    "Integer",
    "LayoutError",
    "Num",
    "OutOfRangeError",
    "Real",
    "Shape",
    "ShapeError",
    "Shaped",
    "Size",
    "Sparse",
    "Tensor",
    "TensorError",
    "UInt",
    "UInt8",
    "Unchecked",
    "WithGradient",
    "WithoutGradient",
    "add",
    "arange",
    "bfloat16",
    "celu",
    "checked",
    "cross_entropy",
    "div",
    "elu",
    "embedding",
    "eq",
    "exp",
    "eye",
    "flatten",
    "float16",
    "float32",
    "float64",
    "from_numpy",
    "full",
    "ge",
    "gelu",
    "gelu_new",
    "get_num_threads",
    "grad",
    "gt",
    "hardswish",
    "hardtanh",
    "int8",
    "int16",
    "int32",
    "int64",
    "is_grad_enabled",
    "le",
    "leaky_relu",
    "log",
    "log_softmax",
    "lt",
    "manual_seed",
    "matmul",
    "mean",
    "mse_loss",
    "mul",
    "ne",
    "neg",
    "no_grad",
    "one_hot_error",
    "ones",
    "parameter",
    "prelu",
    "probability_cross_entropy",
    "rand",
    "randint",
    "randn",
    "relu",
    "reshape",
    "selu",
    "set_num_threads",
    "sigmoid",
    "softmax",
    "sqrt",
    "squared_error",
    "sub",
    "tanh",
    "tensor",
    "threshold",
    "transpose",
    "uint8",
    "unchecked",
    "vjp",
    "where",
    "zeros",
]

if TYPE_CHECKING:
    from gradten import nn as nn
    from gradten import testing as testing
    from gradten._api import *  # noqa: F403

    # Not in `__all__`, where they would shadow builtins under `import *`.
    from gradten._api import abs as abs
    from gradten._api import bool as bool
    from gradten._api import pow as pow
    from gradten._api import sum as sum
else:
    # Hidden from checkers, or every misspelt name would pass. Lazy, since the mypy plugin is part
    # of this package and must not load NumPy.

    def __getattr__(name):
        from importlib import import_module

        if name in ("errors", "formula", "nn", "rules", "testing"):
            return import_module(f"gradten.{name}")
        if not name.startswith("_") and name not in ("backend", "mypy"):
            exported = vars(import_module("gradten._api"))
            globals().update({key: value for key, value in exported.items() if key[0] != "_"})
            if name in exported:
                return exported[name]
        raise AttributeError(f"module 'gradten' has no attribute {name!r}")

    def __dir__():
        from importlib import import_module

        exported = [name for name in vars(import_module("gradten._api")) if name[0] != "_"]
        return sorted([*exported, "__version__", "nn", "testing"])
