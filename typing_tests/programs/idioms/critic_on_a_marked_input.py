"""Under `--strict`, a loss reaches the generator through a critic that has seen real data too."""

import gradten as gt
from gradten import Tensor, nn


class Critic(nn.Module):
    def __init__(self) -> None:
        self.first, self.second = nn.Linear(3, 3), nn.Linear(3, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.second(self.first(x).relu()).sum()


generator, critic = nn.Linear(2, 3), Critic()
optimizer = gt.optim.SGD(generator.parameters(), 0.1)
critic(gt.randn(4, 3).requires_grad_()).backward()
critic(generator(gt.randn(4, 2))).backward()
optimizer.step()
