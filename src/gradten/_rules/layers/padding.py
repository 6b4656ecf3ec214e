"""Rules for the padding layers."""

from gradten._rules.common.fitting import maybe_batched
from gradten._rules.common.table import Rule
from gradten._rules.common.values import UNKNOWN, Repeated, Unknown
from gradten._rules.layers.parts import functional
from gradten._rules.neural.windows import SPATIAL
from gradten._rules.shape.padding import pad
from gradten._spec.spec import Spec
from gradten.errors import ArgumentError

_MODES = {
    "Zero": "constant",
    "Constant": "constant",
    "Reflection": "reflect",
    "Replication": "replicate",
    "Circular": "circular",
}


def _padding(rank: int, mode: str) -> Rule[Spec]:
    def padded(input: Spec, padding: object, value: object = None) -> Spec:
        amounts = padding if isinstance(padding, tuple) else (padding,) * 2 * rank
        if mode != "constant":
            maybe_batched(input, "channel", *SPATIAL[rank])
            if padding == UNKNOWN or any(isinstance(each, Repeated) for each in amounts):
                amounts = (Unknown(int),) * 2 * rank
            if len(amounts) != 2 * rank:
                raise ArgumentError(f"padding must be 1 or {2 * rank} amounts, got {len(amounts)}")
        elif padding == UNKNOWN:
            # As in PyTorch, these layers take amounts for any number of dims.
            return pad.function(input, padding, mode, value)
        return pad.function(input, amounts, mode, value)

    return Rule("pad", padded)


for _kind, _mode in _MODES.items():
    for _rank in SPATIAL:
        functional(f"{_kind}Pad{_rank}d", _padding(_rank, _mode))
