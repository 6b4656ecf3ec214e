"""Checkpoints: dicts of tensors in safetensors files.

`files` has `save` and `load`, and `parts` the class `Checkpoint`. `encoding` turns tensors into
arrays and metadata, which `container` writes and reads with `elements` and `checksums`. `shards`
reads indexes, and `settings` knows an optimiser's keys.
"""

from gradten._checkpoints.files import load, load_metadata, save
from gradten._checkpoints.parts import Checkpoint

__all__ = ["Checkpoint", "load", "load_metadata", "save"]
