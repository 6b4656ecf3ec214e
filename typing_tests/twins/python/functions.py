"""Closures, decorators, `partial`, starred arguments and recursion."""

from functools import lru_cache, partial, reduce, wraps

import gradten as gt
from gradten import nn


def flattening(function):
    @wraps(function)
    def wrapper(x, *args, **kwargs):
        return function(x.flatten(1), *args, **kwargs)  # bug: return function(x, *args, **kwargs)

    return wrapper


def make_scorer(width):
    layer = nn.Linear(width, 2)

    @flattening
    def score(x, *, temperature=1.0):
        return layer(x) / temperature

    return score


@lru_cache
def positions(length):
    return gt.arange(length).float()  # bug: return gt.arange(length + 1).float()


def tower(*widths, **options):
    if len(widths) == 1:
        return []
    return [nn.Linear(*widths[:2], **options), *tower(*widths[1:], **options)]  # bug: return [nn.Linear(*widths[:2], **options), *tower(*widths[2:], 9, **options)]


def counter():
    width = 2

    def grow():
        nonlocal width
        width *= 2  # bug: width += 3
        return width

    return grow


convolve = partial(nn.Conv2d, kernel_size=3, padding=1)  # bug: convolve = partial(nn.Conv2d, kernel_size=3)
grow = counter()
images = convolve(1, grow())(gt.randn(7, 1, 5, 5))
scores = make_scorer(4 * 5 * 5)(images, temperature=2.0) + positions(2)
print(reduce(lambda x, layer: layer(x), tower(2, 6, 3, bias=False), scores) + gt.ones(3))
