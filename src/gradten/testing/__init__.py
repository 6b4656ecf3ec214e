"""Help for testing code that is written on gradten."""

from gradten.testing._gradcheck import gradcheck, gradgradcheck
from gradten.testing._gradient_flow import assert_gradients_flow
from gradten.testing._structure import assert_causal, assert_ignores_masked, assert_independent

__all__ = [
    "assert_causal",
    "assert_gradients_flow",
    "assert_ignores_masked",
    "assert_independent",
    "gradcheck",
    "gradgradcheck",
]
