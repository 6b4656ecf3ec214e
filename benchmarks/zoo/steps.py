"""A training step of the zoo in one library, from sizes, weights and data that a seed decides."""

import runpy
import zlib
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np

JOBS = (
    *("resnet", "convnext", "unet", "lstm", "gru", "transformer_dropout", "transformer_bfloat16"),
    *("message_passing", "mixture_of_experts", "physics_informed"),
)


class Sizes:
    """Draws a job's sizes and data. `scale` multiplies the size of the batch."""

    def __init__(self, job, seed, scale):
        self._sizes, self._data = np.random.default_rng([seed, zlib.crc32(job.encode())]).spawn(2)
        self._scale = scale
        self.drawn = []

    def pick(self, least, most, step=1):
        self.drawn.append(int(self._sizes.choice(range(least, most + 1, step))))
        return self.drawn[-1]

    def batch(self, least, most):
        return self.pick(least, most) * self._scale

    def normal(self, *shape):
        return self._data.standard_normal(shape, np.float32)

    def labels(self, count, *shape):
        return self._data.integers(0, count, shape)


@cache
def _models(library):
    return runpy.run_path(str(Path(__file__).with_name("models.py")), {"lib": library})


def _initialise(library, model):
    """Give both libraries the same weights. Scales, which start as constants, stay as they are."""
    with library.no_grad():
        for name, parameter in model.named_parameters():
            if parameter.ndim > 1 or "bias" in name:
                rng = np.random.default_rng(zlib.crc32(name.encode()))
                fan_in = parameter.numel() // len(parameter) if parameter.ndim > 1 else 100
                values = rng.standard_normal(tuple(parameter.shape), np.float32) / fan_in**0.5
                parameter.copy_(library.tensor(values))


def make_step(library_name, job, seed, scale=1):
    """A function that trains for one step and gives the loss, and the sizes that were drawn."""
    library, sizes = import_module(library_name), Sizes(job, seed, scale)
    model, arrays = _models(library)[job](sizes)
    _initialise(library, model)
    batch = [library.tensor(array) for array in arrays]
    optimizer = library.optim.AdamW(model.parameters(), lr=1e-3)

    def step():
        optimizer.zero_grad()
        loss = model(*batch)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step, sizes.drawn
