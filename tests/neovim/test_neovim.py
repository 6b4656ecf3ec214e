"""The recipe of the docs, in a real Neovim. `make neovim` runs this, and installs Neovim first."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
PAGE = (HERE.parent.parent / "docs" / "editors.md").read_text("utf-8")


def _block(language):
    return re.search(rf"(?s)```{language}\n(.*?)```", PAGE)[1]


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """What `session.lua` has seen while it edited the program of the docs."""
    folder = tmp_path_factory.mktemp("my project")
    (folder / "pyproject.toml").touch()
    (folder / "init.lua").write_text(_block("lua"), "utf-8")
    (folder / "my model.py").write_text(_block("python"), "utf-8", newline="\r\n")
    homes = {f"XDG_{kind}_HOME": str(folder / ".nvim") for kind in ("CACHE", "DATA", "STATE")}
    command = ["nvim", "--headless", "-n", "-u", "init.lua", "-l", HERE / "session.lua"]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | homes, capture_output=True, text=True, timeout=100
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_error_is_underlined(seen):
    assert seen["opened"] == [["tensor-shape", "head(features)"]]


def test_the_hints_are_shown(seen):
    assert seen["hints"] == [
        "maps: float32[64, 16, 28, 28] with gradient",
        "pooled: float32[64, 16, 14, 14] with gradient",
        "features: float32[64, 3136] with gradient",
        "images: float32[64, 3, 32, 32]",
    ]


def test_hover(seen):
    assert "Conv2d(in_channels=3, out_channels=16, kernel_size=5)" in seen["hover"]


def test_an_unsaved_edit_is_checked_at_the_right_bytes(seen):
    assert seen["edited"] == [["tensor-shape", 'x.sum("bacth")']]


def test_completion(seen):
    assert seen["completions"] == ["batch", "time"]


def test_the_quick_fix_is_applied(seen):
    assert seen["fixed"] == 'print("😀é",\tx.sum("batch"))'


def test_the_shapes_are_written_into_a_signature(seen):
    shapes = r'\(images: Float\[Tensor, "\w+( \w+){3}"\]\) -> Float\[Tensor, "\w+ \w+"\]'
    assert re.fullmatch(f"def classify{shapes}:", seen["signature"])
