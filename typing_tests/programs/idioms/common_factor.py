"""A common factor cancels in a quotient of sizes."""

import gradten as gt
from gradten import Float, Size, Tensor


@gt.checked
def f(
    x: Float[Tensor, "b t 3*width"],
    cache: Float[Tensor, "b heads past width//heads"] | None,
    width: Size,
    heads: Size,
) -> Float[Tensor, "b heads past+t width//heads"]:
    q, k, v = gt.rearrange(x, "b t (n h c) -> n b h t c", n=3, h=heads).unbind(0)
    reveal_type(k)  # is: Float[b, heads, t, width//heads]
    if cache is not None:
        k = gt.cat([cache, k], 2)
    reveal_type(k * 2)  # is: Float[b, heads, past+t, width//heads]
    return k
