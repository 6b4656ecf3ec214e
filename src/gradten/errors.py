"""The errors that gradten raises, and the one layout of their messages."""

from collections.abc import Iterable
from typing import ClassVar, Self

__all__ = [
    "AllocationError",
    "AnomalyError",
    "ArgumentError",
    "CheckpointError",
    "CheckpointNotFoundError",
    "CompileError",
    "DTypeError",
    "DeviceError",
    "DistributedError",
    "DryRunError",
    "GradientError",
    "LayoutError",
    "LinAlgError",
    "OutOfRangeError",
    "ShapeError",
    "StateError",
    "StructureError",
    "TensorError",
    "TransformError",
    "WorkerError",
    "WriteError",
]


class TensorError(Exception):
    """A refused operation.

    The message gives the operation, the clash, the operands, and a remedy if one is likely::

        matmul: inner dims differ: feature=8 and hidden=16
          left   float32[batch=32, feature=8]
          right  float32[hidden=16, out=4]
    """

    code: ClassVar[str] = "tensor-argument"
    """The error code under which the checker reports the same refusal."""

    def __init__(self, reason: str, *, remedy: str | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.remedy = remedy
        self.operation: str | None = None
        self.operands: tuple[tuple[str, str], ...] = ()

    def during(self, operation: str, operands: Iterable[tuple[str, str]] = ()) -> Self:
        """Name the operation and its labelled operands, unless they are named already."""
        if self.operation is None:
            self.operation = operation
            self.operands = tuple(operands) or self.operands
        return self

    def __str__(self) -> str:
        lines = [f"{self.operation}: {self.reason}" if self.operation else self.reason]
        width = max((len(label) for label, _ in self.operands), default=0)
        lines += [f"  {label:<{width}}  {text}" for label, text in self.operands]
        if self.remedy:
            lines.append(f"  {self.remedy}")
        return "\n".join(lines)


class ShapeError(TensorError):
    """A rank, a size or a dim's name does not fit, or a shape string is malformed."""

    code = "tensor-shape"


class DTypeError(TensorError, TypeError):
    """Dtypes differ, or the operation does not take this one."""

    code = "tensor-dtype"


class DeviceError(TensorError):
    """Devices differ, or the one asked for is not available."""

    code = "tensor-device"


class LayoutError(TensorError):
    """The operation has no kernel for this layout."""

    code = "tensor-layout"


class GradientError(TensorError):
    """There is no gradient to compute, or it could not be computed correctly."""

    code = "tensor-gradient"


class ArgumentError(TensorError, ValueError, TypeError):
    """An argument has a value or a type that the operation cannot use."""


class OutOfRangeError(TensorError, IndexError):
    """An index tensor holds a negative or too large index."""


class LinAlgError(TensorError, RuntimeError):
    """A matrix is singular, not positive definite, or not finite. The message says which one."""


class WriteError(TensorError):
    """An in-place write cannot reach the tensor that it is meant for, or has outdated a copy."""


class DryRunError(TensorError):
    """Values are needed of a tensor that was made in a dry run, and so has none."""


class TransformError(TensorError, RuntimeError):
    """A transform of `gt.func`, such as `vmap`, cannot pass through an operation."""


class CompileError(TensorError):
    """The warning that `gt.compile` runs a function uncompiled, where warnings are errors."""


class AnomalyError(TensorError, FloatingPointError):
    """An operation made a NaN within `detect_anomaly`."""


class StructureError(TensorError, AssertionError):
    """A model lacks a property that `gt.testing` asserts, such as being causal."""


class AllocationError(TensorError, MemoryError):
    """The device cannot hold the result."""


class StateError(TensorError, ValueError):
    """A state dict does not fit what it is loaded into. The message lists every entry at fault."""


class CheckpointError(TensorError, OSError):
    """A file cannot be saved or loaded. `errno` is the system's, if the system refused."""


class CheckpointNotFoundError(CheckpointError, FileNotFoundError):
    """The file to load, or the folder to save in, does not exist."""


class DistributedError(TensorError, RuntimeError):
    """The ranks of a job disagree, one of them is missing, or MPI cannot be used."""


class WorkerError(TensorError, RuntimeError):
    """A loader's worker process has died, has taken too long, or cannot send what it has made."""
