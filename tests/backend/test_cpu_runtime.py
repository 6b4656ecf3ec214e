"""The thread pool, the disk cache and lazy imports."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import gradten
from gradten._backend.cpu import BACKEND, compiler, get_num_threads, numpy_matmul, set_num_threads
from gradten._backend.protocol import ArrayType
from gradten._formulas.pointwise.activations import GELU
from gradten.errors import ArgumentError

# Compiles a function, and prints its result and whether its machine code came from the cache.
COMPILE = """
import ctypes
from gradten._backend.cpu import compiler
module = compiler.load_source("from .lanes import LANES\\ndef f(n): return LANES // 16 * n")
print(ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(compiler.address(module.f))(21))
print(*(bool(function.cache_hits) for function in compiler._functions.values()))
"""

# Runs two kernels from one factory and a generated one, and prints where their code came from.
FOLDS = """
import gradten as gt
from gradten._backend.cpu import compiler
x = gt.arange(1 << 14, dtype=gt.float64) + 1
print(x.amax().item(), x.amin().item())
print(*{bool(function.cache_hits) for function in compiler._functions.values()})
"""

# As `COMPILE`, for a function from a factory, which has a helper in its closure.
CLOSURE = """
from gradten._backend.cpu import compiler
module = compiler.load_source(
    "from .codegen import inline\\n"
    "def calling(helper): return lambda n: helper(n)\\n"
    "f = calling(inline(lambda n: n + 1))"
)
compiler.address(module.f)
print(bool(compiler._functions[module.f].cache_hits))
"""

FORK = """
import os, threading, warnings
import numpy as np
from gradten._formulas.pointwise.activations import RELU
from gradten._backend.cpu import BACKEND, set_num_threads
from gradten._backend.protocol import ArrayType

set_num_threads(3)
x, type = np.ones(1 << 18, "float32"), ArrayType((1 << 18,), "float32")
relu = BACKEND.pointwise(RELU, [type], "float32", type)
kept = relu(x)
# Python 3.12 warns of a fork beside another thread, which is the case under test.
warnings.simplefilter("ignore", DeprecationWarning)
done = threading.Event()
def keep_busy():
    while not done.is_set():
        relu(x)
busy = threading.Thread(target=keep_busy)
busy.start()
for _ in range(5):
    if (child := os.fork()) == 0:
        good = (relu(2 * x, out=kept) == 2).all() and threading.active_count() == 3
        os._exit(0 if good else 1)
    assert os.waitpid(child, 0)[1] == 0
done.set()
busy.join()
print((kept == 1).all() and (relu(x) == 1).all())
"""

# Ctrl-C comes in the middle of Numba's import, and then while a kernel compiles.
INTERRUPTED = """
import signal, sys
import gradten as gt

def press(event, arguments):
    if event == moments[0] and "numba.core.types" in sys.modules:
        moments[0] = None
        signal.raise_signal(signal.SIGINT)

moments = [None]
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.addaudithook(press)
x = gt.ones(1 << 15)
for moments[0] in "import", "compile":
    try:
        gt.relu(x)
    except KeyboardInterrupt:
        print("interrupted")
print(gt.relu(x).numpy().sum(), signal.getsignal(signal.SIGINT) is signal.default_int_handler)
"""

# The address space is limited to what one step needs, and a larger batch then exceeds it.
OUT_OF_MEMORY = """
import resource
import gradten as gt

weight = gt.parameter(gt.ones(4096, 8))
def step(rows):
    loss = gt.relu(gt.linear(gt.ones(rows, 8), weight)).mean()
    return gt.grad(loss, weight).numpy().sum()

step(64)
with open("/proc/self/statm") as file:
    used = int(file.read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (200 << 20), resource.RLIM_INFINITY))
try:
    step(8192)
except gt.errors.AllocationError as error:
    print(str(error).split()[0])
print(step(2048))
"""

SMALL = """
import sys
from gradten._formulas.pointwise.activations import GELU
from gradten._backend.cpu import BACKEND
from gradten._backend.protocol import ArrayType
type = ArrayType((64,), "float32")
BACKEND.pointwise(GELU, [type], "float32", type)(BACKEND.full(type, 1))
heavy = {"numba", "llvmlite", "scipy", "ml_dtypes", "numpy.random", "threadpoolctl"}
print(*heavy.intersection(sys.modules))
"""


def python(script: str, **environment: str | Path) -> list[str]:
    """The words that `script` prints in a new process, which must end cleanly and quietly."""
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", script],
        env={**os.environ, **{name: str(value) for name, value in environment.items()}},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


@pytest.fixture(autouse=True)
def restore_threads() -> Iterator[None]:
    before = get_num_threads()
    yield
    set_num_threads(before)


def large_results(seed: int) -> list[Any]:
    rng = np.random.default_rng(seed)
    x, indices = rng.standard_normal((301, 1001), "float32"), rng.integers(0, 50, 301)
    matrix, table = ArrayType(x.shape, "float32"), ArrayType((50, 1001), "float32")
    lookups = ArrayType(indices.shape, "int64")
    return [
        BACKEND.pointwise(GELU, [matrix], "float32", matrix)(x),
        BACKEND.softmax(matrix, 0, False)(x),
        BACKEND.softmax(matrix, 1, True)(x),
        BACKEND.softmax_backward(matrix, 1, False)(x, x),
        BACKEND.reduce("sum", matrix, (0, 1), ArrayType((), "float32"))(x),
        BACKEND.reduce("sum", matrix, (0,), ArrayType((1001,), "float32"))(x),
        BACKEND.embedding(matrix, lookups)(x, indices),
        BACKEND.embedding_backward(table, lookups, None, False)(x, indices),
    ]


def test_results_do_not_depend_on_the_number_of_threads() -> None:
    set_num_threads(1)
    expected = large_results(0)
    for count in 2, 3, 16:
        set_num_threads(count)
        assert all(map(np.array_equal, large_results(0), expected))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((100, 127), (127, 101)),
        ((1, 16000), (16000, 1)),
        ((701, 300), (300, 257)),
        ((3, 90, 700), (700, 901)),
        ((5, 1, 150, 200), (3, 200, 130)),
        ((900,), (900, 800)),
    ],
)
def test_products_on_blas_do_not_depend_on_the_number_of_threads(left, right) -> None:
    a, b = (np.random.default_rng(0).standard_normal(shape) for shape in (left, right))
    expected, found = a @ b, set()
    kernel = numpy_matmul.matmul(*[ArrayType(x.shape, "float64") for x in (a, b, expected)])
    for count in 1, 2, 3:
        set_num_threads(count)
        found.add((product := kernel(a, b)).tobytes())
    assert len(found) == 1
    np.testing.assert_allclose(product, expected, atol=1e-10)


def test_the_norm_of_gradients_does_not_depend_on_the_number_of_threads() -> None:
    arrays = list(np.random.default_rng(0).standard_normal((8, 50_001)))
    found = set()
    for count in 1, 2, 3:
        set_num_threads(count)
        found.add(tuple(BACKEND.updates.sum_of_squares([x], "float64").item() for x in arrays))
    (sums,) = found
    np.testing.assert_allclose(sums, [np.square(x).sum() for x in arrays])


def test_python_threads_may_run_kernels_and_resize_the_pool_at_once() -> None:
    expected = [large_results(seed) for seed in range(3)]

    def agrees(turn: int) -> bool:
        if turn % 5 == 0:
            set_num_threads(2 + turn % 3)
        return all(map(np.array_equal, large_results(turn % 3), expected[turn % 3]))

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(agrees, range(40)))


def test_the_thread_count_governs_blas() -> None:
    set_num_threads(1)
    assert get_num_threads() == 1
    assert all(lib["num_threads"] == 1 for lib in threadpool_info() if lib["user_api"] == "blas")


def test_the_thread_count_may_be_a_numpy_integer() -> None:
    set_num_threads(np.int64(3))
    assert repr(get_num_threads()) == "3"


@pytest.mark.parametrize("count", [0, -1, 1.5, True, "2", None, 10**9])
def test_a_bad_thread_count_is_refused(count: Any) -> None:
    before = get_num_threads()
    with pytest.raises(ArgumentError, match="set_num_threads: the number of threads"):
        set_num_threads(count)
    assert get_num_threads() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fork_while_the_pool_is_in_use() -> None:
    assert python(FORK) == ["True"]


def test_ctrl_c_while_compiling_leaves_the_library_usable() -> None:
    assert python(INTERRUPTED) == ["interrupted", "interrupted", "32768.0", "True"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_running_out_of_memory_leaves_the_library_usable() -> None:
    assert python(OUT_OF_MEMORY) == ["relu:", "8.0"]


def test_a_small_operation_imports_nothing_heavy() -> None:
    assert python(SMALL) == []


def test_the_cache_survives_a_race_and_damage(tmp_path: Path) -> None:
    def run(_: object = None) -> list[str]:
        return python(COMPILE, GRADTEN_CACHE_DIR=tmp_path, NUMBA_CACHE_DIR="")

    with ThreadPoolExecutor(2) as threads:
        assert [words[0] for words in threads.map(run, range(2))] == ["42", "42"]
    (code,) = tmp_path.rglob("*.nbc")
    damaged = bytearray(code.read_bytes())
    damaged[100:300] = bytes(200)
    code.write_bytes(damaged)
    assert run() == ["42", "False"]
    for file in filter(Path.is_file, tmp_path.rglob("*")):
        file.write_text("raise SystemExit(1)")
    assert run() == ["42", "False"]
    assert run() == ["42", "True"]


def test_a_later_process_finds_each_kernel_in_the_cache(tmp_path: Path) -> None:
    for cached in "False", "True":
        assert python(FOLDS, GRADTEN_CACHE_DIR=tmp_path) == ["16384.0", "1.0", cached]


def test_a_later_process_finds_a_kernel_with_a_helper_in_its_closure(tmp_path: Path) -> None:
    for cached in "False", "True":
        assert python(CLOSURE, GRADTEN_CACHE_DIR=tmp_path) == [cached]


def test_a_kernel_is_compiled_anew_only_if_a_module_that_it_imports_changes(tmp_path: Path) -> None:
    package = shutil.copytree(Path(gradten.__file__).parent, tmp_path / "gradten")

    def run_after_adding(line: str, module: str) -> list[str]:
        with (package / "_backend" / "cpu" / "kernels" / module).open("a") as file:
            file.write(line)
        return python(COMPILE, PYTHONPATH=tmp_path, GRADTEN_CACHE_DIR=tmp_path, NUMBA_CACHE_DIR="")

    assert run_after_adding("", "lanes.py") == ["42", "False"]
    assert run_after_adding("LANES = 0\n", "softmax.py") == ["42", "True"]
    # The kernel imports `target` only by way of `lanes`.
    assert run_after_adding("ITEMSIZE = 8\n", "target.py") == ["21", "False"]


def test_a_home_that_cannot_be_written_is_no_obstacle(tmp_path: Path) -> None:
    # Permissions would not stop root, but nothing can be created under a file.
    (home := tmp_path / "file").touch()
    homes = dict.fromkeys(["HOME", "USERPROFILE", "LOCALAPPDATA"], home)
    assert python(COMPILE, GRADTEN_CACHE_DIR="", XDG_CACHE_HOME="", **homes) == ["42", "False"]


def test_the_cache_directory(monkeypatch: pytest.MonkeyPatch, tmp_path: Path) -> None:
    monkeypatch.setenv("GRADTEN_CACHE_DIR", str(tmp_path))
    assert compiler.cache_directory() == tmp_path
    monkeypatch.delenv("GRADTEN_CACHE_DIR")
    for variable in "XDG_CACHE_HOME", "LOCALAPPDATA":
        monkeypatch.setenv(variable, str(tmp_path))
    assert compiler.cache_directory() == tmp_path / "gradten"
    for variable in "XDG_CACHE_HOME", "LOCALAPPDATA":
        monkeypatch.setenv(variable, "relative")
    monkeypatch.setattr(os.path, "expanduser", lambda path: path)
    assert compiler.cache_directory() is None
