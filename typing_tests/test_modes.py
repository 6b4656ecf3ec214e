"""A project of several files gets the same messages however mypy runs."""

import re

import pytest

from typing_tests import harness
from typing_tests.projects import INI, create, messages, mypy, python, write

IMPORTS = """\
from dataclasses import dataclass
from typing import Final

import gradten as gt
from gradten import Float, Size, Tensor, nn
"""
CONFIG = f"""{IMPORTS}
HEADS: Final = 4

@dataclass
class Settings(gt.Config):
    vocab: Size
    width: Size = 16
    heads: Size = 2

    @property
    def hidden(self) -> int:
        return 4 * self.width
"""
LAYERS = f"""{IMPORTS}
table = gt.zeros(5, 7)

class Heads(nn.Module):
    def __init__(self, width: Size, heads: Size) -> None:
        super().__init__()
        self.heads = heads
        self.up = nn.Linear(width, 3 * width)

    def forward(self, x: Float[Tensor, "batch width"]) -> Float[Tensor, "batch width"]:
        return gt.rearrange(x, "b (h c) -> b h c", h=self.heads).flatten(1)

@gt.checked
def pooled(x: Float[Tensor, "batch d"]) -> Float[Tensor, "d"]:
    return x.mean("batch")
"""
MODEL = f"""{IMPORTS}
from config import Settings
from layers import Heads

class Model(Heads):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.width, settings.heads)
        self.bias = gt.parameter(gt.zeros(settings.hidden))
        self.head = nn.Sequential(nn.Linear(settings.width, settings.vocab), nn.ReLU())

    def logits(self, x: Float[Tensor, "batch width"]) -> Float[Tensor, "batch vocab"]:
        return self.head(self(x))
"""
MAIN = """\
import gradten as gt
from config import HEADS, Settings
from layers import Heads, pooled, table
from model import Model

x = gt.zeros(batch=2, feature=16)
model = Model(Settings(50))
reveal_type(model.logits(x))
reveal_type(model.up(x))
reveal_type(model.bias)
reveal_type(pooled(table))
Heads(6, HEADS)

def main() -> None:
    Model(Settings(50, heads=3))
    Model(Settings(50, 8))(x)
"""
# `quiet.py` starts without a message, since the daemon checks a file that has one again anyway. It
# reaches the edited body through another file, and does not import gradten itself.
QUIET = """\
from tools import project

def run() -> None:
    project(3)

run()
"""
TOOLS = """\
from tools.products import project as project
"""
PRODUCTS = """\
import gradten as gt

def project(width: int) -> gt.Tensor:
    return gt.zeros(2, width) @ gt.zeros(3, 5)
"""
MIXED = """\
import gradten as gt

x = gt.zeros(2, 3)
x @ x  # type: ignore[tensor-shape]

def late() -> None:
    gt.zeros(2).absent
    x + gt.zeros(4)  # type: ignore[tensor-shape]

late()
"""
FILES = {"config": CONFIG, "layers": LAYERS, "model": MODEL, "main": MAIN, "quiet": QUIET}
FILES |= {"tools/__init__": TOOLS, "tools/products": PRODUCTS, "mixed": MIXED}

FIRST = {
    "main.py:8": "float32[batch=2, 50]",
    "main.py:9": "float32[batch=2, 48]",
    "main.py:10": "float32[64]",
    "main.py:11": "float32[7]",
    "main.py:12": "width=6 is not divisible by heads=4",
    "main.py:15": "width=16 is not divisible by heads=3",
    "main.py:16": "width is 8, got feature=16",
    "mixed.py:7": 'has no attribute "absent"',
}

# Each edit follows the one before, and changes these of the messages. None changes a signature.
NARROWER = LAYERS.replace("3 * width", "2 * width").replace("(5, 7)", "(5, 9)")
EDITS = [
    (
        {"tools/products": PRODUCTS.replace("(3, 5)", "(4, 5)")},
        {"quiet.py:4": "matmul: inner dims differ: 3 and 4  [tensor-shape]"},
    ),
    (
        {"main": MAIN.replace("Settings(50))", "Settings(60))"), "layers": NARROWER},
        {
            "main.py:8": "float32[batch=2, 60]",
            "main.py:9": "float32[batch=2, 32]",
            "main.py:11": "float32[9]",
        },
    ),
    (
        {
            "layers": NARROWER.replace("h=self.heads", "h=1"),
            "config": CONFIG.replace("4 * self", "5 * self"),
            "quiet": QUIET.replace("(3)", "(4)"),
        },
        {"main.py:10": "float32[80]", "main.py:12": None, "main.py:15": None, "quiet.py:4": None},
    ),
]


def _assert_says(printed, expected, step):
    said = [line for line in printed if ": error: " in line or "Revealed" in line]
    report = f"after {step} edits:\n" + "\n".join(printed)
    wanted = {place: text for place, text in expected.items() if text}
    assert sorted(line.partition(": ")[0] for line in said) == sorted(wanted), report
    for place, text in wanted.items():
        assert any(line.startswith(f"{place}: ") and text in line for line in said), report
    if "quiet.py:4" in wanted:
        assert "quiet.py:4: note: the error is at tools/products.py:4" in printed, report


def _about_tensors(printed):
    """mypy has words of its own for a missing attribute."""
    return [line for line in printed if not line.startswith("mixed.py:7:")]


def _follow_edits(project, check):
    expected = dict(FIRST)
    _assert_says(first := check(), expected, 0)
    by_command = messages(harness.gradten("check", ".", cwd=project))
    assert _about_tensors(first) == _about_tensors(by_command)
    for step, (files, changes) in enumerate(EDITS, 1):
        write(project, **files)
        expected |= changes
        _assert_says(check(), expected, step)


@pytest.mark.parametrize("flags", ["", "-n 2"])
def test_cold_and_then_from_the_cache(tmp_path, flags):
    create(tmp_path, **FILES)
    _follow_edits(tmp_path, lambda: mypy(tmp_path, *flags.split(), "."))


def test_the_daemon(tmp_path):
    def dmypy(*arguments):
        return python(tmp_path, "-m", "mypy.dmypy", *arguments)

    # Nothing is skipped here. After an edit, the daemon would read all that it had skipped.
    write(tmp_path, ini=INI.partition("\n\n")[0], **FILES)
    assert dmypy("start", "--timeout=120").returncode == 0
    try:
        _follow_edits(tmp_path, lambda: messages(dmypy("check", ".")))
    finally:
        dmypy("stop")


COMMENTS = """\
import sys

import gradten as gt
from library import broken, excused, product

x = gt.zeros(2, 3)
x @ x  # type: ignore[tensor-dtype]
x + x  # type: ignore[tensor-shape]
(x  # type: ignore[tensor-shape]
    .mT
    .reshape(7))
product(x)  # type: ignore[tensor-shape]
broken(), excused(x)
skip = x; x += 1; x + skip
assert x.ndim == 3
sys.exit()
"""
LIBRARY = """\
import gradten as gt

def product(x: gt.Tensor) -> gt.Tensor:
    return x @ gt.zeros(4, 5)

def broken() -> gt.Tensor:
    return gt.zeros(2) + gt.zeros(3)

def excused(x: gt.Tensor) -> gt.Tensor:
    return x @ gt.zeros(4, 5)  # type: ignore[tensor-shape]
"""
STRICT = """\
# mypy: enable-error-code="tensor-unchecked"
import gradten as gt

def rough(x: gt.Float[gt.Tensor, "n"], shape: list[int]) -> gt.Tensor:
    return x.reshape(shape) + 1
"""


def _errors(printed):
    return re.findall(r"^(\S+): error: .*\[([a-z-]+)\]$", "\n".join(printed), re.MULTILINE)


def test_comments_and_codes_and_a_mistake_that_two_files_reach(tmp_path):
    create(tmp_path, comments=COMMENTS, library=LIBRARY, strict=STRICT)
    printed = mypy(tmp_path, ".")
    assert sorted(_errors(printed)) == [
        ("comments.py:14", "tensor-write"),
        ("comments.py:15", "always-raises"),
        ("comments.py:7", "tensor-shape"),
        ("comments.py:7", "unused-ignore"),
        ("comments.py:8", "unused-ignore"),
        ("library.py:7", "tensor-shape"),
        ("strict.py:5", "tensor-unchecked"),
    ]
    assert mypy(tmp_path, ".") == printed


def test_text_that_is_not_on_disk(tmp_path):
    wrong = "import gradten as gt\ngt.zeros(2) + gt.zeros(3)\n"
    create(tmp_path, saved="", unsaved=wrong)
    shadowed = mypy(tmp_path, "--shadow-file", "saved.py", "unsaved.py", "saved.py")
    assert _errors(shadowed) == [("saved.py:2", "tensor-shape")]
    assert _errors(mypy(tmp_path, "-c", wrong)) == [("<string>:2", "tensor-shape")]


UNANNOTATED = """\
# mypy: allow-untyped-defs, allow-untyped-calls, no-check-untyped-defs
import gradten as gt

def squared(x):
    reveal_type(x.mT)
    return x @ x

squared(gt.zeros(2, 3))
"""


def test_a_function_that_mypy_itself_does_not_check(tmp_path):
    create(tmp_path, plain=UNANNOTATED)
    assert mypy(tmp_path, ".")[:2] == [
        'plain.py:5: note: Revealed type is "float32[3, 2]"',
        "plain.py:6: error: matmul: inner dims differ: 3 and 2  [tensor-shape]",
    ]


FAULTY = """\
import sys
from mypy.main import main
from gradten.mypy import _files, _hooks

_files.analyse = lambda *arguments, **options: 1 / 0
_hooks.infer_sum = lambda *arguments: [][0]
main(args=["model.py", "plain.py"], clean_exit=True)
sys.exit(0)
"""


def test_a_fault_is_an_error_and_only_files_that_reach_gradten_are_analysed(tmp_path):
    create(tmp_path, faulty=FAULTY, model="import gradten\nsum([1])\n", plain="sum([1])\n")
    printed = messages(python(tmp_path, "faulty.py"))
    assert _errors(printed) == [(f"model.py:{line}", "tensor-internal") for line in (1, 2)]
    assert "ZeroDivisionError" in printed[0]
    assert "IndexError" in printed[-2]


def test_the_plugin_loads_no_numpy():
    script = "import sys, gradten.mypy as own; own.plugin(''); print('numpy' in sys.modules)"
    assert python(harness.ROOT, "-c", script).stdout == "False\n"
