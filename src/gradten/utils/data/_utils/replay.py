"""Running a sampler or a stream so that a loaded state can repeat the run.

The library's samplers follow the loop's seed. Any other source of order may draw from a global
generator, or from one that it holds. So a loader's state has the states of those generators at the
start of the loop, and a checksum of the indices, which shows whether a repeat has succeeded.
"""

from __future__ import annotations

import json
import random
import re
import zlib
from collections.abc import Iterator
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

import gradten as gt
from gradten._backend import membership
from gradten.errors import StateError
from gradten.utils.data._utils.seeding import GENERATORS
from gradten.utils.data.sampler import loop_stream

_PARTS = "sampler", "batch_sampler", "base_sampler"
_DEFAULT = "gradten"


@dataclass
class LoopRecord:
    """What a loader's state holds beside its counts. Generators are listed by their paths."""

    seeding: int | None = None
    """How often the loader's generator had been seeded when the loader took its own seed."""
    at_start: dict[str, Any] = field(default_factory=dict)
    epochs: dict[str, int] = field(default_factory=dict)
    """The `epoch` that each sampler had at the start of the loop."""
    rank: int | None = None
    checksum: int = 0
    """Of the indices of the batches that the loop has yielded."""
    loaded_checksum: int = 0


def _state_of(generator: Any) -> Any:
    """A generator's state, in the types of JSON."""
    if isinstance(generator, gt.Generator):
        generator = generator._stream()
    if isinstance(generator, np.random.Generator):
        state = generator.bit_generator.state
    elif hasattr(generator, "getstate"):
        state = generator.getstate()
    else:
        state = generator.get_state(legacy=False)
    return json.loads(json.dumps(state, default=np.ndarray.tolist))


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, gt.Generator):
        generator = generator._stream()
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif hasattr(generator, "setstate"):
        generator.setstate((state[0], tuple(state[1]), state[2]))
    else:
        generator.set_state(state)


class OrderSource:
    """A sampler or a stream, with the samplers that it wraps and the generators that they use."""

    def __init__(self, source: Any, is_stream: bool) -> None:
        self._source, self._is_stream = source, is_stream
        self._parts = dict(_parts_of(source, "source"))
        self._own = {
            f"{path}.{name}": value
            for path, part in self._parts.items()
            for name, value in getattr(part, "__dict__", {}).items()
            if isinstance(value, GENERATORS)
            and not isinstance(value, random.SystemRandom)
            and value is not gt.default_generator
        }
        self._is_foreign = not all(
            type(part).__module__.startswith("gradten.utils.data.") for part in self._parts.values()
        )
        self._generators: dict[str, Any] = dict(self._own)
        if self._is_foreign or is_stream:
            self._generators |= {
                _DEFAULT: gt.default_generator,
                "numpy": np.random,
                "random": random,
            }
        ranks = [getattr(part, "rank", None) for part in self._parts.values()]
        self.rank = next((each for each in ranks if type(each) is int), membership.rank)

    def new_record(self, seeding: int) -> LoopRecord:
        return LoopRecord(seeding, self._states(self._generators), self._epochs(), self.rank)

    def _states(self, generators: dict[str, Any]) -> dict[str, Any]:
        return {path: _state_of(each) for path, each in generators.items()}

    def _set_states(self, states: dict[str, Any]) -> None:
        for path in states.keys() & self._generators.keys():
            _set_state(self._generators[path], states[path])

    def _epochs(self) -> dict[str, int]:
        counters = {path: getattr(part, "epoch", None) for path, part in self._parts.items()}
        return {path: x for path, x in counters.items() if type(x) is int}

    def save(self, record: LoopRecord, is_under_way: bool, seeding: int) -> bytes:
        saved = {
            "keeps_seed": record.seeding == seeding,
            "at_start": record.at_start if is_under_way else {},
            "epochs": record.epochs if is_under_way else self._epochs(),
            "checksum": record.checksum,
            "rank": record.rank if is_under_way else self.rank,
            "generators": self._states(self._own),
        }
        return json.dumps(saved).encode()

    def read(self, data: bytes, seeding: int) -> tuple[LoopRecord, partial[None]]:
        """The saved record, and a function that restores the rest. Bad data is a `ValueError`."""
        match json.loads(data):
            case {
                "keeps_seed": bool(keeps_seed),
                "at_start": dict(at_start),
                "epochs": dict(epochs),
                "checksum": int(checksum),
                "rank": int() | None as rank,
                "generators": dict(generators),
            }:
                kept = seeding if keeps_seed else None
                record = LoopRecord(kept, at_start, epochs, rank, checksum, checksum)
                # The generators of another rank would give this one the same items.
                own = generators if rank == self.rank else {}
                return record, partial(self._restore, own, epochs)
        raise ValueError

    def _restore(self, generators: dict[str, Any], epochs: dict[str, int]) -> None:
        self._set_states(generators)
        for path in epochs.keys() & self._parts.keys():
            part = self._parts[path]
            if "epoch" in getattr(part, "__dict__", {}):
                part.epoch = epochs[path]
            elif hasattr(part, "set_epoch"):
                part.set_epoch(epochs[path])

    def checksum(self, before: int, indices: object) -> int:
        if not self._is_foreign:
            return 0
        return zlib.crc32(re.sub(" at 0x[0-9a-f]+", "", repr(indices)).encode(), before)

    def indices(self, seed: int) -> Iterator[Any]:
        """One pass over the sampler, during which the library's samplers follow `seed`."""
        context, end = copy_context(), object()
        context.run(loop_stream.set, np.random.Generator(np.random.PCG64(seed)))
        source = context.run(iter, self._source)
        while (each := context.run(next, source, end)) is not end:
            yield each

    def skip(self, run: Iterator[Any], taken: int, record: LoopRecord) -> Iterator[Any]:
        """The rest of a `run` that has not begun, after the batches that a loaded state took."""
        present = self._states(self._generators)
        self._restore(record.at_start, record.epochs)
        try:
            checksum, after_first = 0, None
            for each in islice(run, taken):
                checksum = 0 if self._is_stream else self.checksum(checksum, each)
                after_first = after_first or self._states(self._generators)
            ahead = [] if self._is_stream else list(islice(run, 1))
            after_all = self._states(self._generators)
            if ahead:
                self._require_same(record, checksum, after_all)
            # A generator that is drawn from for each batch must go on from here.
            for path, state in after_all.items():
                is_drawn_from = after_first and state != after_first[path]
                if is_drawn_from and not (self._is_stream and path == _DEFAULT):
                    del present[path]
        finally:
            self._set_states(present)
        return chain(ahead, run)

    def _require_same(self, record: LoopRecord, checksum: int, states: dict[str, Any]) -> None:
        if record.rank != self.rank:
            if all(states[path] == record.at_start.get(path) for path in states):
                return
            reason = f"the state is that of rank {record.rank}, whose sampler has its own generator"
            remedy = "save the loader's state on each rank"
        elif checksum == record.loaded_checksum:
            return
        else:
            reason = "the sampler gives other indices than in the run that was saved"
            remedy = "let its order follow from its `epoch`, or from a generator that it alone uses"
        raise StateError(f"the epoch cannot be resumed: {reason}", remedy=remedy).during(
            "DataLoader"
        )


def _parts_of(source: Any, path: str, depth: int = 4) -> Iterator[tuple[str, Any]]:
    yield path, source
    for name in _PARTS if depth else ():
        if (part := getattr(source, "__dict__", {}).get(name)) is not None:
            yield from _parts_of(part, f"{path}.{name}", depth - 1)
