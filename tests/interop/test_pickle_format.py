"""The bytes of a pickle, which later releases must go on reading."""

import ast
import io
import pickle
import pickletools
import subprocess
import sys

import numpy as np

import gradten as gt

PINNED = (
    b"(lcgradten\n_unpickle_tensor\np0\n(cgradten\n_unpickle_values\np1\n(Vcpu\np2\n(I1\nI2\n"
    b"tVplain\nI01\nI01\nP([[1.0, 2.0]], 'float32')\ntRp3\n(Vout\nNtI01\ntRag0\n(g3\n(Vrow\n"
    b"Vcolumn\ntI01\ntRag0\n(g1\n(g2\n(I1\ntVtransient\nI00\nI00\nP([True], 'bool')\ntR(NtI00\n"
    b"tRag0\n(g1\n(g2\n(I2\ntVbuffer\nI00\nI00\nP([[1]], 'int64')\nP([3.0], 'float64')\n"
    b"tR(NtI00\ntRa."
)


def _state():
    weight = gt.parameter(gt.tensor([[1.0, 2.0]], names=("out", None)))
    mask = gt.buffer(gt.tensor([True]), persistent=False)
    counts = gt.buffer(gt.tensor([0.0, 3.0], dtype=gt.float64).to_sparse())
    return [weight, weight.named("row", "column"), mask, counts]


class _Pickler(pickle.Pickler):
    """Writes each array as a list, since the bytes of a pickled array are NumPy's to change."""

    def persistent_id(self, value):
        return repr((value.tolist(), value.dtype.name)) if isinstance(value, np.ndarray) else None


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, text):
        return np.array(*ast.literal_eval(text))


def _dumps(value):
    file = io.BytesIO()
    _Pickler(file, 0).dump(value)
    return pickletools.optimize(file.getvalue())


def test_tensors_are_pickled_as_the_pinned_bytes():
    assert _dumps(_state()) == PINNED


def test_the_pinned_bytes_give_the_tensors_back():
    loaded = _Unpickler(io.BytesIO(PINNED)).load()
    assert list(map(repr, loaded)) == list(map(repr, _state()))
    weight, tied, mask, counts = loaded
    module = gt.nn.Module()
    module.weight, module.mask, module.counts = weight, mask, counts
    assert [*dict(module.named_parameters())] == ["weight"]
    assert [*module.state_dict()] == ["weight", "counts"]
    tied.sum().backward()
    assert weight.grad.tolist() == [[1.0, 1.0]]


def test_a_pickle_loads_before_gradten_is_imported():
    script = "import pickle, sys; print(pickle.load(sys.stdin.buffer).tolist())"
    given = pickle.dumps(gt.tensor([1.5], dtype=gt.bfloat16))
    assert subprocess.check_output([sys.executable, "-c", script], input=given).strip() == b"[1.5]"
