"""The logic of benchmarks/gpu.py, at tiny sizes. PyTorch stays on the CPU."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import gradten as gt
from tests.ops.running import a_gpu

ROOT = Path(__file__).parents[2]
sys.path.append(str(ROOT / "benchmarks"))

from on_gpu import report, suites, worker  # noqa: E402
from on_gpu.machine import Machine  # noqa: E402
from on_gpu.operations import Sizes, operations  # noqa: E402
from on_gpu.report import Row  # noqa: E402
from on_gpu.training import GPT, STEPS  # noqa: E402

TINY = Sizes((4, 8), ((4, 8),), (3, 9), (2, 3, 4), (5, 8), 6, (1, 2, 4, 16), (1, 2, 3, 3))
OPERATIONS = list(operations(TINY, "float32"))


@pytest.fixture(scope="module")
def machine():
    with a_gpu():
        yield Machine("cpu", lambda function: function, rounds=1, turn=1e-9)


@pytest.mark.parametrize(
    "job",
    [*OPERATIONS, *(replace(step, sizes=(9, 4, 16, 2, 1), batch=2) for step in STEPS)],
    ids=lambda job: job.row().name,
)
def test_every_job_agrees_with_pytorch_and_is_timed(job, machine):
    figures = job.measure(machine) | job.measure_compiled(machine)
    row = replace(job.row(), **json.loads(json.dumps(figures)))
    assert min(row.ours, row.eager, row.compiled) > 0
    assert (row.bandwidth is not None) == (row.group == "pointwise")


def test_a_wrong_result_is_not_timed(machine):
    with pytest.raises(ArithmeticError, match="the results differ"):
        replace(OPERATIONS[1], theirs=torch.tanh).measure(machine)


def test_the_larger_model_has_the_size_of_gpt_2():
    with gt.nn.skip_init(), gt.dry_run():
        assert sum(p.numel() for p in GPT(*STEPS[1].sizes).parameters()) == 124_439_808


def test_verdicts_and_the_short_table():
    rows = [
        Row("pointwise", "fine", 1.05, 1.04, 1.0, 0.5, bandwidth=0.9),
        Row("pointwise", "narrow", 1.05, 1.0, 1.0, bandwidth=0.8),
        Row("step", "heavy", 1.0, 3.0, 2.0, memory=1.1),
        Row("loss", "free", None, 9.0, 1.0),
        Row("norm", "late", 1.05),
    ]
    misses = [], ["under 85% of a copy"], ["too slow", "more memory"], [], ["out of time"]
    assert [row.misses for row in rows] == list(misses)
    assert report.worst_of_each_group(rows) == rows[1:]
    line = report.table(rows).splitlines()[1]
    assert line.split() == ["fine", "1.040", "1.000", "0.500", "1.04", "1.05", "90%", "-"]


WORKER = """
import sys, time
file, dtype, *tasks = sys.argv[1:]
for task in tasks:
    if task == "measure:1":
        sys.exit("illegal address")
    if task == "measure_compiled:2":
        time.sleep(60)
    figures = '{"compiled": 3}' if "compiled" in task else '{"ours": 1, "eager": 2}'
    print(figures, file=open(file, "a"), flush=True)
"""


def test_a_crash_costs_one_row_and_the_deadline_holds(monkeypatch, capsys):
    monkeypatch.setattr(worker, "COMMAND", [sys.executable, "-c", WORKER])
    rows = {index: Row("", str(index), 1.0) for index in range(3)}
    worker.measure(rows, "float32", 4)
    assert [(row.ours, row.compiled) for row in rows.values()] == [(1, 3), (None, 3), (1, None)]
    assert rows[1].misses == ["failed: illegal address"]
    assert "illegal address" in capsys.readouterr().err


def test_a_suite_passes_fails_or_says_what_it_lacks(tmp_path):
    file = tmp_path / "test_both.py"
    file.write_text("def test_good(): pass\ndef test_bad(): assert False\n")
    chosen = (
        suites.Suite("good", (f"{file}::test_good",)),
        suites.Suite("both", (str(file),)),
        suites.Suite("needy", (str(file),), ("no_such_module",)),
    )
    passed, lines = zip(*suites.run(chosen, tmp_path, 120), strict=True)
    assert passed == (True, False, False)
    assert "1 failed, 1 passed" in lines[1]
    assert lines[2].endswith("for want of no_such_module")


def test_the_suites_exist():
    paths = [word for suite in suites.SUITES for word in suite.arguments if "/" in word]
    assert [path for path in paths if not (ROOT / path.partition("::")[0]).exists()] == []


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_without_a_gpu_make_says_so():
    command = ["make", "gpu", f"PYTHON={sys.executable}", "ARGS="]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode
    assert "Nothing ran on a GPU: " in done.stdout


def test_the_whole_report(monkeypatch, capsys, tmp_path):
    script = SimpleNamespace(__name__="gpu")
    exec((ROOT / "benchmarks" / "gpu.py").read_text(), vars(script))
    script.obstacle, script.ROOT = lambda: None, tmp_path
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(__version__="14"))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Some GPU")
    monkeypatch.setattr(suites, "SUITES", ())
    monkeypatch.setattr(worker, "COMMAND", [sys.executable, "-c", WORKER])
    monkeypatch.setattr(sys, "argv", ["gpu.py", "--tests", "--only", "_norm", "--commit", "abc"])
    assert script.main() == 0
    heading, *_, forward, backward, verdict = capsys.readouterr().out.splitlines()
    assert heading.startswith("Some GPU, commit abc, CuPy 14")
    assert forward.split()[:6] == ["layer_norm", "65536x1024", "1.000", "2.000", "3.000", "0.50"]
    assert "+ backward" in backward
    assert verdict.startswith("0 of 8 rows")
    assert (tmp_path / "build" / "gpu" / "table.txt").read_text().count("_norm") == 8
    monkeypatch.setattr(sys, "argv", ["gpu.py", "--only", "4 compiled"])
    monkeypatch.setattr(worker, "COMMAND", [sys.executable, "-c", WORKER.replace(":2", ":0")])
    assert script.main() == 1
    assert "too slow" in capsys.readouterr().out
