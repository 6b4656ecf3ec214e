"""`@checked`: a signature, verified on each call."""

from gradten._annotations.checked.decorator import checked, recording_sizes

__all__ = ["checked", "recording_sizes"]
