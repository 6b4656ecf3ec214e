"""An ordinary error in a right operand causes no other."""
import gradten as gt
from gradten import Float, Tensor


def plain(x: Float[Tensor, "n n"]) -> Float[Tensor, ""]:
    return x.sum()


@gt.checked
def local(x: Float[Tensor, "n n"]) -> Float[Tensor, ""]:
    return x.mean()


x = gt.randn(4, 4)
y = x + gt.pad(gt.missing(x), (3, 0))  # static attr-defined: ...
for objective in (plain, local):
    loss = objective(x) + local("no tensor")  # static arg-type: ...
