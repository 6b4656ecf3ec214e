"""`gradten annotate`: the signatures that it writes, and what it leaves as it was."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from gradten._checker import Project, analyse
from gradten._checker.provenance import record_calls
from gradten._frontends.annotate import annotate_files, apply_edits, edits_for_function
from gradten._frontends.cli import main
from typing_tests.annotating import measure

RESEARCH = Path(__file__).parent / "twins" / "research"
START = "import numpy as np\nimport gradten as gt\nfrom gradten import nn\nx = gt.ones(8, 8)\n"
PLAIN = "import gradten as gt\n\ndef f(x):  # é\n    return x.sum(0)\n\nf(gt.ones(2, 3))\n"
SHAPED = PLAIN.replace("gt\n", "gt\nfrom gradten import Float, Tensor\n", 1).replace(
    "f(x):", 'f(x: Float[Tensor, "_ n"]) -> Float[Tensor, "n"]:'
)


def module(forward, call, constructor="self", setup="pass"):
    return (
        f"class M(nn.Module):\n def __init__({constructor}):\n  super().__init__()\n  {setup}\n"
        f" def forward{forward}\n{call}"
    )


def annotated(text):
    path = os.path.abspath("unsaved.py")
    project = Project([], {path: text})
    return annotate_files(project, [project.source(path)]).get(path, text)


def last_signature(text):
    *_, node = (each for each in ast.walk(ast.parse(text)) if isinstance(each, ast.FunctionDef))
    result = f" -> {ast.unparse(node.returns)}" if node.returns else ""
    return re.sub(r"\[Tensor, '(.*?)'\]", r"[\1]", ast.unparse(node.args) + result)


SIGNATURES = {
    "equal sizes stay apart": (
        "def f(a, b): return a[:, None] * b[None, :]\nf(gt.ones(4), gt.ones(4))",
        "a: Float[n], b: Float[m] -> Float[n m]",
    ),
    "an operation ties sizes": (
        "def f(a, b): return a @ b\nf(x, gt.ones(8, 8))",
        "a: Float[n m], b: Float[m k] -> Float[n k]",
    ),
    "one size of the caller": (
        "def f(a, b): return a.sum() + b.sum()\nrows = cols = 4\n"
        "f(gt.ones(rows, cols), gt.ones(rows))",
        "a: Float[rows cols], b: Float[rows] -> Float[]",
    ),
    "square images": (
        "def f(a): return a.relu()\nside = 4\nf(gt.ones(2 * side, 2 * side))",
        "a: Float[n m] -> Float[n m]",
    ),
    "a name that holds in only one call": (
        "def f(a, count): return a[:count]\nf(gt.ones(4), 2)\nf(gt.ones(4, 3), 2)",
        "a: Float[...], count -> Float[...]",
    ),
    "a setting of 1": (
        "def f(width): return gt.ones(3, width) * gt.ones(3, 1)\nf(1)",
        "width -> Float[3 width]",
    ),
    "a number for a part": (
        "class Part(nn.Module):\n def __init__(self, size):\n  super().__init__()\n"
        "  self.a = nn.Linear(size, size)\n def forward(self, x): return self.a(x)\n"
        + module("(self, x): return self.a(x)", "M()(x)", setup="self.a = Part(8)"),
        "self, x: Float[n 8] -> Float[n 8]",
    ),
    "lists that are stacked": (
        "def f(count):\n rows = [x for _ in range(count)]\n"
        " return {'x': gt.stack(rows), 'y': gt.tensor([1 for _ in rows])}\nf(8)",
        "count -> dict[str, Num[count ...]]",
    ),
    "a formula": (
        "def f(a):\n b, t = a.shape\n return gt.cat([a, a[:, 1:]], 1) > 0\nf(x)",
        "a: Float[b t] -> Bool[b 2*t-1]",
    ),
    "ranks that differ": (
        "def f(a): return a.softmax(-1)\nf(x)\nf(gt.ones(2, 3, 4))",
        "a: Float[*batch n] -> Float[*batch n]",
    ),
    "containers": (
        "def f(pair): return [pair[0] * 2], 1.5\nf((x, None))",
        "pair: tuple[Float[n m], None] -> tuple[list[Float[n m]], float]",
    ),
    "constructor parameters": (
        module(
            "(self, x): return self.a(x)",
            "d = 8\nM(d, d)(x)",
            "self, ins, outs",
            "self.a = nn.Linear(ins, outs)",
        ),
        "self, x: Float[n ins] -> Float[n outs]",
    ),
    "config fields": (
        "from types import SimpleNamespace\n"
        + module(
            "(self, ids): return self.a(ids)",
            "M(SimpleNamespace(vocab=8, width=8))(x.long())",
            "self, c",
            "self.a = nn.Embedding(c.vocab, c.width)",
        ),
        "self, ids: Int[n m] -> Float[n m width]",
    ),
    "a table that is just long enough": (
        module(
            "(self, x):\n  t = len(x)\n  return x + self.p[:t]",
            "M(8, 8)(x)",
            "self, limit, width",
            "self.p = gt.parameter(gt.ones(limit, width))",
        ),
        "self, x: Float[t width] -> Float[t width]",
    ),
    "padding that keeps the size": (
        module(
            "(self, x): return self.a(x)",
            "M(3)(gt.ones(2, 4, 9))",
            "self, k",
            "self.a = nn.Conv1d(4, 6, k, padding=k // 2)",
        ),
        "self, x: Float[n 4 m] -> Float[n 6 m]",
    ),
    "a global size is not proved": (
        "WIDTH = 8\n"
        + module("(self, x): return self.a(x)", "M()(x)", setup="self.a = nn.Linear(WIDTH, 3)"),
        "self, x: Float[n _WIDTH] -> Float[n 3]",
    ),
    "dim names": (
        module(
            "(self, x): return gt.stack([x.sum('time')] * 2).named('pair', 'row')",
            "M()(gt.ones(row=2, time=2)).sum('pair')",
        ),
        "self, x: Float[row time] -> Float[pair=2 row]",
    ),
    "a bare tensor that may be None": (
        module(
            "(self, x: gt.Tensor, y: gt.Tensor = None): return x if y is None else x + y",
            "M()(x, x)\nM()(x, None)",
        ),
        "self, x: Float[n m], y: Float[n m] | None=None -> Float[n m]",
    ),
    "None from a call that is not made": (
        module("(self, x, y): return x", "M()(x, x)\nif np.random.rand() > 2: M()(x, None)"),
        "self, x: Float[n m], y: Float[_ _] | None -> Float[n m]",
    ),
    "names would be printed": (
        module("(self, x):\n  print(x)\n  return x", "M()(x)"),
        "self, x: Float[_ _] -> Float[_ _]",
    ),
    "names would be in a summary": (
        module(
            "(self, x): return self.a(x)", "print(gt.summary(M(), x))", setup="self.a = nn.ReLU()"
        ),
        "self, x: Float[_ _] -> Float[_ _]",
    ),
    "a named tensor would be another object": (
        module("(self, q, k): return q * (q is k)", "print(M()(x, x).sum())"),
        "self, q: Float[_ _], k: Float[_ _] -> Float[_ _]",
    ),
    "names would be stored": (
        module("(self, x):\n  self.last = x\n  return x", "M()(x)"),
        "self, x: Float[_ _] -> Float[_ _]",
    ),
    "names would be stored in a dict": (
        module("(self, x):\n  seen['x'] = x\n  return x", "seen = {}\nM()(x)\nprint(seen)"),
        "self, x: Float[_ _] -> Float[_ _]",
    ),
    "a float for an int": (
        module("(self, x, k: int): return x * k", "M()(x, 0.5)"),
        "self, x, k: int",
    ),
    "NumPy's int": (
        module("(self, x, k: int): return x * k", "M()(x, np.int64(2))"),
        "self, x, k: int",
    ),
    "shapes already": (
        "def f(a: gt.Float[gt.Tensor, '...'], b): return a + b\nf(x, x)",
        "a: gt.Float[gt.Tensor, '...'], b",
    ),
    "not called": ("def f(a): return a", "a"),
    "another decorator": (
        "import functools\n@functools.singledispatch\ndef f(a): return a\nf(x)",
        "a",
    ),
    "a name that is taken": (
        "Float = float\ndef f(a): return a.sum()\nf(gt.ones(()))",
        "a: gt.Float[gt.Tensor, ''] -> gt.Float[gt.Tensor, '']",
    ),
}


@pytest.mark.parametrize(("code", "wanted"), SIGNATURES.values(), ids=SIGNATURES)
def test_a_signature_says_what_the_code_needs_and_the_program_still_runs(code, wanted, capsys):
    text = annotated(f"{START}{code}\n")
    assert last_signature(text) == wanted
    assert annotated(text) == text
    printed = []
    for program in (f"{START}{code}\n", text):
        exec(program, {"__name__": __name__})
        printed.append(capsys.readouterr().out)
    assert printed[0] == printed[1]


@pytest.mark.parametrize("given", ["model", "lambda y: model(y)"])
def test_a_module_that_unknown_code_may_call_is_left_alone(given):
    code = (
        f"{START}from multiprocessing.pool import ThreadPool\n"
        "class Model(nn.Module):\n    def forward(self, x): return x.relu()\n"
        "model = Model()\nmodel(x)\n"
    )
    assert annotated(code) != code
    code += f"ThreadPool(1).map({given}, [x[0]])\n"
    assert annotated(code) == code


def test_a_mistake_in_the_program_does_not_stop_the_other_signatures():
    assert annotated(f"{PLAIN}gt.ones(2) @ gt.ones(3)\n").startswith(SHAPED)


def test_the_example_in_the_manual_is_what_the_command_writes():
    page = (Path(__file__).parents[1] / "docs" / "annotate.md").read_text("utf-8")
    code, diff = re.findall(r"(?s)```\w+\n(.*?)```", page)
    added = [line for line in annotated(code).splitlines() if line not in code.splitlines()]
    assert added == re.findall(r"(?m)^\+(.*)", diff)


@pytest.mark.parametrize("name", ["nmt", "mae_pretrain.py"])
def test_a_research_program_gets_shapes_and_runs_as_before(name, tmp_path):
    broken, missed, counts = measure(RESEARCH / name, tmp_path)
    assert (broken, missed) == ([], [])
    assert counts["checked dims"] > 0.8 * counts["dims"] > 0


@pytest.mark.parametrize("name", ["maml_fewshot.py", "ppo_continuous.py", "vqvae.py"])
def test_traced_ints_lead_to_the_same_types_as_plain_ones(name):
    project = Project([str(RESEARCH)])
    sources = [project.source(str(RESEARCH / name))]
    _, traced = record_calls(project, sources, lists_types=True)
    plain = analyse(project, sources, lists_types=True)
    assert {x.place: str(x) for x in traced.types} == {x.place: str(x) for x in plain.types}


def test_the_editor_gets_one_function_of_an_unsaved_file(tmp_path):
    text = "def f(x): return x\ndef g(é, y='🙂', z=None):\r\n    return é + z\r\n"
    script = "import gradten as gt\nfrom lib import f, g\ng(f(gt.ones(2)), z=gt.ones(2))"
    lib, caller = str(tmp_path / "lib.py"), str(tmp_path / "run.py")
    project = Project([str(tmp_path)], {lib: text, caller: script})
    assert edits_for_function(project, lib, 3) == []
    shape = 'Float[Tensor, "n"]'
    assert apply_edits(text, edits_for_function(project, lib, 3, [caller])) == (
        "from gradten import Float, Tensor\ndef f(x): return x\n"
        f"def g(é: {shape}, y='🙂', z: {shape} | None = None) -> {shape}:\r\n    return é + z\r\n"
    )


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.py").write_text(PLAIN, "utf-8")
    return tmp_path / "a.py"


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: f"# coding: latin-1\n{text}".encode("latin-1"),
        lambda text: text.replace("    ", "\t").rstrip().encode(),
        lambda text: text.replace("def", "\fdef").encode(),
    ],
)
def test_a_file_keeps_the_form_in_which_it_was_saved(file, save):
    file.write_bytes(save(PLAIN))
    assert main(["annotate", "--write", "a.py"]) == 0
    assert file.read_bytes() == save(SHAPED)


def test_no_new_name_reaches_a_file_that_imports_everything(file):
    script = "Tensor = list\nfrom a import *\nassert Tensor is list\n"
    file.with_name("b.py").write_text(script)
    assert main(["annotate", "--write", "."]) == 0
    assert 'def f(x: gt.Float[gt.Tensor, "_ n"])' in file.read_text("utf-8")
    subprocess.run([sys.executable, "b.py"], check=True)


def test_without_write_there_is_only_a_diff(file, capsys):
    assert main(["annotate", "."]) == 0
    assert "\n+from gradten import Float, Tensor\n" in capsys.readouterr().out
    assert file.read_text("utf-8") == PLAIN


def test_a_link_and_a_mode_are_kept(file):
    file.chmod(0o751)
    file.with_name("link.py").symlink_to("a.py")
    assert main(["annotate", "--write", "link.py"]) == 0
    assert (file.read_text("utf-8"), file.stat().st_mode & 0o777) == (SHAPED, 0o751)
    assert file.with_name("link.py").is_symlink()
    assert sorted(os.listdir()) == ["a.py", "link.py"]


def test_a_read_only_file_is_left_as_it_is(file, capsys):
    file.chmod(0o444)
    assert main(["annotate", "--write", "a.py"]) == 2
    assert "cannot change a.py: it is read-only" in capsys.readouterr().err
    assert file.read_text("utf-8") == PLAIN


def test_a_run_that_is_killed_as_it_writes_leaves_the_file_whole(file):
    code = (
        "import os; from gradten._frontends.cli import main\n"
        "os.fsync = lambda _: os._exit(9)\nmain(['annotate', '--write', 'a.py'])"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 9
    assert file.read_text("utf-8") == PLAIN


def test_nothing_is_written_while_a_possible_caller_cannot_be_read(file, capsys):
    file.with_name("b.py").write_text("def broken(\n")
    assert main(["annotate", "--write", "."]) == 2
    assert "b.py:1: error: '(' was never closed" in capsys.readouterr().err
    assert file.read_text("utf-8") == PLAIN
