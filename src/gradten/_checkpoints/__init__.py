"""Checkpoints: dicts of tensors in safetensors files."""

from gradten._checkpoints.files import load, load_metadata, save
from gradten._checkpoints.parts import Checkpoint

__all__ = ["Checkpoint", "load", "load_metadata", "save"]
