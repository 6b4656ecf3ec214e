"""Tensors whose mistakes are found before the code runs."""

from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from gradten import accelerator as accelerator
    from gradten import amp as amp
    from gradten import autograd as autograd
    from gradten import cuda as cuda
    from gradten import data as data
    from gradten import distributed as distributed
    from gradten import distributions as distributions
    from gradten import einops as einops
    from gradten import errors as errors
    from gradten import fft as fft
    from gradten import formula as formula
    from gradten import func as func
    from gradten import interop as interop
    from gradten import jit as jit
    from gradten import linalg as linalg
    from gradten import nn as nn
    from gradten import optim as optim
    from gradten import rules as rules
    from gradten import special as special
    from gradten import testing as testing
    from gradten import utils as utils
    from gradten._exports.neural import *  # noqa: F403
    from gradten._exports.operations import *  # noqa: F403
    from gradten._exports.tools import *  # noqa: F403
else:
    # Checkers must not see `__getattr__`, or they would accept every misspelt name. The exports are
    # loaded on first use, because the checker is part of this package and must not load NumPy.

    _MODULES = (
        "accelerator",
        "amp",
        "autograd",
        "cuda",
        "data",
        "distributed",
        "einops",
        "distributions",
        "errors",
        "fft",
        "formula",
        "func",
        "interop",
        "jit",
        "linalg",
        "nn",
        "optim",
        "rules",
        "special",
        "testing",
        "utils",
    )

    _PARTS = tuple(f"gradten._exports.{part}" for part in ("operations", "neural", "tools"))

    def __getattr__(name):
        from importlib import import_module

        if name in _MODULES:
            return import_module(f"gradten.{name}")
        if name in ("load_ipython_extension", "unload_ipython_extension"):
            return getattr(import_module("gradten._frontends.notebook.extension"), name)
        if name in ("_unpickle_values", "_unpickle_tensor"):
            return getattr(import_module("gradten._tensor.pickling"), name)
        if name == "__all__":
            # `from gradten import *` must not hide a builtin such as `sum`, or the alias `gt`.
            hidden = {*vars(import_module("builtins")), "gt", *_MODULES}
            return [each for each in __dir__() if each[0] != "_" and each not in hidden]
        if not name.startswith("_") and name != "mypy":
            for part in _PARTS:
                with import_module("gradten._lazy").pause_garbage_collector():
                    exported = vars(import_module(part))
                # A name that the program has patched keeps its new value.
                for key in (key for key in exported if key[0] != "_"):
                    globals().setdefault(key, exported[key])
                if name in exported:
                    return exported[name]
        advice = import_module("gradten._spec.absent").IN_GRADTEN
        if name[:1] != "_" and name not in advice and hasattr(globals().get("Tensor"), name):
            advice = {name: f"it is a member of tensors, so write x.{name}"}
        remedy = f": {advice[name]}" if name in advice else ""
        raise AttributeError(f"module 'gradten' has no attribute {name!r}{remedy}")

    def __dir__():
        from importlib import import_module

        exported = [name for part in _PARTS for name in vars(import_module(part)) if name[0] != "_"]
        return sorted([*exported, "__version__", *_MODULES])
