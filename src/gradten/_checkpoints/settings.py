"""Which entries belong to an optimiser, a schedule or a scaler, and must not be rounded as weights.

In bfloat16, Adam's 0.999 would be 1, and in float16 most of its moments would be 0. Such entries
are known by their keys, which every release and every other tool keeps.
"""

import re
from collections.abc import Collection

from gradten._ops.training.nested_state import VALUES

_OPTION = re.compile(r"param_groups\.\d+\.[^.]+\Z")
_MOMENT = re.compile(
    r"state\.\d+\.(exp_avg|(max_)?exp_avg_sq|momentum_buffer|master"
    r"|square_avg|grad_avg|sum|exp_inf|acc_delta|mu_product)\Z"
)
# A model could have such keys too, so each counts only beside the counter that is saved with it.
_COUNTERS = {
    "base_lrs": "last_epoch",
    "last_lrs": "last_epoch",
    "best": "num_bad_epochs",
    "scale": "good_steps",
}


def is_moment(key: str) -> bool:
    """Whether `key` holds what an optimiser keeps in float32 even for a parameter of 16 bits."""
    return bool(_MOMENT.search(key))


def is_setting(key: str, keys: Collection[str]) -> bool:
    """Whether `key`, one of a checkpoint's `keys`, holds a setting. Any prefix may come first."""
    # The owner of nested values, such as a user's optimiser, restores their dtypes itself.
    prefixes = ["", *(key[: dot.end()] for dot in re.finditer(r"\.", key))]
    if any(prefix + VALUES in keys for prefix in prefixes):
        return True
    return bool(_OPTION.search(key)) or any(
        key.endswith(name) and key.removesuffix(name) + counter in keys
        for name, counter in _COUNTERS.items()
    )
