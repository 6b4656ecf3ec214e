"""`FusedBackend.sum_paths` in a few calls of NumPy for each frame. See `kernels/ctc.py`."""

from __future__ import annotations

import numpy as np

from gradten._backend.protocol import Array


def sum_paths(x: Array, skips: Array, frames: Array, lengths: Array, g: Array = None) -> Array:
    times, batch, states = x.shape
    sequences, last = np.arange(batch), 2 * lengths
    # Each row starts with two states that no path reaches.
    alpha = np.full((times + 1, batch, states + 2), -np.inf, x.dtype)
    alpha[0, :, 2] = 0
    stays, barred = alpha[..., 2:], skips != 0
    for scores, same, near, far, new in zip(
        x, stays, alpha[..., 1:-1], alpha[..., :-2], stays[1:], strict=False
    ):
        np.logaddexp(same, near, new)
        np.logaddexp(new, np.where(barred, skips, far), new)
        new += scores
    totals = np.logaddexp(alpha[frames, sequences, last + 1], alpha[frames, sequences, last + 2])
    if g is None:
        return totals
    # The frames and states beyond a sequence's own may hold any values.
    counts = np.arange(times)[:, None, None] < frames[:, None]
    counts = counts & (np.arange(states) <= last[:, None]) & (totals != -np.inf)[:, None]
    x, beta = np.where(counts, x, -np.inf), np.empty(x.shape, x.dtype)
    ends = np.full((times + 1, batch, states), -np.inf, x.dtype)
    ends[frames, sequences, last] = ends[frames, sequences, np.maximum(last - 1, 0)] = 0
    later, jumps = np.full((2, batch, states + 2), -np.inf, x.dtype)
    same, near, far, own = later[:, :-2], later[:, 1:-1], jumps[:, 2:], jumps[:, :-2]
    for scores, end, new in zip(x[::-1], ends[::-1], beta[::-1], strict=False):
        np.add(same, skips, own)
        np.logaddexp(np.logaddexp(same, near, new), far, new)
        np.add(np.maximum(new, end, out=new), scores, same)
    # A share is at most 1, but the rounding of huge scores could make it overflow.
    shares = np.exp(np.minimum(stays[1:] + beta - totals[:, None], 0))
    return np.where(counts, shares * g[:, None], 0)
