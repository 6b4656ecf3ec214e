"""A write in place changes what another name for the tensor reads later."""

import gradten as gt


def residual(x):
    skip = x
    x = x + x.tanh()  # silent bug: x += x.tanh()
    return x + skip


def scaled(x):
    before = x.clone()  # silent bug: before = x
    x.mul_(2)
    return (x - before).abs().sum()


def on_purpose(x):
    view = x
    view += 1
    return x


for function in (residual, scaled, on_purpose):
    function(gt.ones(3))
