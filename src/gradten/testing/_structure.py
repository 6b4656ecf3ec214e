"""Assertions on which positions of a model's inputs may reach which positions of its outputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

import gradten as gt
from gradten._core.boundary import during, public
from gradten._core.dispatch import require_tensor
from gradten._tensor import Tensor
from gradten.errors import ArgumentError, DTypeError, ShapeError
from gradten.testing._experiment import Experiment
from gradten.testing._subject import Subject, values_of
from gradten.testing._varying import inputs_along, inputs_under

InputDims: TypeAlias = int | str | Sequence[int | str | None]

_MOST_CUTS = 16


@public
def assert_independent(
    model: Callable[..., object],
    /,
    *inputs: object,
    dim: InputDims,
    output_dim: int | str | None = None,
    **keywords: object,
) -> None:
    """Assert that each position of the outputs along `dim` depends on no other of the inputs.

    The model is called as `model(*inputs, **keywords)`, about `2 * log2(size) + 3` times, and is
    left as it was. A `StructureError` names the first operation that mixes the positions.

    >>> x = gt.randn(batch=4, feature=3)
    >>> gt.testing.assert_independent(gt.nn.Linear(3, 2), x, dim="batch")
    >>> try:
    ...     gt.testing.assert_independent(lambda x: x - x.mean("batch"), x, dim="batch")
    ... except gt.StructureError as error:
    ...     print(dict(error.operands)["operation"])
    mean
    """
    subject = _subject("assert_independent", model, inputs, keywords)
    with during("assert_independent"):
        test = Experiment(subject, inputs_along(subject, dim, False), False)
        test.place_outputs(output_dim)
    # Any two positions differ in some bit, so each is varied while each other one is not.
    index = np.arange(test.count)
    bits = range((test.count - 1).bit_length())
    test.run("assert_independent", [(index >> bit) % 2 == on for bit in bits for on in (1, 0)])


@public
def assert_causal(
    model: Callable[..., object],
    /,
    *inputs: object,
    dim: InputDims,
    output_dim: int | str | None = None,
    visible: Callable[[int], int] | None = None,
    **keywords: object,
) -> None:
    """Assert that no position of the outputs along `dim` depends on a later one of the inputs.

    `visible(i)` may give the last input position that output position `i` is allowed to see. The
    model is called as `model(*inputs, **keywords)`, about 20 times at most, and is left as it was.
    A `StructureError` names the first operation that lets the future in.

    >>> x = gt.randn(batch=2, seq=5)
    >>> gt.testing.assert_causal(lambda x: x.cumsum("seq"), x, dim="seq")
    >>> try:
    ...     gt.testing.assert_causal(lambda x: x.cumsum("seq") / x.sum(), x, dim="seq")
    ... except gt.StructureError as error:
    ...     print(dict(error.operands)["operation"])
    sum
    """
    subject = _subject("assert_causal", model, inputs, keywords)
    with during("assert_causal"):
        if not (visible is None or callable(visible)):
            raise ArgumentError(f"visible must be a function, got {type(visible).__name__}")
        test = Experiment(subject, inputs_along(subject, dim, True), True)
        test.place_outputs(output_dim, visible)
        lasts = [p[-1].last for found in test.placements.values() for p in found]
        cuts = [cut for cut in np.unique(np.concatenate(lasts)) + 1 if cut < test.count]
        if not cuts:
            raise ShapeError("every output may see the whole input", remedy="use a longer one")
    if len(cuts) > _MOST_CUTS:
        # A leak within blocks shows at the first cuts, and one at a block's end among the others.
        spread = np.random.default_rng(0).choice(cuts[6:-2], _MOST_CUTS - 8, replace=False)
        cuts = [*cuts[:6], *sorted(spread), *cuts[-2:]]
    test.run(
        "assert_causal", [np.arange(test.count) >= cut for cut in cuts * (1 + (len(cuts) < 2))]
    )


@public
def assert_ignores_masked(
    model: Callable[..., object],
    /,
    *inputs: object,
    masked: Tensor,
    output_dim: int | str | None = None,
    **keywords: object,
) -> None:
    """Assert that the inputs where `masked` is true reach no output, except at those positions.

    `masked` has some dims of the input, such as `[batch, seq]`, and is not passed to the model.
    That is called as `model(*inputs, **keywords)`, about 7 times, and is left as it was. A
    `StructureError` names the first operation that takes a masked position in.

    >>> x, padding = gt.randn(2, 3), gt.tensor([[False, False, True], [False, True, True]])
    >>> gt.testing.assert_ignores_masked(lambda x: (x * ~padding).sum(1), x, masked=padding)
    >>> try:
    ...     gt.testing.assert_ignores_masked(lambda x: x.softmax(1) * ~padding, x, masked=padding)
    ... except gt.StructureError as error:
    ...     print(dict(error.operands)["operation"])
    softmax
    """
    with during("assert_ignores_masked"):
        require_tensor(masked, "masked")
        if masked.dtype is not gt.bool:
            raise DTypeError(
                f"masked must be a bool tensor, got {masked._describe()}",
                remedy="make it true at the positions to ignore, as in attention_mask == 0",
            )
        if not masked.any() or masked.all():
            raise ArgumentError("masked must be true at some positions, and false at others")
    subject = _subject("assert_ignores_masked", model, inputs, keywords)
    with during("assert_ignores_masked"):
        kept = [i for i, size in enumerate(masked.shape) if size > 1]
        squeezed = masked.unnamed().reshape([masked.shape[i] for i in kept])
        squeezed = squeezed.named(*(masked.names[i] for i in kept))
        test = Experiment(subject, inputs_under(subject, squeezed), True, keeps_masks=True)
        test.place_outputs(output_dim)
    test.run("assert_ignores_masked", [values_of(squeezed)] * 4)


def _subject(
    name: str,
    model: Callable[..., object],
    inputs: tuple[object, ...],
    keywords: Mapping[str, object],
) -> Subject:
    with during(name):
        return Subject(model, inputs, keywords)
