"""What the examples share: their options and the training loop."""

import argparse
import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Self

from tqdm import trange

import gradten as gt
from gradten import Float, Tensor, distributed, nn


@dataclass
class Options(gt.Config):
    """Each field is an option of the command line. One with the default `None` is positional."""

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
        """Seed the random numbers, and join the MPI job if any. Exit if the device is missing."""
        try:
            gt.manual_seed(self.seed)
            self.device = str(distributed.init(self.device))
        except gt.TensorError as error:
            sys.exit(str(error))


def train(model: nn.Module, next_loss: Callable[[], Float[Tensor, ""]], options: Options) -> None:
    """Minimise the loss at a rate that falls to zero, and leave the model ready to evaluate."""
    distributed.broadcast_parameters(model)
    optimiser = gt.optim.Adam(model.train().parameters(), options.rate, betas=(0.9, 0.99))
    schedule = gt.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, total_iters=options.steps)
    silent = distributed.rank() > 0
    progress = trange(options.steps, desc="training", unit="step", mininterval=0.5, disable=silent)
    for _ in progress:
        optimiser.zero_grad()
        loss = next_loss()
        loss.backward()
        distributed.average_gradients(model)
        optimiser.step()
        schedule.step()
        progress.set_postfix_str(f"loss {loss.item():.3f}", refresh=False)
    model.eval()
