"""Random numbers that differ between the ranks of a job, from a stream that they all share."""

from __future__ import annotations

from typing import Any

import numpy as np


class RankStream(np.random.Generator):
    """Each array comes from a new stream, seeded by the rank and one number of the shared stream.

    The shared stream thus advances equally on all ranks, whatever the sizes of their arrays. Its
    state is all there is to save, so the checkpoint of one rank resumes every rank exactly.
    """

    def __init__(self, shared: np.random.Generator, rank: int) -> None:
        super().__init__(shared.bit_generator)
        self._rank = rank

    def next_stream(self) -> np.random.Generator:
        """The stream for one array."""
        return np.random.Generator(np.random.PCG64([self.bit_generator.random_raw(), self._rank]))

    # These are the draws that the back ends make.

    def random(self, *arguments: Any, **options: Any) -> Any:
        return self.next_stream().random(*arguments, **options)

    def standard_normal(self, *arguments: Any, **options: Any) -> Any:
        return self.next_stream().standard_normal(*arguments, **options)

    def integers(self, *arguments: Any, **options: Any) -> Any:
        return self.next_stream().integers(*arguments, **options)

    def standard_gamma(self, *arguments: Any, **options: Any) -> Any:
        return self.next_stream().standard_gamma(*arguments, **options)

    def poisson(self, *arguments: Any, **options: Any) -> Any:
        return self.next_stream().poisson(*arguments, **options)

    def binomial(self, *arguments: Any, **options: Any) -> Any:
        return self.next_stream().binomial(*arguments, **options)
