"""Real ranks on this machine, under `mpiexec`; and the same calls without it."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

import gradten as gt
from gradten import distributed as dist
from tests import emulator

ROOT = Path(__file__).parents[2]
MPIEXEC = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")


def python(*arguments, ranks=2, **environment):
    """A job that hangs fails by the time limit."""
    if ranks and not MPIEXEC:
        if os.environ.get("CI") == "true":
            pytest.fail("CI must have mpiexec")
        pytest.skip("there is no mpiexec")
    command = [MPIEXEC, "-n", str(ranks)] * bool(ranks) + [sys.executable, *map(str, arguments)]
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE) | {"stdin": subprocess.DEVNULL}
    with subprocess.Popen(
        command, cwd=ROOT, env=os.environ | environment, text=True, **pipes
    ) as job:
        try:
            output, errors = job.communicate(timeout=400)
        finally:
            job.terminate()  # The launcher passes this on, as it could not a kill.
    return subprocess.CompletedProcess(command, job.returncode, output, errors)


def test_two_ranks_on_the_cpu():
    run = python("-W", "error", "-m", "tests.distributed.ranks", "cpu")
    assert (run.returncode, run.stdout) == (0, "10 checks on cpu\n" * 2), run.stderr


def test_two_ranks_on_two_gpus():
    if gt.cuda.device_count() < 2 and not emulator.available():
        pytest.skip("the emulator needs Linux and g++")
    real = gt.cuda.device_count() >= 2 and not emulator.installed()
    run = python("-W", "error", "-m", "tests.distributed.ranks", "cuda" if real else "emulated")
    expected = ["10 checks on cuda:0", "10 checks on cuda:1"]
    assert (run.returncode, sorted(run.stdout.splitlines())) == (0, expected), run.stderr


def test_the_gpt_example_trains_as_one_process_does():
    options = "--steps=8 --batch=4 --context=8 --width=8 --heads=2 --layers=1 --sample=9"
    alone, two = (python("examples/gpt.py", *options.split(), ranks=n) for n in (0, 2))
    assert two.returncode == 0, two.stderr
    assert re.match(r"held-out loss: \d", two.stdout)
    assert two.stdout == alone.stdout


@pytest.mark.parametrize(
    ("ending", "words"),
    [
        ("raise KeyError('the cause')", "KeyError: 'the cause'.*rank 1 has failed"),
        ("sys.exit('the cause')", "the cause"),
        ("sys.exit()", r"rank 0  barrier\n  rank 1  has ended"),
        ("os._exit(3)", ""),
        ("os.kill(os.getpid(), signal.SIGKILL)", ""),
    ],
)
def test_a_rank_that_goes_ends_the_job(ending, words):
    script = f"""
import os, signal, sys
import gradten as gt
if gt.distributed.rank() == 1:
    {ending}
gt.distributed.barrier()
print("went on")
"""
    run = python("-c", script)
    assert run.returncode != 0
    assert "went on" not in run.stdout
    assert re.search(words, run.stderr, re.DOTALL), run.stderr


def test_a_rank_that_fails_before_it_joins_ends_the_job():
    script = """
import os
from gradten import distributed
assert "0" in (os.environ.get("PMI_RANK"), os.environ.get("PMIX_RANK")), "the cause"
distributed.barrier()
"""
    run = python("-c", script)
    assert run.returncode != 0
    assert "the cause" in run.stderr
    assert "rank 1  has ended" in run.stderr


def test_a_launch_that_mpi_cannot_follow_is_refused():
    """Else each process would train alone, and in silence."""
    script = "import sys; sys.modules['mpi4py'] = None; import gradten as gt; gt.distributed.init()"
    assert "mpi4py cannot be loaded" in python("-c", script).stderr
    script = "import gradten as gt; gt.distributed.init()"
    run = python("-c", script, ranks=0, OMPI_COMM_WORLD_RANK="0", OMPI_COMM_WORLD_SIZE="2")
    assert "the launcher started 2 ranks, but MPI sees 1" in run.stderr


def test_one_rank_needs_no_mpi():
    script = """
import sys
import gradten as gt
from gradten.distributed import *
layer = gt.nn.Linear(2, 1).to(init())
broadcast_parameters(layer)
all_reduce(layer(shard(gt.ones(3, 2))).sum(), "mean").backward()
average_gradients(layer)
print(layer.bias.grad.item(), "mpi4py" in sys.modules)
"""
    assert python("-c", script, ranks=0).stdout == "3.0 False\n"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: dist.all_reduce(gt.ones(1), "avg"), "all_reduce: op must be"),
        (lambda: dist.all_reduce(gt.arange(2), "mean"), "all_reduce: .*int64"),
        (lambda: dist.all_reduce(gt.ones(1, requires_grad=True), "max"), "passes no gradient"),
        (lambda: dist.all_reduce(1.0), "all_reduce: input must be a tensor"),
        (lambda: dist.broadcast(gt.ones(1), 1), "no rank 1 in a job of 1"),
        (lambda: dist.broadcast(gt.ones(1), -1), "broadcast: src"),
        (lambda: dist.shard(gt.ones(batch=2), "btch"), "did you mean 'batch'"),
        (lambda: dist.broadcast_parameters([]), "expected a module, got list"),
        (lambda: dist.average_gradients(gt.nn.ReLU(), bucket_bytes=0), "bucket_bytes"),
        (lambda: dist.init("tpu"), "init: 'tpu' is no device"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(gt.TensorError, match=words):
        call()
