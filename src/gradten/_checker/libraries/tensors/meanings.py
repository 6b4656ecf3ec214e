"""Telling probabilities from their logarithms and from logits, where a loss takes only one."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gradten._checker.libraries.tensors.applying import Application
    from gradten._checker.libraries.tensors.tensor import Meaning, Tensor

_GIVES: dict[str, Meaning] = {
    **dict.fromkeys(("softmax", "sigmoid", "nn.Softmax", "nn.Sigmoid"), "probabilities"),
    **dict.fromkeys(("log_softmax", "logsigmoid", "nn.LogSoftmax"), "log-probabilities"),
    **dict.fromkeys(("linear", "nn.Linear", "nn.Conv1d", "nn.Conv2d", "nn.Conv3d"), "logits"),
}
_CONVERTS: dict[tuple[str, Meaning | None], Meaning] = {
    ("log", "probabilities"): "log-probabilities",
    ("exp", "log-probabilities"): "probabilities",
}
_LAYERS = {
    "nn.CrossEntropyLoss": "cross_entropy",
    "nn.BCEWithLogitsLoss": "binary_cross_entropy_with_logits",
    "nn.BCELoss": "binary_cross_entropy",
    "nn.NLLLoss": "nll_loss",
    "nn.KLDivLoss": "kl_div",
    "nn.CTCLoss": "ctc_loss",
}
# What each operation takes as its first operand. Log-probabilities serve as logits too.
_TAKES: dict[str, Meaning] = {
    "cross_entropy": "logits",
    "binary_cross_entropy_with_logits": "logits",
    "binary_cross_entropy": "probabilities",
    "multinomial": "probabilities",
    "nll_loss": "log-probabilities",
    "kl_div": "log-probabilities",
    "ctc_loss": "log-probabilities",
}
_REMEDIES = {
    "logits": "leave out the softmax or sigmoid, which the loss applies itself",
    "probabilities": "apply softmax or sigmoid first",
    "log-probabilities": "apply log_softmax to the logits",
}


def meaning_of(call: Application, made: Tensor, is_view: bool) -> Meaning | None:
    first = made.operands[0].meaning if made.operands else None
    if call.name in ("mul", "div") and call.first and first != "probabilities":
        # A temperature or a weight changes no sign.
        factor = call.values.get(call.rule.parameters[1])
        return first if isinstance(factor, int | float) and factor > 0 else None
    return first if is_view else _GIVES.get(call.name) or _CONVERTS.get((call.name, first))


def check(call: Application) -> None:
    name = _LAYERS.get(call.name, call.name)
    if name not in _TAKES or not call.tensors:
        return
    # Without a reduction, `nll_loss` also serves to pick out one element of each row.
    if name != "nll_loss" or call.values.get("reduction") != "none":
        _require(call, call.rule.parameters[0], _TAKES[name])
    takes_logarithms = call.values.get("log_target", False)
    if name == "kl_div" and isinstance(takes_logarithms, bool):
        _require(call, "target", "log-probabilities" if takes_logarithms else "probabilities")


def _require(call: Application, parameter: str, wanted: Meaning) -> None:
    operand = next((each for each in call.tensors if each is call.values.get(parameter)), None)
    given = operand.now(call.run) if operand else None
    if given is None or given.meaning in (None, wanted):
        return
    if wanted == "logits" and given.meaning == "log-probabilities":
        return
    call.run.refuse(
        "tensor-argument",
        f"{call.name}: {parameter} must be {wanted}, got {given.meaning}\n  {_REMEDIES[wanted]}",
        notes=origin(given),
    )


def origin(given: Tensor) -> tuple[str, ...]:
    """The note that says where a tensor got its meaning."""
    while given.operation not in _GIVES and given.operands:
        given = given.operands[0]
    return (f"they come from {given.operation} at {given.site}",) if given.site else ()
