"""A project of several files gets the same messages however mypy runs."""

import pytest

from typing_tests.projects import SETTINGS, messages, mypy, python, write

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
FIRST = [
    (8, "Float[batch=2, 50]"),
    (9, "float32[batch=2, 48]"),
    (10, "Float[64]"),
    (11, "Float[7]"),
    (12, "width=6 is not divisible by heads=4"),
    (15, "width=16 is not divisible by heads=3"),
    (16, "width is 8, got feature=16"),
]

# Each edit follows the one before, and changes these of the messages.
EDITS = [
    ({"main": MAIN.replace("Settings(50))", "Settings(60))")}, {8: "Float[batch=2, 60]"}),
    (
        {"layers": LAYERS.replace("3 * width", "2 * width").replace("(5, 7)", "(5, 9)")},
        {9: "float32[batch=2, 32]", 11: "Float[9]"},
    ),
    # Only a method's body changes, and with it what the class assumes.
    (
        {
            "layers": LAYERS.replace("3 * width", "2 * width")
            .replace("(5, 7)", "(5, 9)")
            .replace("h=self.heads", "h=1")
        },
        {12: None, 15: None},
    ),
    ({"config": CONFIG.replace("4 * self", "5 * self")}, {10: "Float[80]"}),
    (
        {"config": CONFIG.replace("= 16", "= 32")},
        {8: "width is 32, got feature=16", 9: "differ: feature=16 and 32", 10: "Float[128]"},
    ),
]


@pytest.fixture
def project(tmp_path):
    ini = SETTINGS.format(plugins="gradten.mypy")
    write(tmp_path, ini=ini, config=CONFIG, layers=LAYERS, model=MODEL, main=MAIN)
    return tmp_path


def _assert_says(printed, expected, step):
    said = [line for line in printed if ": error: " in line or "Revealed" in line]
    report = f"after {step} edits:\n" + "\n".join(printed)
    wanted = {f"main.py:{line}": text for line, text in expected.items() if text}
    assert {line.partition(": ")[0] for line in said} == set(wanted), report
    for place, text in wanted.items():
        assert any(line.startswith(f"{place}: ") and text in line for line in said), report


def _follow_edits(project, check, together=False):
    expected = dict(FIRST)
    _assert_says(check(), expected, 0)
    for step, (files, changes) in enumerate(EDITS, 1):
        write(project, **files)
        expected |= changes
        # The first three edits leave `config.py` alone.
        if not together or step in (3, len(EDITS)):
            _assert_says(check(), expected, step)


@pytest.mark.parametrize("flags", ["", "-n 2", "--no-native-parser"])
def test_cold_and_then_from_the_cache(project, flags):
    _follow_edits(project, lambda: mypy(project, *flags.split()), together=bool(flags))


def test_the_daemon(project):
    def dmypy(*arguments):
        return python(project, "-m", "mypy.dmypy", *arguments)

    # The daemon cannot skip imports.
    write(project, ini=SETTINGS.format(plugins="gradten.mypy").partition("\n\n")[0])
    assert dmypy("start", "--timeout=120").returncode == 0
    try:
        _follow_edits(project, lambda: messages(dmypy("check", ".")))
    finally:
        dmypy("stop")
