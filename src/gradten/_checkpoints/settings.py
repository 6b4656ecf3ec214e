"""Which entries are the settings of an optimiser, a schedule or a scaler.

`gt.load(dtype=...)` is meant for weights, and leaves these as they are: in bfloat16, Adam's 0.999
would be 1. They are known by their keys, which every release and every other tool keeps.
"""

from __future__ import annotations

import re
from collections.abc import Collection

_OPTION = re.compile(r"param_groups\.\d+\.[^.]+\Z")
# Such names could be a model's, so each counts only beside the counter that is saved with it.
_COUNTERS = {
    "base_lrs": "last_epoch",
    "last_lrs": "last_epoch",
    "best": "num_bad_epochs",
    "scale": "good_steps",
}


def is_setting(key: str, keys: Collection[str]) -> bool:
    """Whether `key`, one of a checkpoint's `keys`, holds a setting. Any prefix may come first."""
    return bool(_OPTION.search(key)) or any(
        key.endswith(name) and key.removesuffix(name) + counter in keys
        for name, counter in _COUNTERS.items()
    )
