"""The public API in a fresh interpreter, in a forked child, and on many threads."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import gradten as gt
from gradten._ops.training.state import is_buffer

STEP = """
import gradten as gt
from gradten._ops.training.state import is_buffer

def step():
    x = gt.randn(256, 256, requires_grad=True, generator=gt.Generator(0))
    return gt.grad(gt.tanh(x), x, x.detach()).numpy().tobytes()

gt.set_num_threads(2)
"""


def python(script, **environment):
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", script],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_a_first_small_step_loads_no_heavy_library():
    loaded = python("""
import sys
import gradten as gt
from gradten._ops.training.state import is_buffer
x = gt.randn(batch=8, feature=8, requires_grad=True)
gt.cross_entropy(gt.softmax(gt.gelu(x @ x.unnamed()), 1), gt.arange(8), 1).backward()
print(*sys.modules)
""")
    heavy = {"numba", "llvmlite", "scipy", "cupy", "mypy", "torch", "beartype", "jaxtyping"}
    assert "numpy" in loaded
    assert heavy.isdisjoint(loaded)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
def test_a_forked_child_and_its_parent_both_go_on():
    script = """
import os, warnings
warnings.simplefilter("ignore", DeprecationWarning)  # Of forking beside BLAS's threads.
expected = step()
if not (child := os.fork()):
    os._exit(step() != expected)
print(step() == expected, os.waitpid(child, 0)[1])
"""
    assert python(STEP + script) == ["True", "0"]


def test_kernels_compile_when_the_home_cannot_be_written(tmp_path):
    # Nothing can be made under a file, whereas root ignores permissions.
    home = tmp_path / "home"
    home.touch()
    places = ("HOME", "USERPROFILE", "LOCALAPPDATA", "XDG_CACHE_HOME")
    environment = dict.fromkeys(places, str(home)) | {"GRADTEN_CACHE_DIR": ""}
    script = (
        "import sys, gradten as gt; print(gt.relu(gt.ones(1 << 16)).numpy().sum(), *sys.modules)"
    )
    total, *loaded = python(script, **environment)
    assert total == "65536.0"
    assert "numba" in loaded


def test_threads_get_the_results_that_they_would_get_alone():
    def step(seed):
        rows = (4, 256, 300)[seed % 3]
        x = gt.randn(rows, 128, requires_grad=True, generator=gt.Generator(seed))
        return gt.grad(gt.softmax(gt.tanh(x), 1), x, x.detach()).numpy().tobytes()

    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(step, range(24)))
    assert together == list(map(step, range(24)))


@pytest.mark.parametrize(
    "x",
    [
        gt.arange(3, name="seq"),
        gt.buffer(gt.ones(())),
        gt.randn(row=2, column=3, dtype=gt.bfloat16, requires_grad=True).T,
        gt.parameter(gt.eye(2).named("row", None).to_sparse()),
    ],
)
def test_a_tensor_survives_pickling(x):
    copy = pickle.loads(pickle.dumps(x))
    assert copy._meta is x._meta
    assert (is_buffer(copy), copy._value.is_parameter) == (is_buffer(x), x._value.is_parameter)
    assert copy.to_dense().tolist() == x.to_dense().tolist()
    if copy.requires_grad:
        copy.to_dense().sum().backward()
        assert copy.grad.shape == x.shape


def test_an_error_survives_pickling():
    with pytest.raises(gt.ShapeError) as caught:
        gt.softmax(gt.ones(batch=2), "btch")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
