"""Verifying a whole package at run time, by the import hook and by pytest's option."""

import asyncio
import importlib
import inspect
import os
import subprocess
import sys

import pytest
from beartype.roar import BeartypeCallHintViolation

import gradten as gt
from gradten.interop import install_import_hook

SOURCE = '''\
"""A module."""
from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, no_type_check

import numba

import gradten as gt
from gradten import Float, Size, Tensor, nn

if TYPE_CHECKING:
    import torch

def pool(x: Float[Tensor, "batch seq"], scale: float = 1) -> Float[Tensor, "batch"]:
    pool.seen = x
    return x.sum(1) * scale

def wrong(x: Float[Tensor, "a b"]) -> Float[Tensor, "a"]:
    return x.sum(0)

def swap(x: Float[Tensor, "row column"]) -> Float[Tensor, "column row"]:
    return x.reshape(x.shape[::-1]).named(*x.names)

@gt.no_grad()
def rows(x: Float[Tensor, "n 3"]) -> Iterator[bool]:
    yield gt.is_grad_enabled()

async def later(x: Float[Tensor, "n"]) -> Float[Tensor, "n n"]:
    return x

def outer(x):
    def inner(y: Float[Tensor, "2"]) -> None: ...
    inner(x)

def unreadable(x: torch.Tensor) -> int:
    return 1

@no_type_check
def excused(x: Float[Tensor, "2"]): ...

@numba.njit
def compiled(n: int) -> int:
    return n + 1

class Memory:
    def __init__(self, width: Size) -> None: ...
    def add(self, x: Float[Tensor, "width"]) -> Memory:
        return self
    @staticmethod
    def of(x: Float[Tensor, "2"]) -> None: ...
    @property
    def size(self) -> int:
        return "none"
    def __getattr__(self, name: str) -> int:
        raise AttributeError(name)

@dataclass
class Point:
    x: int
    def __eq__(self, other: object) -> bool:
        return NotImplemented

class Layer(nn.Module):
    def __init__(self, width: Size) -> None:
        super().__init__()
    def forward(self, x: Float[Tensor, "batch width"]) -> Float[Tensor, "batch"]:
        return x.sum("width")

@gt.checked
def local(x: Float[Tensor, "n"]) -> tuple[str | None, ...]:
    return x.names
'''


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop" / "__init__.py").touch()
    for path in ("shop/parts.py", "shopping.py"):
        (tmp_path / path).write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path])
    yield tmp_path
    forget()


def forget():
    for name in ("shop", "shop.parts", "shopping"):
        sys.modules.pop(name, None)


@pytest.fixture
def parts(folder):
    with install_import_hook("shop"):
        return importlib.import_module("shop.parts")


def test_no_name_changes(parts):
    x = gt.ones(sample=2, time=3)
    assert parts.pool(x=x, scale=2).names == ("sample",)
    assert parts.pool.seen is x
    assert parts.swap(gt.ones(row=2, column=3)).names == ("row", "column")


def test_what_was_checked_keeps_its_local_names(parts):
    assert parts.local(gt.ones(item=2)) == ("n",)
    assert parts.Layer(3)(gt.ones(sample=2, feature=3)).names == ("sample",)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m: m.pool(gt.ones(2)), "pool: x does not fit"),
        (lambda m: m.pool(gt.ones(seq=2, batch=2)), "is not where that word stands"),
        (lambda m: m.wrong(gt.ones(2, 3)), "wrong: result does not fit: a is 2"),
        (lambda m: next(m.rows(gt.ones(2, 2))), "rows: x does not fit"),
        (lambda m: asyncio.run(m.later(gt.ones(2))), "later: result does not fit"),
        (lambda m: m.outer(gt.ones(3)), "inner: y does not fit"),
        (lambda m: m.Memory(2).add(gt.ones(2)).add(gt.ones(3)), "width is 2"),
        (lambda m: m.Memory.of(gt.ones(3)), "Memory.of: x does not fit"),
        (lambda m: m.Layer(3)(gt.ones(2, 4)), "width is 3"),
    ],
)
def test_each_kind_of_function_is_verified(parts, call, words):
    with pytest.raises(gt.ShapeError, match=words):
        call(parts)


def test_other_annotations_are_verified(parts):
    for call in (lambda: parts.pool(gt.ones(1, 1), "2"), lambda: parts.Memory(1).size):
        with pytest.raises(BeartypeCallHintViolation):
            call()


def test_the_rest_runs_as_it_did(parts):
    assert (parts.__doc__, parts.compiled(1), parts.excused(1)) == ("A module.", 2, None)
    assert list(parts.rows(gt.ones(1, 3))) == [False]
    assert parts.Point(1) != 2
    assert inspect.getsource(parts.wrong).startswith("def wrong(")
    with pytest.warns(UserWarning, match="unreadable is not verified: .*'torch'"):
        assert parts.unreadable(None) == 1


def test_other_modules_and_later_imports_are_left_alone(folder, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)

    def is_verified(name):
        forget()
        return hasattr(importlib.import_module(name).wrong, "__wrapped__")

    assert not is_verified("shop.parts")
    forget()
    with install_import_hook(["shop"]):
        assert (is_verified("shop.parts"), is_verified("shopping")) == (True, False)
    assert not is_verified("shop.parts")


def test_a_package_may_install_it_for_itself(folder):
    text = "import gradten as gt\ngt.interop.install_import_hook(__name__)\nfrom shop import parts"
    (folder / "shop" / "__init__.py").write_text(text)
    with pytest.raises(gt.ShapeError, match="wrong: result"):
        importlib.import_module("shop").parts.wrong(gt.ones(2, 3))


@pytest.mark.parametrize(
    ("packages", "words"),
    [
        ("pytest", "pytest has been imported already"),
        ("a,b", "the name of a package, got 'a,b'"),
        (os, "the name of a package, got <module"),
        (["gradten.nn"], "verifies its own"),
    ],
)
def test_what_could_not_be_verified_is_refused(packages, words):
    with pytest.raises(gt.ArgumentError, match=words):
        install_import_hook(packages)


def run_pytest(folder, *options):
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "gradten._frontends.pytest_plugin",
        *options,
    ]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    return run.returncode, run.stdout + run.stderr


def test_the_option_reaches_what_conftest_imports(folder):
    (folder / "conftest.py").write_text("import shop.parts")
    test = "from shop.parts import gt, wrong\ndef test(): assert wrong(gt.ones(2, 3)).ndim == 1"
    (folder / "test_it.py").write_text(test)
    status, printed = run_pytest(folder, "--gradten-packages", "shopping, shop")
    assert status == 1
    assert "wrong: result does not fit" in printed


def test_without_the_option_nothing_is_loaded(folder):
    test = """import sys
def test():
    loaded = {name for name in sys.modules if name.startswith(("gradten", "numpy", "beartype"))}
    assert loaded == {"gradten", "gradten._frontends", "gradten._frontends.pytest_plugin"}
"""
    (folder / "test_it.py").write_text(test)
    status, printed = run_pytest(folder)
    assert status == 0, printed


def test_a_misspelt_package_is_a_usage_error(folder):
    status, printed = run_pytest(folder, "--gradten-packages=shpo")
    assert status == 4
    assert "there is no package 'shpo'" in printed
