"""Saving memory by computing activations again in the backward pass."""

from gradten._extending.checkpointing import checkpoint, checkpoint_sequential

__all__ = ["checkpoint", "checkpoint_sequential"]
