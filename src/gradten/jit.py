"""The marks that PyTorch code carries for TorchScript, so that such code runs here as it is.

gradten has no TorchScript, and `gt.compile` needs no marks. So each function here does what its
namesake does while nothing is being scripted.
"""

from typing import TypeVar

__all__ = ["annotate", "export", "ignore", "is_scripting", "is_tracing", "script", "unused"]

_T = TypeVar("_T")


def is_scripting() -> bool:
    """Whether TorchScript is running the code, which is never so."""
    return False


def is_tracing() -> bool:
    """Whether TorchScript is tracing the code, which is never so."""
    return False


def annotate(the_type: object, the_value: _T) -> _T:
    """The value, unchanged."""
    return the_value


def script(obj: _T) -> _T:
    """The function or the module, unchanged. For speed, use `gt.compile`.

    >>> gt.jit.script(gt.relu) is gt.relu
    True
    """
    return obj


export = ignore = unused = script
