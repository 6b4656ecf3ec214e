"""`Generator` and `manual_seed`, which make random tensors repeatable."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from gradten._backend import membership
from gradten._core.arguments import number
from gradten._core.boundary import public
from gradten._core.dispatch import Host
from gradten._core.interception import announce_bypass, repeat_on_replay
from gradten._core.type_aliases import Tensor
from gradten._ops.create import from_data
from gradten._ops.training import state_dicts
from gradten.errors import ArgumentError

if TYPE_CHECKING:
    from numpy.random import Generator as NumPyGenerator


__all__ = ["Generator", "default_generator", "initial_seed", "manual_seed"]

# In a distributed job each rank has other examples, so these operations draw other noise on each.
_PER_RANK = {"dropout", "dropout1d", "dropout2d", "gumbel_softmax", "bernoulli"}
_PER_RANK |= {"rand_like", "randn_like", "randint_like", "poisson", "binomial", "gamma"}


class Generator:
    """A stream of random numbers. The same seed gives the same tensors on the same kind of device.

    >>> a, b = (gt.rand(2, generator=gt.Generator(0)) for _ in range(2))
    >>> a.tolist() == b.tolist()
    True
    """

    @public
    def __init__(self, seed: int | None = None) -> None:
        self._rng: NumPyGenerator | None = None
        self._seed: int | None = None
        self._seedings = 0  # A loader watches this count, and takes a new seed when it changes.
        if seed is not None:
            self.manual_seed(seed)

    @public
    def manual_seed(self, seed: int) -> Self:
        """Restart the stream from `seed`."""
        if type(value := number(seed)) is not int:
            raise ArgumentError(f"seed must be an int, got {seed!r}").during("manual_seed")
        start = _pcg64(value if value >= 0 else value % 2**64).bit_generator.state
        # The stream is reset and not replaced, since the traces of `gt.compile` refer to it.
        repeat_on_replay(partial(setattr, self._stream().bit_generator, "state", start))
        self._seed, self._seedings = value, self._seedings + 1
        return self

    @public
    def initial_seed(self) -> int:
        """The seed that the stream last started from, whether it was given or chosen at random."""
        self._stream()
        assert self._seed is not None
        return self._seed

    @public
    def state_dict(self) -> dict[str, Tensor]:
        """The place in the stream, for every device.

        >>> generator = gt.Generator()
        >>> state, first = generator.state_dict(), gt.rand(2, generator=generator)
        >>> generator.load_state_dict(state)
        >>> gt.rand(2, generator=generator).tolist() == first.tolist()
        True
        """
        announce_bypass("takes a generator's state")
        state = self._stream().bit_generator.state
        words = [*divmod(state["state"]["state"], 2**64), *divmod(state["state"]["inc"], 2**64)]
        words += state["has_uint32"], state["uinteger"]
        return {"pcg64": from_data.from_numpy(np.array(words, np.uint64).view(np.int64))}

    @public
    def load_state_dict(self, state_dict: Mapping[str, Tensor]) -> None:
        """Go on from the place that `state_dict` gave."""
        state_dicts.refuse("Generator", state_dicts.compare(state_dict, self.state_dict()))
        words = [word % 2**64 for word in state_dict["pcg64"].tolist()]
        high, low, step_high, step_low, has_spare, spare = words
        if step_low % 2 == 0 or has_spare > 1 or spare >= 2**32:
            state_dicts.refuse("Generator", [("pcg64", "is no state of a generator")])
        self._stream().bit_generator.state = {
            "bit_generator": "PCG64",
            "state": {"state": high << 64 | low, "inc": step_high << 64 | step_low},
            "has_uint32": has_spare,
            "uinteger": spare,
        }

    def _for_trace(self, mentioned: object) -> list[object]:
        """A replay draws from the stream itself, and relies on none of its state."""
        return []

    def _stream(self) -> NumPyGenerator:
        # Made on first use, since importing numpy.random takes a while.
        if self._rng is None:
            self._seed = int.from_bytes(os.urandom(8)) >> 1
            self._rng = _pcg64(self._seed)
        return self._rng


def _pcg64(seed: int) -> NumPyGenerator:
    # Not `default_rng`: if NumPy changed its default, saved states could no longer be loaded.
    return np.random.Generator(np.random.PCG64(seed))


default_generator = Generator()
"""The generator that is used when none is passed."""


@public
def manual_seed(seed: int) -> Generator:
    """Seed the generator that is used when none is passed."""
    return default_generator.manual_seed(seed)


@public
def initial_seed() -> int:
    """The seed that the default generator last started from.

    >>> _ = gt.manual_seed(7)
    >>> gt.initial_seed()
    7
    """
    return default_generator.initial_seed()


def stream(generator: Generator | None, operation: str) -> Host:
    """The generator as an operand. In a job, the default one gives each rank its own noise."""
    if generator is not None and not isinstance(generator, Generator):
        raise ArgumentError(
            f"generator must be a gt.Generator, got {type(generator).__name__}"
        ).during(operation)
    if membership.rank is not None and generator is None and operation in _PER_RANK:
        from gradten._backend.rank_stream import RankStream

        return Host(RankStream(default_generator._stream(), membership.rank))
    return Host((generator or default_generator)._stream())
