"""Sequences of several lengths."""

from typing import TYPE_CHECKING

from gradten._ops.shape.padding import pad_sequence
from gradten._spec.absent import IN_RNN_UTILS

__all__ = ["pad_sequence"]

if not TYPE_CHECKING:
    # A type checker that saw this function would accept every misspelt name.
    def __getattr__(name):
        reason = f"module {__name__!r} has no attribute {name!r}"
        if name in IN_RNN_UTILS:
            # An import would hide the advice of an `AttributeError`.
            raise ImportError(f"{reason}: {IN_RNN_UTILS[name]}")
        raise AttributeError(reason)
