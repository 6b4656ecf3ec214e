"""A term of a loss that has no gradient trains nothing."""

import gradten as gt
from gradten import nn

model, x, y = nn.Linear(3, 1), gt.randn(5, 3), gt.randn(5, 1)
penalty = model.weight.square().sum()
loss = gt.mse_loss(model(x), y) + 0.1 * penalty  # silent bug: loss = gt.mse_loss(model(x), y) + 0.1 * penalty.detach()
loss.backward()

extra = gt.l1_loss(model(x), y)
(gt.mse_loss(model(x), y) + extra).backward()  # silent bug: (gt.mse_loss(model(x), y) + extra.item()).backward()

with gt.enable_grad():  # silent bug: with gt.no_grad():
    consistency = gt.mse_loss(model(x), model(-x))
(gt.mse_loss(model(x), y) + consistency).backward()

# These detach on purpose.
soft = model(x).sigmoid()
(soft.round().detach() + soft - soft.detach()).sum().backward()
first, second = gt.mse_loss(model(x), y), gt.l1_loss(model(x), y)
(first / first.detach() + second / second.detach()).backward()
print(gt.mse_loss(model(x), y) + second.detach())
