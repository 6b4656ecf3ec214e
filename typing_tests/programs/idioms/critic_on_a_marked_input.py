"""Under `--strict`, a loss reaches the generator through a critic that has seen real data too."""

import gradten as gt
from gradten import Tensor, nn


class Critic(nn.Module):
    def __init__(self) -> None:
        self.layers = nn.ModuleList([nn.Linear(3, 3) for _ in range(3)])

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x).tanh()
        return x.sum(1).mean()


generator, critic = nn.Linear(2, 3), Critic()
optimizer = gt.optim.SGD(generator.parameters(), 0.1)
real = gt.randn(4, 3).sin().requires_grad_()
fake = generator(gt.randn(4, 2)).tanh()
critic(real).backward()
critic(fake.detach()).backward()
(-critic(fake)).backward()
optimizer.step()
