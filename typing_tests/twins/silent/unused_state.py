"""`--strict` reports a parameter that no loss reaches, and a tensor that a module does not own."""

import gradten as gt
from gradten import nn


class Gated(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first, self.second = nn.Linear(width, width), nn.Linear(width, width)
        self.slope = gt.parameter(gt.zeros(width))  # silent bug: self.slope = gt.zeros(width)
        self.last = gt.zeros(width)

    def forward(self, x):
        self.last = x.mean(0)
        return self.second(self.first(x)) * self.slope  # silent bug: return self.first(self.first(x)) * self.slope


model = Gated(3)
optimizer = gt.optim.SGD(model.parameters(), lr=0.1)
model(gt.ones(2, 3)).sum().backward()
optimizer.step()
