"""NumPy, DLPack, matplotlib, pickle and deepcopy. PyTorch and JAX are in tests/conformance."""

import copy
import gc
import pickle
import subprocess
import sys

import numpy as np
import pytest

import gradten as gt
from gradten import nn
from gradten._backend.common import numpy_dtype
from tests.emulator.fixtures import DTYPES
from tests.interop.views import VIEWS
from tests.ops.running import a_gpu


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_and_layout_makes_the_round_trip(dtype, view):
    array = VIEWS[view](np.arange(12).reshape(3, 4).astype(numpy_dtype(dtype)))
    x = gt.from_dlpack(array)
    back = gt.from_dlpack(x)
    assert (back.dtype, back.shape) == (getattr(gt, dtype), array.shape)
    assert back.tolist() == array.tolist()
    assert np.shares_memory(x._value.data, array) == (view != "empty")
    shared = np.shares_memory(back._value.data, array)
    assert shared == (view not in ("reversed", "expanded", "empty"))


def test_neither_library_sees_a_write_by_gradten():
    array, made = np.zeros(2, np.float32), gt.zeros(2)
    taken, lent = gt.from_dlpack(array), np.from_dlpack(made)
    for x in (taken, made):
        x.assign(gt.ones(2))
    assert (array.tolist(), lent.tolist(), taken.tolist()) == ([0, 0], [0, 0], [1, 1])
    assert not lent.flags.writeable


def test_a_copy_is_made_or_refused_on_request():
    array = np.arange(3.0)
    x = gt.from_dlpack(array, copy=True, names=("n",), requires_grad=True)
    own = np.from_dlpack(x, copy=True)
    array[0] = own[1] = 7
    assert (x.tolist(), x.names, gt.grad(x.sum(), x).tolist()) == ([0, 1, 2], ("n",), [1, 1, 1])
    with pytest.raises(BufferError, match="copy=False, but the tensor has a negative stride"):
        np.from_dlpack(gt.from_dlpack(array[::-1]), copy=False)


def test_odd_memory_is_copied():
    misaligned = np.frombuffer(b"\0" + np.arange(3.0).tobytes(), offset=1)
    for array in (misaligned, np.arange(3.0).astype(">f8")):
        values = gt.from_dlpack(array).numpy()
        assert (values.tolist(), values.flags.aligned, values.dtype) == ([0, 1, 2], True, "f8")
        with pytest.raises(BufferError, match="misaligned or byte-swapped"):
            gt.from_dlpack(array, copy=False)


def test_exported_memory_outlives_its_tensor_and_is_not_reused():
    array = np.from_dlpack(gt.ones(1 << 16) * 2)
    gc.collect()
    gt.ones(1 << 16) * 3
    assert set(array.tolist()) == {2}


class Foreign:
    """A producer of the protocol's first version."""

    def __init__(self, array, device=(1, 0)):
        self.__dlpack__ = lambda stream=None: array.__dlpack__()
        self.__dlpack_device__ = lambda: device


def test_an_old_producer_is_read():
    assert gt.from_dlpack(Foreign(np.arange(2))).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: gt.from_dlpack([1.0]), gt.ArgumentError, "from_dlpack: source must be an array"),
        (lambda: gt.from_dlpack(np.ones(1).__dlpack__()), gt.ArgumentError, "not a capsule"),
        (lambda: gt.from_dlpack(np.ma.masked_all(2)), gt.ArgumentError, "masked"),
        (lambda: gt.from_dlpack(np.ones(1, "u4")), gt.DTypeError, "uint32 is no gradten dtype"),
        (lambda: gt.from_dlpack(Foreign(np.ones(1, "u4"))), gt.DTypeError, "uint32 is no"),
        (lambda: gt.from_dlpack(Foreign(np.ones(1), (8, 0))), gt.DeviceError, "device type 8"),
        (lambda: gt.from_dlpack(np.ones(1), names=("a", "b")), gt.ShapeError, "from_dlpack"),
        (lambda: gt.from_dlpack(np.ones(1), copy="no"), gt.ArgumentError, "copy must be"),
        (lambda: gt.from_torch(np.ones(1)), gt.ArgumentError, "must be a torch.Tensor"),
        (lambda: gt.to_torch(np.ones(1)), gt.ArgumentError, "to_torch: input must be a tensor"),
        (lambda: np.from_dlpack(gt.eye(2).to_sparse()), gt.LayoutError, "to_dense"),
        (lambda: gt.ones(1).__dlpack__(dl_device=(2, 0)), BufferError, "cannot go to"),
        (lambda: np.log(gt.ones(1, requires_grad=True)), gt.GradientError, "np.log: NumPy's"),
        (lambda: np.ones(2) * gt.ones(2), gt.ArgumentError, "gt.from_numpy"),
    ],
)
def test_refusals(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_numpy_takes_bfloat16_by_dlpack_or_refuses_it():
    """Which, depends on its release."""
    try:
        outcome = np.from_dlpack(gt.tensor([1.5]).bfloat16()).tolist()
    except (RuntimeError, BufferError) as error:
        outcome = str(error)
    assert outcome == [1.5] or "Unsupported dtype" in outcome


def test_numpy_reads_a_tensor():
    x = gt.ones(1000, dtype=gt.bfloat16, requires_grad=True)
    assert np.asarray(x).sum() == 1000
    assert np.isfinite(x).all()
    assert np.log(gt.ones(2)).tolist() == [0, 0]
    assert (np.float64(2) * x).dtype is gt.bfloat16


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "bool"])
def test_a_gpus_memory_crosses_without_the_host(dtype):
    with a_gpu() as device:
        x = gt.eye(3, dtype=getattr(gt, dtype), device=device)
        assert x.__dlpack_device__() == (2, x.device.index)
        for source in (x, x._value.data):
            y = gt.from_dlpack(source)
            assert (y.device, y.dtype, y.tolist()) == (x.device, x.dtype, x.tolist())
            assert y._value.data.data.ptr == x._value.data.data.ptr
        backwards = gt.from_dlpack(gt.from_dlpack(x._value.data[::-1]))
        assert backwards.tolist() == x.tolist()[::-1]
        assert min(backwards._value.data.strides) > 0


def test_a_gpus_tensor_reaches_the_host_only_by_a_copy():
    with a_gpu() as device:
        x = gt.arange(3, device=device)
        assert np.from_dlpack(x, device="cpu").tolist() == np.asarray(x).tolist() == [0, 1, 2]
        with pytest.raises(BufferError, match="copy=False"):
            np.from_dlpack(x, device="cpu", copy=False)
        with pytest.raises(ValueError, match="copy=False"):
            np.asarray(x, copy=False)
        wrong = gt.embedding(gt.ones(2, 2, device=device), x)
        with pytest.raises(IndexError, match="index 2"):
            wrong.__dlpack__()


def test_without_pytorch_its_functions_say_so():
    script = """
import sys
sys.modules["torch"] = None
import gradten as gt
for call in (lambda: gt.to_torch(gt.ones(1)), lambda: gt.interop.as_torch(gt.relu)):
    try:
        call()
    except ImportError as error:
        print(error)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout.count("needs PyTorch, which is not installed") == 2, run.stderr


@pytest.mark.parametrize("dtype", [gt.float32, gt.bfloat16])
def test_matplotlib_draws_a_tensor_as_it_does_an_array(dtype):
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    def picture(steps, matrix):
        figure = Figure(figsize=(3, 2), dpi=40)
        axes = figure.subplots(2, 3, subplot_kw={"xticks": [], "yticks": []}).flat
        axes[0].plot(matrix)
        axes[0].plot([matrix.min(), matrix.max()])
        axes[0].set_ylim(matrix.min(), matrix.max())
        axes[1].imshow(matrix)
        axes[2].boxplot(matrix)
        axes[3].bar(steps, matrix[0])
        axes[4].scatter(matrix[0], matrix[1], c=matrix[2])
        axes[5].hist(matrix)
        return FigureCanvasAgg(figure).print_to_buffer()[0]

    matrix = gt.randn(row=3, column=4, dtype=dtype, requires_grad=True, generator=gt.Generator(0))
    assert picture(gt.arange(4), matrix) == picture(np.arange(4), matrix.float().numpy())


class Tied(nn.Module):
    def __init__(self, width: gt.Size) -> None:
        self.embed = nn.Embedding(5, width)
        self.table = self.embed.weight.named("token", "feature")
        self.frozen = nn.Linear(width, width).freeze()
        self.norm = nn.BatchNorm1d(width)
        self.mask = gt.buffer(gt.ones(width), persistent=False)

    def forward(self, ids: gt.Int[gt.Tensor, "n"]) -> gt.Float[gt.Tensor, "n 5"]:
        return self.norm(self.frozen(self.embed(ids)) * self.mask).unnamed() @ self.table.T


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copied_module_keeps_ties_roles_and_checks(clone):
    model, ids = Tied(3), gt.tensor([0, 3, 4])
    twin = clone(model)
    assert list(twin.state_dict()) == list(model.state_dict())
    assert [*dict(twin.named_parameters())] == [*dict(model.named_parameters())]
    for each in (model, twin):
        each(ids).square().sum().backward()
    assert twin.table.grad.tolist() == twin.embed.weight.grad.tolist() == model.table.grad.tolist()
    assert twin.frozen.weight.grad is None
    twin.embed.weight.assign(gt.zeros(5, 3))
    assert (twin.table.names, twin.table.any().item()) == (("token", "feature"), False)
    assert model.table.any().item()
    with pytest.raises(gt.DTypeError, match="ids does not fit"):
        twin(gt.ones(2))


def test_a_pickle_is_of_todays_values():
    x = gt.zeros(2)
    before = pickle.dumps(x)
    x.assign(gt.ones(2))
    assert [pickle.loads(data).tolist() for data in (before, pickle.dumps(x))] == [[0, 0], [1, 1]]
