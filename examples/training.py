"""What the examples share: their options, Adam, and the training loop."""

import argparse
import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from typing import Self

from tqdm import trange

import gradten as gt
from gradten import Float, Tensor, nn


@dataclass
class Options(gt.Config):
    """Each field is an option of the command line. One that may be `None` goes by position."""

    steps: int = 1000
    rate: float = 0.003
    device: str = "cpu"
    seed: int = 0

    @classmethod
    def parse(cls, description: str | None) -> Self:
        parser = argparse.ArgumentParser(description=description)
        for field in fields(cls):
            name, default = field.name, field.default
            if default is None:
                parser.add_argument(name, nargs="?")
            else:
                parser.add_argument(
                    f"--{name}", type=type(default), default=default, help=f"default: {default}"
                )
        given = vars(parser.parse_args())
        for name, value in given.items():
            if isinstance(value, int | float) and name != "seed" and not 0 < value < math.inf:
                parser.error(f"--{name} must be positive, got {value}")
        return cls(**given)

    def start(self) -> None:
        """Seed the random numbers, and stop at once if the device is missing."""
        try:
            gt.manual_seed(self.seed)
            gt.zeros(device=self.device)
        except gt.TensorError as error:
            sys.exit(str(error))


class Adam:
    def __init__(self, parameters: Iterable[Float[Tensor, "..."]]) -> None:
        self.parameters = list(parameters)
        self.means = [gt.zeros_like(p) for p in self.parameters]
        self.squares = [gt.zeros_like(p) for p in self.parameters]
        self.steps = 0

    def step(self, rate: float) -> None:
        self.steps += 1
        # Both averages start at zero, and so are too small at first.
        rate *= math.sqrt(1 - 0.99**self.steps) / (1 - 0.9**self.steps)
        with gt.no_grad():
            for p, mean, square in zip(self.parameters, self.means, self.squares, strict=True):
                if p.grad is None:
                    continue
                mean.assign(0.9 * mean + 0.1 * p.grad)
                square.assign(0.99 * square + 0.01 * p.grad.square())
                p.assign(p - rate * mean / (square.sqrt() + 1e-8))


def train(model: nn.Module, next_loss: Callable[[], Float[Tensor, ""]], options: Options) -> None:
    """Minimise the loss at a rate that falls to zero, and leave the model ready to evaluate."""
    optimiser = Adam(model.train().parameters())
    progress = trange(options.steps, desc="training", unit="step", mininterval=0.5)
    for step in progress:
        model.zero_grad()
        loss = next_loss()
        loss.backward()
        optimiser.step(options.rate * (1 - step / options.steps))
        progress.set_postfix_str(f"loss {loss.item():.3f}", refresh=False)
    model.eval()
