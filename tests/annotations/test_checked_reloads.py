"""Run-time checks when a cell runs again, or a module is reloaded."""

import importlib
import itertools
import subprocess
import sys
import textwrap
import types

import pytest
from beartype.roar import BeartypeCallHintViolation

import gradten as gt

IMPORTS = """
import abc, dataclasses, enum
from collections.abc import Mapping, Sequence
from typing import *
import gradten as gt
from gradten import Float, Size, Tensor, nn
T = TypeVar("T")
"""
# How a cell defines `Thing`, and how to make one.
CLASSES = {
    "class": ("class Thing: pass", "Thing()"),
    "subclass": ("class Thing(abc.ABC): pass\nclass Part(Thing): pass", "Part()"),
    "named tuple": ("class Thing(NamedTuple):\n h: Float[Tensor, 'n']", "Thing(gt.ones(1))"),
    "dataclass": ("@dataclasses.dataclass\nclass Thing(gt.Config):\n k: Size = 2", "Thing()"),
    "enum": ("class Thing(enum.Enum):\n A = 1", "Thing.A"),
    "generic": ("class Thing(Generic[T]): pass", "Thing()"),
    "module": ("class Thing(nn.Module): pass", "Thing()"),
}
# An annotation, and how to put a `thing` into a value of it.
HINTS = {
    "Thing": "thing",
    "'Thing'": "thing",
    "Thing | None": "thing",
    "Optional['Thing']": "thing",
    "list[Thing]": "[thing]",
    "Sequence[Thing | int]": "[thing]",
    "Mapping[str, list['Thing']]": "{'a': [thing]}",
    "tuple[Float[Tensor, 'n'], Thing]": "(gt.ones(2), thing)",
    "tuple[Thing, ...]": "(thing,)",
    "type[Thing]": "type(thing)",
    "Annotated[list[Thing], 'note']": "[thing]",
    "list[TypeVar('Bounded', bound=Thing)]": "[thing]",
    "list[NewType('New', Thing)]": "[thing]",
}
_numbers = itertools.count()


@pytest.fixture(params=["", "from __future__ import annotations\n"], ids=["eager", "postponed"])
def cell(request, monkeypatch):
    """A function that runs source in one module, as a notebook does, and gives its names."""
    module = types.ModuleType(f"notebook{next(_numbers)}")
    monkeypatch.setitem(sys.modules, module.__name__, module)

    def run(source):
        exec(request.param + source, vars(module))
        return vars(module)

    run(IMPORTS)
    return run


@pytest.mark.parametrize("kind", CLASSES)
def test_old_and_new_functions_take_old_and_new_objects(cell, kind):
    definition, making = CLASSES[kind]
    for hint, packing in HINTS.items():
        functions, things = [], []
        for _ in range(2):
            function = f"@gt.checked\ndef f(x: Float[Tensor, 'n'], v: {hint}) -> {hint}: return v"
            names = cell(f"{definition}\n{function}\nthing = {making}\nf(gt.ones(2), {packing})")
            functions.append(names["f"])
            things.append(names["thing"])
        stranger = type("Thing", (), {"__module__": "elsewhere"})()
        for function in functions:
            for thing in things:
                function(gt.ones(2), eval(packing, {"gt": gt, "thing": thing}))
            with pytest.raises(BeartypeCallHintViolation, match="Thing"):
                function(gt.ones(2), eval(packing, {"gt": gt, "thing": stranger}))


def test_a_literal_takes_the_same_member_of_a_new_enum(cell):
    enum = "class Mode(enum.Enum):\n A = 1\n B = 2\n"
    f = cell(enum + "@gt.checked\ndef f(m: list[Literal[Mode.A, 'a']]): return len(m)")["f"]
    assert f(["a"]) == 1
    mode = cell(enum)["Mode"]
    assert f([mode.A]) == 1
    for wrong in (mode.B, "b"):
        with pytest.raises(BeartypeCallHintViolation):
            f([wrong])


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        ("Quiet", "Leaf()"),
        ("Tree", "[[Leaf()]]"),
        ("Callable[[Leaf], T]", "str"),
        ("IO[str] | None", "None"),
        ("tuple[List, Tuple[()], *tuple[Leaf, ...]]", "([], (), Leaf())"),
    ],
)
def test_other_annotations_raise_no_false_alarm(cell, hint, value):
    source = f"""
class Quiet(Protocol): pass
class Leaf: pass
Tree = Union[Leaf, list["Tree"]]
@gt.checked
def f(x: Float[Tensor, "n"], v: {hint}): return len(x)
length = f(gt.ones(2), {value})
"""
    assert [cell(source)["length"] for _ in range(2)] == [2, 2]


@pytest.mark.skipif(sys.version_info < (3, 12), reason="the `type` statement is newer")
def test_type_statements_may_be_generic_or_mention_themselves(cell):
    source = """
class Leaf: pass
type Nest = Float[Tensor, "n"] | list[Nest]
type Pair[U] = tuple[U, Leaf]
@gt.checked
def f(nest: Nest, pair: Pair[int]): ...
f([[gt.ones(1)]], (1, Leaf()))
"""
    cell(source)
    names = cell(source)
    with pytest.raises(BeartypeCallHintViolation):
        names["f"](gt.ones(1), ("one", names["Leaf"]()))


def test_a_new_definition_has_its_own_shapes(cell):
    source = """
class Net(nn.Module):
    def forward(self, x: Float[Tensor, "n {0}"], other: "Net | None" = None) -> "Out":
        return x
Out = Float[Tensor, "n {0}"]
net = Net()
net(gt.ones(1, {0}), net)
"""
    old, new = (cell(source.format(width))["net"] for width in (2, 3))
    assert old(gt.ones(1, 2), new).shape == (1, 2)
    with pytest.raises(gt.ShapeError, match="expected size 3"):
        new(gt.ones(1, 2), old)


def test_the_local_classes_of_two_calls_differ():
    def make():
        class Local:
            pass

        @gt.checked
        def count(items: list[Local]):
            return len(items)

        return Local, count

    (first, count_first), (second, count_second) = make(), make()
    assert count_first([first()]) == count_second([second()]) == 1
    with pytest.raises(BeartypeCallHintViolation):
        count_second([first()])


MODULE = f"""{IMPORTS}
class State(NamedTuple):
    h: Tensor

@gt.checked
def grow(x: Float[Tensor, "n"], past: list[State]) -> Float[Tensor, "2*n"]:
    return gt.cat([x] * 2)

class Net(nn.Module):
    def __init__(self, width: Size) -> None:
        super().__init__()
        self.layer = nn.Linear(width, 2 * width)

    def forward(self, x: Float[Tensor, "n width"]) -> Float[Tensor, "2*width"]:
        return gt.relu(self.layer(x)).sum("n")
"""


def test_a_plain_reload_leaves_the_old_functions_as_they_were(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "reloaded.py").write_text(MODULE)
    module = importlib.import_module("reloaded")
    try:
        grow, past = module.grow, [module.State(gt.ones(1))]
        grow(gt.ones(1), past)
        (tmp_path / "reloaded.py").write_text(MODULE.replace("2", "3"))
        importlib.reload(module)
    finally:
        del sys.modules["reloaded"]
    for states in (past, [module.State(gt.ones(1))]):
        assert (len(grow(gt.ones(1), states)), len(module.grow(gt.ones(1), states))) == (2, 3)


SESSION = """
    import os, pathlib, sys
    from IPython.core.interactiveshell import InteractiveShell

    shell, path = InteractiveShell.instance(), pathlib.Path("model.py")
    sys.path.insert(0, "")
    source = path.read_text()
    for cell in {start!r}:
        shell.run_cell(cell).raise_error()
    shell.run_cell("import gradten as gt; past = [State(gt.ones(1))]; old = Net(1)").raise_error()
    for factor in (2, 3, 4):
        path.write_text(source.replace("2", str(factor)))
        os.utime(path, (path.stat().st_mtime + 10 * (factor - 2),) * 2)
        shell.run_cell("print(len(grow(gt.ones(1), past)), len(Net(1)(gt.ones(5, 1))))")
    # The old instance has the old layer, which the new signature refuses.
    print(type(shell.run_cell("old(gt.ones(5, 1))").error_in_exec).__name__)
"""


@pytest.mark.parametrize("order", [1, -1], ids=["extension first", "import first"])
def test_autoreload_brings_new_code_and_new_shapes(tmp_path, order):
    start = ["%load_ext autoreload\n%autoreload 2", "from model import Net, State, grow"][::order]
    (tmp_path / "model.py").write_text(MODULE)
    script = textwrap.dedent(SESSION.format(start=start))
    done = subprocess.run(
        [sys.executable, "-B", "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    lines = done.stdout.splitlines()
    assert (lines[:3], lines[-1], done.stderr) == (["2 2", "3 3", "4 4"], "ShapeError", ""), lines
