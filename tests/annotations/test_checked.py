"""Annotations at run time: `@gt.checked`, bare `@beartype`, and `@jaxtyped`."""

import asyncio
import functools
import inspect
import pickle
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypeVar, TypeVarTuple

import jaxtyping
import numpy as np
import pytest
from beartype import beartype
from beartype.roar import BeartypeCallHintViolation

import gradten as gt
from gradten import CPU, CUDA, Dense, Dim, Float, Int, Shape, Size, Sparse, Tensor, WithGradient

if TYPE_CHECKING:
    from decimal import Decimal

both_spellings = pytest.mark.parametrize("F", [Float, jaxtyping.Float], ids=["ours", "jaxtyping"])


@gt.checked
def product(a: Float[Tensor, "row inner"], b: Float[Tensor, "inner"]) -> Float[Tensor, "row"]:
    return (a * b).sum("inner")


@both_spellings
@pytest.mark.parametrize("rounds", [1, 3], ids=["first call", "cached"])
def test_dims_agree_across_arguments_and_result(F, rounds):
    @gt.checked
    def f(a: F[Tensor, "n d"], b: F[Tensor, "d"], keep: int) -> F[Tensor, "n"]:
        return a.sum(1 - keep)

    for _ in range(rounds):
        assert f(gt.ones(2, 3), gt.ones(3), 0).tolist() == [3, 3]
        with pytest.raises(gt.ShapeError, match="b does not fit: d is 3, got 2"):
            f(gt.ones(2, 3), gt.ones(2), 0)
        with pytest.raises(gt.ShapeError, match="result does not fit: n is 2, got d=3"):
            f(gt.ones(2, 3), gt.ones(3), 1)
        with pytest.raises(gt.DTypeError, match="expected Float, got int64"):
            f(gt.ones(2, 3), b=gt.arange(3), keep=0)


def test_names_are_local_and_gradients_pass():
    a = gt.ones(sample=2, feature=3, requires_grad=True)
    for _ in range(2):
        result = product(a, gt.tensor([1.0, 2.0, 3.0]))
        assert (result.names, a.names) == (("sample",), ("sample", "feature"))
        result.sum().backward()
    assert a.grad.tolist() == [[2, 4, 6]] * 2


def test_what_each_item_does_to_names():
    @gt.checked
    def f(x: Float[Tensor, "*batch _ 3 word kept=n"]) -> Float[Tensor, "*batch _ 3 word out=n"]:
        assert x.names == (None, "b", None, "word", "kept")
        return x

    x = gt.zeros(a=1, b=2, c=3, d=4, kept=5)
    assert f(x).names == ("a", "b", None, "d", "out")
    with pytest.raises(gt.ShapeError, match="expected a dim named 'kept'"):
        f(x.rename(kept="other"))


@pytest.mark.parametrize("bad", range(4))
def test_every_item_of_a_container_is_checked(bad):
    @gt.checked
    def f(
        items: list[Float[Tensor, "n"]],
        pair: tuple[int, Float[Tensor, "n"]],
        *rest: Float[Tensor, "n"],
        **named: Float[Tensor, "n"],
    ) -> dict[str, Float[Tensor, "n"]]:
        assert {x.names for x in (*items, pair[1], *rest, *named.values())} == {("n",)}
        return named

    def call(*sizes):
        a, b, c, d = (gt.zeros(own=size) for size in sizes)
        return f([gt.zeros(2), a], (0, b), c, key=d)

    assert call(2, 2, 2, 2)["key"].names == ("own",)
    label = [r"items\[1\]", r"pair\[1\]", r"rest\[0\]", r"named\['key'\]"][bad]
    with pytest.raises(gt.ShapeError, match=f"{label} does not fit"):
        call(*(3 if index == bad else 2 for index in range(4)))


def test_changes_to_a_list_reach_the_caller():
    @gt.checked
    def push(cache: list[Float[Tensor, "n"]], x: Float[Tensor, "n"]) -> None:
        cache.append(x * 2)

    first = gt.ones(own=2)
    cache = [first]
    push(cache, first)
    assert cache[0] is first
    assert cache[1].tolist() == [2, 2]


def test_an_absent_argument_binds_zero():
    @gt.checked
    def f(x: Float[Tensor, "t"], past: Float[Tensor, "p"] | None = None) -> Float[Tensor, "p+t"]:
        return x

    assert f(gt.ones(2)).shape == (2,)
    with pytest.raises(gt.ShapeError, match=r"p\+t is 5, got"):
        f(gt.ones(2), gt.ones(3))


def test_a_union_takes_the_member_that_fits():
    @gt.checked
    def f(x: Float[Tensor, "d"] | Int[Tensor, "b t"] | str) -> object:
        return getattr(x, "names", x)

    assert (f(gt.ones(2)), f(gt.randint(0, 2, 1, 2)), f("text")) == (("d",), ("b", "t"), "text")
    with pytest.raises(gt.ShapeError, match="expected 1 dim, got 2"):
        f(gt.ones(1, 2))


def test_beartype_checks_the_other_annotations():
    @gt.checked
    def f(x: Float[Tensor, "n"], scale: float, mode: Literal["a"] = "a") -> tuple[Tensor, int]:
        return x, scale

    assert f(gt.ones(1), 2)[1] == 2
    for arguments in [("2",), (2, "b"), (2.5,)]:
        with pytest.raises(BeartypeCallHintViolation):
            f(gt.ones(1), *arguments)
    with pytest.raises(gt.ArgumentError, match="x must be a tensor, got ndarray"):
        f(np.ones(1), 2)


@dataclass
class Settings(gt.Config):
    width: Size = 3
    name: str = "small"


class Plain:
    @gt.checked
    def __init__(self, config: Settings, rows: Size) -> None:
        pass

    @gt.checked
    def method(self, x: "Float[Tensor, 'rows width']", price: "Decimal | None" = None) -> Self:
        return self

    @staticmethod
    @gt.checked
    def make(n: Size, config: Settings) -> Float[Tensor, "n width"]:
        return gt.zeros(n, 3)


def test_sizes_of_self_and_of_arguments():
    plain = Plain(Settings(), 2)
    assert plain.method(gt.zeros(2, 3)) is plain
    with pytest.raises(gt.ShapeError, match=r"Plain\.method: x does not fit: rows is 1, got 2"):
        Plain(Settings(), 1).method(gt.zeros(2, 3))
    assert Plain.make(4, Settings()).shape == (4, 3)
    with pytest.raises(gt.ShapeError, match="width is 5, got 3"):
        Plain.make(4, Settings().replace(width=5))


def test_replace_refuses_an_unknown_field():
    with pytest.raises(gt.ArgumentError, match="did you mean 'width'"):
        Settings().replace(widht=1)


def test_the_way_back_knows_only_its_own_functions_words():
    def helper(y):
        return y.checked("n")

    @gt.checked
    def f(x: Float[Tensor, "n"], y: Tensor, own: bool) -> Tensor:
        return y.checked("n") if own else helper(y)

    assert f(gt.ones(2), gt.ones(3), False).shape == (3,)
    with pytest.raises(gt.ShapeError, match="n is 2, got 3"):
        f(gt.ones(2), gt.ones(3), True)


def test_the_function_stays_itself():
    assert list(inspect.signature(product).parameters) == ["a", "b"]
    assert pickle.loads(pickle.dumps(product)) is product
    with pytest.raises(TypeError, match="missing 1 required"):
        product(gt.ones(1, 1))
    with pytest.raises(gt.ArgumentError, match="expected a function"):
        gt.checked(Plain)


def test_with_other_decorators_and_coroutines():
    def doubled(function):
        return functools.wraps(function)(lambda *a, **k: function(*a, **k) * 2)

    @gt.checked
    @doubled
    def f(x: Float[Tensor, "n"], shift: int) -> Float[Tensor, "n"]:
        return x + shift

    @gt.checked
    async def later(x: Float[Tensor, "n"]) -> Float[Tensor, "n"]:
        return x

    assert f(gt.ones(1), shift=1).tolist() == [4]
    with pytest.raises(BeartypeCallHintViolation):
        f(gt.ones(1), "1")
    assert asyncio.run(later(gt.ones(own=1))).names == ("own",)


def test_a_named_tuple_is_left_alone():
    class Pair(NamedTuple):
        left: Float[Tensor, "n"]

    @gt.checked
    def f(pair: Pair) -> Pair:
        return pair

    pair = Pair(gt.ones(own=1))
    assert f(pair) is pair


def test_threads_do_not_share_variables():
    def run(size):
        return [product(gt.ones(size, size + 1), gt.ones(size + 1)).shape for _ in range(50)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(1, 5))) == [[(size,)] * 50 for size in range(1, 5)]


def test_the_traceback_ends_at_the_users_line():
    with pytest.raises(gt.ShapeError) as caught:
        product(gt.ones(2, 3), gt.ones(2))
    assert traceback.extract_tb(caught.tb)[-1].filename == __file__


S, G, Batch = TypeVar("S"), TypeVar("G"), TypeVarTuple("Batch")
Row = Tensor[G, Dense, CPU, gt.float32, Shape[*Batch, Dim[Literal["d"], S]]]


@pytest.mark.parametrize(
    ("hint", "fits"),
    [
        (Tensor[WithGradient], False),
        (Tensor[Any, Sparse], False),
        (Tensor[Any, Dense | Sparse, CPU], True),
        (Tensor[Any, Any, CUDA], False),
        (Tensor[Any, Any, Any, gt.float32 | gt.float64], True),
        (Tensor[Any, Any, Any, gt.int64], False),
        (Tensor[Any, Any, Any, Any, Shape[Dim[None, Literal[2]], Dim]], True),
        (Tensor[Any, Any, Any, Any, Shape[Dim[Any, S], Dim[Any, S]]], False),
        (Tensor[Any, Any, Any, Any, Shape[*tuple[Any, ...], Dim[Literal["e"]]]], False),
        (Tensor[Any, Any, Any, Any, Shape[()]], False),
        (Row, True),
        (Float[Float[Tensor, "3"], "2"], True),
        (Float[Tensor[WithGradient], "..."], False),
        (gt.Shaped[Tensor, "#n 3"], True),
    ],
    ids=str,
)
def test_isinstance(hint, fits):
    assert isinstance(gt.zeros(2, d=3), hint) is fits
    assert not isinstance(np.zeros((2, 3)), hint)


@both_spellings
def test_bare_beartype(F):
    @beartype
    def f(x: F[Tensor, "n 3"], y: Tensor[WithGradient] | None = None) -> F[Tensor, "n"]:
        return x.sum(1)

    assert f(gt.ones(2, 3)).shape == (2,)
    with pytest.raises(BeartypeCallHintViolation, match="4"):
        f(gt.ones(2, 4))
    with pytest.raises(BeartypeCallHintViolation):
        f(gt.ones(2, 3), gt.ones(1))


@both_spellings
def test_jaxtyped_links_the_arguments(F):
    @jaxtyping.jaxtyped(typechecker=beartype)
    def f(a: F[Tensor, "n"], b: F[Tensor, "n"]) -> F[Tensor, "2*n"]:
        return gt.cat([a, b])

    assert f(gt.ones(2), gt.ones(2)).shape == (4,)
    with pytest.raises(jaxtyping.TypeCheckError):
        f(gt.ones(2), gt.ones(3))


def test_our_spellings_serve_numpy_arrays_too():
    assert isinstance(np.zeros((2, 3)), Float[np.ndarray, "n 3"])
    assert not isinstance(np.zeros((2, 3)), Int[np.ndarray, "n 3"])


@pytest.mark.parametrize("parameters", [Tensor, (Tensor,), (Tensor, 3), ("n", Tensor, "n")])
def test_a_malformed_annotation(parameters):
    with pytest.raises(gt.ArgumentError, match="expected a tensor type and a shape string"):
        Float[parameters]


def test_a_write_to_a_renamed_argument_gives_the_callers_tensor_its_gradient():
    @gt.checked
    def accumulate(total: Float[Tensor, "width"], term: Float[Tensor, "width"]):
        total.add_(term * 3)

    for _ in range(2):  # The second call takes the shortcut.
        total, weight = gt.zeros(2), gt.ones(2, requires_grad=True)
        accumulate(total, weight)
        total.sum().backward()
        assert (total.tolist(), weight.grad.tolist()) == ([3, 3], [3, 3])


def test_braces_outside_a_signature_are_a_forgotten_f_string():
    with pytest.raises(gt.ShapeError, match="write an f-string"):
        gt.zeros(2, 3).checked("{n} 3")


def test_a_repeated_call_with_tuples_is_treated_as_the_first():
    Past = Float[Tensor, "batch past"]

    @gt.checked
    def extend(x: Float[Tensor, "batch"], cache: tuple[Past, Past] | None) -> tuple[Past, Past]:
        assert cache is None or cache[1].names == ("batch", "past")
        return cache or (gt.zeros(2, 0), gt.zeros(2, 0))

    x, kept = gt.zeros(row=2), gt.zeros(row=2, time=3)
    for _ in range(3):
        assert [y.names for y in extend(x, (kept, kept))] == [("row", "time")] * 2
        assert [y.shape for y in extend(x, None)] == [(2, 0)] * 2
        with pytest.raises(gt.ShapeError, match="past"):
            extend(x, (kept, gt.zeros(row=2, time=4)))
        with pytest.raises(BeartypeCallHintViolation):
            extend(x, (kept,))
