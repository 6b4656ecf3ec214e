"""`no_grad`, freezing and writes decide whether there is a graph."""

import gradten as gt
from gradten import nn

model, x = nn.Linear(3, 1), gt.randn(5, 3, requires_grad=True)


@gt.enable_grad()  # bug: @gt.no_grad()
def forces():
    return gt.grad(model(x).sum(), x)


forces()
model.freeze()
model.unfreeze()  # bug: model.eval()
model(x.detach()).sum().backward()

model.weight.data.clamp_(-1, 1)  # bug: model.weight.clamp_(-1, 1)
with gt.no_grad():  # bug: with gt.enable_grad():
    model.weight[0].mul_(2)
picked = model.weight[[0, 0]]
picked += 1

total = gt.zeros(())
total += model(x).sum()  # bug: total += model(x).sum().item()
total.backward()

cell, state = nn.GRUCell(3, 4), gt.zeros(5, 4)
for _ in range(50):
    state = cell(x, state)
    state.sum().backward()
    state = state.detach()  # bug: state.detach()
