"""Packed sequences, as the padded tensors that they stand for."""

from __future__ import annotations

from dataclasses import replace

from gradten._checker import containers, integers
from gradten._checker.contracts import refusals
from gradten._checker.joining import Joiner
from gradten._checker.libraries import table
from gradten._checker.libraries.tensors import operations
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Run
from gradten._checker.values import Items, Opaque, Value, silenced
from gradten._rules.layers.sequences import packed_parts
from gradten._spec import dtypes
from gradten._spec.kinds import CPU, Dense
from gradten._spec.sizes import Size
from gradten._spec.spec import Axis, Dims, Spec
from gradten.errors import TensorError

_RNN = "gradten.nn.utils.rnn"
_FIELDS = ("data", "batch_sizes", "sorted_indices", "unsorted_indices")


class Packed(Value):
    """A `PackedSequence` of `batch` sequences, whose steps are the rows of `data`."""

    type_names = (f"{_RNN}.PackedSequence", "builtins.tuple", "collections.abc.Sequence")
    is_library_value = True

    def __init__(self, run: Run, source: Tensor, batch: Size, step: Dims) -> None:
        self.batch, self.step = batch, step
        self.data = _reshaped(run, source, (Axis(None, _some_size(run)), *step))
        self._fields = self.data, _counts(_some_size(run)), Opaque(why=None), Opaque(why=None)

    def padded(self, run: Run, batch_first: object, steps: Size = None) -> Tensor:
        time, batch = Axis(None, steps or _some_size(run)), Axis(None, self.batch)
        leading = (batch, time) if batch_first else (time, batch)
        if not isinstance(batch_first, bool):
            leading = Axis(None, None), Axis(None, None)
        return _reshaped(run, self.data, (*leading, *self.step))

    def attribute(self, run: Run, name: str) -> object:
        return self._fields[_FIELDS.index(name)] if name in _FIELDS else Opaque()

    def subscript(self, run: Run, key: object) -> object:
        return containers.subscript_items(run, self._fields, key, "tuple")

    def items(self, run: Run) -> Items:
        return self._fields

    def forget(self, run: Run) -> Items:
        return (self.data,)

    def join(self, other: object, joiner: Joiner) -> object:
        is_like = isinstance(other, Packed) and (other.batch, other.step) == (self.batch, self.step)
        return self if is_like else NotImplemented


def _some_size(run: Run) -> Size:
    return integers.as_size(run, integers.some_int(run, 1))


def _counts(size: Size) -> Tensor:
    return Tensor(Spec(False, Dense, CPU(), dtypes.only(dtypes.int64), (Axis(None, size),)))


def _reshaped(run: Run, source: Tensor, shape: Dims) -> Tensor:
    own = source.now(run)
    made = Tensor(replace(own.made_spec, shape=shape), own.why)
    made.recorded, made.possible_parents = own.recorded and None, (own,)
    made.has_unknown_parents, made.operands = False, (own,)
    return made


def pack(run: Run, padded: object, batch_first: object) -> object:
    if not isinstance(padded, Tensor) or not isinstance(batch_first, bool):
        return Opaque(why=getattr(padded, "why", ""))
    try:
        return Packed(run, padded, *packed_parts(padded.spec(run), batch_first))
    except TensorError as error:
        refusals.report(run, error.during("pack_padded_sequence"))
        return silenced()


@table.model(f"{_RNN}.pack_padded_sequence")
def _pack_padded_sequence(
    run: Run,
    input: object,
    lengths: object,
    batch_first: object = False,
    enforce_sorted: object = 1,
) -> object:
    return pack(run, input, batch_first)


@table.model(f"{_RNN}.pack_sequence")
def _pack_sequence(run: Run, sequences: object, enforce_sorted: object = True) -> object:
    return pack(run, operations.call(run, "gradten.pad_sequence", (sequences,), {}), False)


@table.model(f"{_RNN}.pad_packed_sequence")
def _pad_packed_sequence(
    run: Run,
    sequence: object,
    batch_first: object = False,
    padding_value: object = 0.0,
    total_length: object = None,
) -> object:
    if not isinstance(sequence, Packed):
        return Opaque(why=getattr(sequence, "why", "")), _counts(_some_size(run))
    steps = None if total_length is None else integers.as_size(run, total_length)
    return sequence.padded(run, batch_first, steps), _counts(sequence.batch)


table.enter(f"{_RNN}.pad_sequence", operations.model_of("gradten.pad_sequence"))
