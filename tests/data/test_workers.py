"""Worker processes: what they give, how they fail, and that they leave nothing behind."""

import gc
import multiprocessing
import os
import random
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import gradten as gt
from gradten.utils.data import DataLoader, Dataset, Subset, get_worker_info
from gradten.utils.data._utils import worker
from tests.data.samples import Faulty, Noisy, Uneven, epoch, hang, kill
from tests.ops.running import a_gpu


def shared_memory():
    links = [os.path.realpath(path) for path in Path("/proc/self/fd").glob("*")]
    return [link for link in links if "gradten batch" in link]


@pytest.fixture(autouse=True)
def _nothing_is_left():
    before = set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) <= before
    assert not shared_memory()


class Computed(Dataset):
    def __init__(self, function, length=6):
        self.function, self.length = function, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.function(index)


@pytest.mark.parametrize("size", [0, 3, 5000, 100_000])
def test_batches_of_any_size_arrive_whole_and_can_be_kept_and_written(size):
    def item(i):
        return gt.full((size,), i, dtype=gt.bfloat16).named("time"), np.full(size, i), "a" * size

    batches = list(DataLoader(Computed(item, 7), num_workers=2, prefetch_factor=1))
    for i, (x, array, text) in enumerate(batches):
        assert (x.names, x.dtype, text) == ((None, "time"), gt.bfloat16, ("a" * size,))
        assert (x.add_(1) == i + 1).all() and (array == i).all()  # noqa: PT018


@pytest.mark.parametrize("persistent", [False, True])
def test_random_numbers_differ_everywhere_and_follow_the_seed(persistent):
    def run(seed, workers):
        options = {"generator": gt.Generator(seed), "persistent_workers": persistent}
        loader = DataLoader(Noisy(), 2, num_workers=workers, **options)
        return np.array([epoch(loader), epoch(loader)])[:, :, 1:]

    first = run(0, 2)
    assert len(np.unique([first, run(1, 2)])) == 2 * first.size
    np.testing.assert_array_equal(first, run(0, 1))


def test_a_datasets_own_generators_differ_everywhere_and_twins_stay_in_step():
    def run(workers):
        held = [np.random.default_rng(1), random.Random(1), *map(np.random.RandomState, (1, 1))]
        dataset = Computed(lambda i: [each.random() for each in held])
        dataset.transforms = {"held": held}
        loader = DataLoader(
            Subset(dataset, range(4)), None, num_workers=workers, generator=gt.Generator(0)
        )
        return np.array([epoch(loader), epoch(loader)])

    drawn = run(2)
    assert len(np.unique(drawn)) == 2 * 4 * 3
    np.testing.assert_array_equal(drawn[..., 2], drawn[..., 3])
    np.testing.assert_array_equal(drawn, run(1))


def test_each_worker_knows_itself_and_is_initialised_once():
    def start(id):
        get_worker_info().dataset.function = partial(describe, id, os.getpid())

    def describe(id, process, index):
        info = get_worker_info()
        return id, info.id, info.num_workers, info.seed - info.id, gt.get_num_threads(), process

    options = {"num_workers": 2, "worker_init_fn": start, "persistent_workers": True}
    loader = DataLoader(Computed(None, 4), None, **options)
    next(iter(loader))
    first = epoch(loader)
    assert [row[:5] for row in first] == [[i % 2, i % 2, 2, first[0][3], 1] for i in range(4)]
    assert epoch(loader) == first
    assert [a[1] == b[1] for a, b in zip(loader, loader, strict=True)] == [True] * 4


def test_streams_take_turns_until_each_ends():
    batches = [numbers for numbers, _ in epoch(DataLoader(Uneven(), 2, num_workers=2))]
    assert batches == [[0, 1], [100, 101], [2], [102, 103], [104, 105], [106]]


def test_kernels_run_in_workers_after_the_thread_pool_has():
    x = gt.ones(2048, 2048)
    before = gt.get_num_threads()
    gt.set_num_threads(2)
    try:
        dataset = Computed(lambda i: (x * i).mean() + (x[:300] @ x[:, :300])[0, 0], 2)
        expected = epoch(DataLoader(dataset))
        np.testing.assert_allclose(epoch(DataLoader(dataset, num_workers=2)), expected, 1e-5)
        assert epoch(DataLoader(dataset)) == expected
    finally:
        gt.set_num_threads(before)


def test_pinned_batches_reach_the_gpu():
    with a_gpu() as device:
        loader = DataLoader(Faulty(int), 3, num_workers=1, pin_memory=True)
        assert [x.to(device)[0, 0].item() for x in loader] == [0, 3, 6, 9]


class Odd(Exception):
    def __init__(self, a, b):
        super().__init__(f"{a} and {b}")


def throw(error):
    raise error


@pytest.mark.parametrize(
    ("fail", "kind", "words"),
    [
        (partial(throw, ValueError("bad")), ValueError, "bad (raised in worker 0 while"),
        (partial(open, "/absent/a.png"), FileNotFoundError, "/absent/a.png"),
        (lambda: {}["label"], KeyError, "'label' (raised in"),
        (lambda: gt.zeros(2) + gt.zeros(3), gt.ShapeError, "add: "),
        (partial(throw, Odd(1, 2)), gt.WorkerError, "Odd: 1 and 2"),
        (kill, gt.WorkerError, "worker 0 was killed by SIGKILL while"),
        (partial(os._exit, 3), gt.WorkerError, "worker 0 exited with code 3 while"),
        (partial(sys.exit, 0), gt.WorkerError, "exited with code 0"),
        (hang, gt.WorkerError, "timed out after 1.5 seconds"),
    ],
)
def test_a_fault_ends_the_loop_and_names_the_item(fail, kind, words):
    timeout, seen = 1.5 * (fail is hang), []
    loader = DataLoader(Faulty(fail), 3, num_workers=2, timeout=timeout, persistent_workers=True)
    with pytest.raises(kind) as caught:
        seen.extend(x[0, 0].item() for x in loader)
    assert words in str(caught.value)
    assert "loading item 7" in str(caught.value)
    assert not multiprocessing.active_children()
    assert seen == [0, 3][: len(seen)]


class AtOnce(Faulty):
    def __getitems__(self, indices):
        return [self[index] for index in indices]


@pytest.mark.parametrize(
    ("dataset", "options", "words"),
    [
        (AtOnce(lambda: 1 / 0), {"num_workers": 0}, "raised while loading item 7"),
        (AtOnce(kill), {}, r"loading items \[6, 7, 8\]"),
        (range(6), {"collate_fn": lambda items: 1 / 0}, r"collating items \[0, 1, 2\]"),
        (range(6), {"worker_init_fn": lambda id: 1 / 0}, "worker 0 while starting"),
        (range(6), {"collate_fn": lambda items: lambda: 0}, "the batch cannot be sent"),
        (Computed(lambda i: gt.ones(1, requires_grad=True) * i), {}, "detach"),
    ],
)
def test_other_faults(dataset, options, words):
    with pytest.raises((ZeroDivisionError, gt.TensorError), match=words):
        list(DataLoader(dataset, 3, **{"num_workers": 1} | options))


def test_a_break_ends_even_a_stuck_worker(monkeypatch):
    monkeypatch.setattr(worker, "GRACE", 0.1)
    for _ in DataLoader(Faulty(hang), 7, num_workers=2):
        assert len(multiprocessing.active_children()) == 2
        assert shared_memory() or sys.platform != "linux"
        break


def test_collection_ends_workers():
    loader = DataLoader(Faulty(int), num_workers=2, persistent_workers=True)
    loader.loop = iter(loader)
    next(loader.loop)
    epoch(loader)
    assert len(multiprocessing.active_children()) == 4
    del loader
    gc.collect()


STUCK = """
import time, gradten as gt
from gradten.utils.data import DataLoader, _utils
_utils.worker.GRACE = 0.1
def collate(items):
    time.sleep(60 * items[0])
for _ in DataLoader(range(9), num_workers=2, collate_fn=collate):
    print("loading", flush=True)
"""


@pytest.mark.parametrize("end", ["Ctrl-C", "kill"])
def test_workers_end_with_the_program(end):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", STUCK], bufsize=0, **options) as program:
        assert program.stdout.readline() == b"loading\n"
        os.killpg(program.pid, signal.SIGINT) if end == "Ctrl-C" else program.kill()
        # The pipe ends only when the workers, which share it, have all gone.
        output, _ = program.communicate(timeout=30)
    assert output.count(b"KeyboardInterrupt") == (end == "Ctrl-C")


AS_IN_A_NOTEBOOK = """
import collections, multiprocessing, gradten as gt
Pair = collections.namedtuple("Pair", "x y")
class Doubles(gt.utils.data.Dataset):
    def __init__(self):
        self.reads = multiprocessing.get_context("spawn").Value("i")
    def __len__(self):
        return 4
    def __getitem__(self, i):
        self.reads.value += 1
        return Pair(gt.full((20_000,), 2 * i), gt.rand(()))
def run(method):
    options = dict(num_workers=1, multiprocessing_context=method, generator=gt.Generator(0))
    loader = gt.utils.data.DataLoader(Doubles(), 2, worker_init_fn=lambda id: None, **options)
    found = [(type(b) is Pair, b.x[:, 0].tolist(), b.y.tolist()) for b in loader]
    return loader.dataset.reads.value, found
assert (spawned := run("spawn")) == run("fork"), spawned
print(spawned[0], [batch[:2] for batch in spawned[1]])
"""


def test_spawned_workers_take_classes_that_cannot_be_imported():
    done = subprocess.run(
        [sys.executable, "-c", AS_IN_A_NOTEBOOK], capture_output=True, timeout=120
    )
    assert (done.stdout, done.stderr) == (b"4 [(True, [0, 2]), (True, [4, 6])]\n", b"")


def test_an_item_that_raises_stop_iteration_is_named():
    dataset = Computed(lambda i: next(iter([] if i == 4 else [i])))
    with pytest.raises(RuntimeError, match=r"StopIteration.* while loading item 4"):
        list(DataLoader(dataset, num_workers=1))
