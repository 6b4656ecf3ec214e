"""The methods of a module that have shapes in their signatures are checked, and no others."""

import sys
import textwrap
from types import ModuleType

import pytest

import gradten as gt

PRELUDE = """
from abc import ABC
from dataclasses import dataclass
from typing import Generic, Optional, TypeVar
import gradten as gt
from gradten import Float, Size, Tensor, nn
Rows = Float[Tensor, "row column"]
"""


@pytest.fixture(params=["", "from __future__ import annotations"], ids=["evaluated", "postponed"])
def define(request, monkeypatch):
    def run(source):
        module = ModuleType("model")
        monkeypatch.setitem(sys.modules, "model", module)
        exec(request.param + PRELUDE + textwrap.dedent(source), vars(module))
        return module

    return run


@pytest.mark.parametrize(
    ("annotation", "pack"),
    [
        ('Float[Tensor, "row column"]', lambda x: x),
        ("Rows", lambda x: x),
        ("'Rows'", lambda x: x),
        ("Optional[Rows]", lambda x: x),
        ("tuple[int, list[Rows | None]]", lambda x: (1, [x])),
        ("dict[str, Rows]", lambda x: {"key": x}),
        ("Tensor[gt.WithoutGradient]", lambda x: x),
    ],
)
def test_a_parameter_or_result_with_shapes_is_checked(define, annotation, pack):
    model = define(f"""
        class M(nn.Module):
            def forward(self, x: {annotation}): return 1
            def result(self, x) -> {annotation}: return x
    """).M()
    assert model(pack(gt.ones(1, 1))) == 1
    for method in (model, model.result):
        with pytest.raises(gt.TensorError):
            method(pack(gt.ones(1, requires_grad=True)))


def test_bare_tensors_and_properties_stay_unwrapped(define):
    cls = define("""
        T = TypeVar("T", bound=Tensor)
        class M(nn.Module):
            def forward(self, x: Tensor, y: list[T], z: "Missing", n: int) -> Tensor | None: ...
            @property
            def table(self) -> Rows: return 1
    """).M
    assert cls().table == 1
    assert not hasattr(cls.forward, "__wrapped__")


def test_every_kind_of_method_has_local_names(define):
    cls = define("""
        class M(nn.Module, ABC, Generic[TypeVar("T")]):
            def __init__(self, x: Rows): self.names = x.names
            @staticmethod
            def static(x: Rows): return x.names
            @classmethod
            def of_class(cls, x: Rows): return x.names
            @gt.no_grad()
            def decorated(self, x: Rows): return x.names
            @gt.checked
            def twice(self, x: Rows): return x.names
    """).M
    x = gt.ones(1, 1)
    names = {cls(x).names, cls.static(x), cls.of_class(x), cls(x).decorated(x), cls(x).twice(x)}
    assert names == {("row", "column")}


def test_aliases_of_a_function_or_a_class_and_later_ones(define):
    model = define("""
        def make():
            Local = Float[Tensor, "local"]
            class M(nn.Module, ABC):
                Own = Float[Tensor, "own"]
                def a(self, x: Local): return x.names
                def b(self, x: Own, other: "M | None" = None): return x.names
                def c(self, x: "Later"): return x.names
            return M
        M = make()
        Later = Float[Tensor, "later"]
    """).M()
    x = gt.ones(1)
    assert model.a(x) + model.b(x) + model.c(x) == ("local", "own", "later")


def test_shapes_that_cannot_be_read_are_reported(define):
    model = define("""
        class M(nn.Module):
            def forward(self, x: 'Absent[Tensor, "n"]'): ...
    """).M()
    with pytest.raises(gt.ArgumentError, match="cannot be read"):
        model(gt.ones(1))


@pytest.mark.parametrize("made", ["Plain()", "Child(2)", "Field(4)", "Configured(Config(4))"])
def test_a_constructors_sizes_bind_the_variables_of_methods(define, made):
    module = define(f"""
        @dataclass
        class Config(gt.Config):
            width: Size
        class Base(nn.Module):
            def forward(self, x: Float[Tensor, "width"]): return 1
        class Plain(Base):
            def __init__(self, width: Size = 4): ...
        class Child(Plain):
            def __init__(self, half: int): super().__init__(2 * half)
        @dataclass
        class Field(Base):
            width: Size
        @dataclass
        class Configured(Base):
            config: Config
        import copy
        model = copy.deepcopy({made})
    """)
    assert module.model(gt.ones(4)) == 1
    with pytest.raises(gt.ShapeError, match="width"):
        module.model(gt.ones(3))
