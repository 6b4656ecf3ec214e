"""`@checked`: a signature, verified on each call."""

from gradten._checking.decorator import checked, recording_sizes

__all__ = ["checked", "recording_sizes"]
