"""The rule of `autocast`."""

from gradten._rules.common.table import Rule
from gradten.errors import ArgumentError


def _only_disabled(enabled: object = True) -> None:
    if enabled is True:
        raise ArgumentError(
            "no operation changes a dtype by itself",
            remedy="pass enabled=False, and convert the model, as with model.to(gt.bfloat16)",
        )


autocast = Rule("autocast", _only_disabled)
