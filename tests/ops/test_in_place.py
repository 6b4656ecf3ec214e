"""Each method that writes gives its target what the operation of the same name returns."""

import ast
import re

import numpy as np
import pytest

import gradten as gt
from gradten._core import writing
from tests.ops.running import a_gpu, direction, evaluate, host, tensors
from tests.ops.table import Case, all_cases, floats

METHODS = {name for name in dir(gt.Tensor) if re.fullmatch(r"[a-z].*_", name)}
METHODS = {name for name in METHODS if hasattr(gt.ones(1), name)}
WITHOUT_OPERATION = {
    *("copy_", "fill_", "zero_", "fill_diagonal_", "index_copy_", "index_fill_"),
    *("normal_", "uniform_", "exponential_", "bernoulli_", "random_", "detach_", "requires_grad_"),
}
OPERATORS = {
    **{ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.Pow: "pow"},
    **{ast.FloorDiv: "floordiv", ast.Mod: "mod", ast.BitAnd: "and", ast.BitOr: "or"},
    ast.BitXor: "xor",
}


def in_place(case):
    """The operand that the row's call would write to, the method, and the call in place."""
    match ast.parse(case.call, mode="eval").body:
        case ast.BinOp(ast.Name(target), operator, other) if type(operator) in OPERATORS:
            method, arguments = f"__i{OPERATORS[type(operator)]}__", [other]
        case ast.Call(ast.Attribute(ast.Name("gt"), name), [ast.Name(target), *rest], keywords):
            method, arguments = f"{name}_", rest + keywords
        case ast.Call(ast.Attribute(ast.Name(target), name), rest, keywords):
            method, arguments = f"{name}_", rest + keywords
        case _:
            return None
    if target not in case.operands or method in WITHOUT_OPERATION or "out=" in case.call:
        return None
    if method not in METHODS and not method.startswith("__"):
        return None
    return target, method, f"{target}.{method}({', '.join(map(ast.unparse, arguments))})"


# The table has these only within tuples of several calls.
SINGLE = [
    "abs()",
    "neg()",
    "exp()",
    "log()",
    "sqrt()",
    "clip(1, 2)",
    "clamp_min(1)",
    "clamp_max(1)",
]
SINGLE += ["gt(1)", "eq(x)", "logical_not()"]
ROWS = [case for case in all_cases() if in_place(case)]
ROWS += [Case(f"x.{call}", None, x=floats("2 3", 0.1, 3)) for call in SINGLE]


def outcome(case, call, device="cpu", recorded=True, within=False):
    """The result and the gradients. `within` makes the target a part of a larger tensor."""
    leaves = tensors(case, device=device)
    operands = {name: x.clone() for name, x in leaves.items()}
    name = in_place(case)[0]
    if within:
        whole = gt.stack([operands[name]] * 2, -1)
        operands[name] = whole[..., 1]
    with gt.enable_grad() if recorded else gt.no_grad():
        (result,) = evaluate(call, operands)
    if call != case.call:
        result = whole[..., 1] if within else operands[name]
    values = [host(result)]
    if recorded and result.requires_grad:
        seed = gt.tensor(direction(0, result.shape), dtype=result.dtype, device=device)
        result.to_dense().backward(seed)
    for x in leaves.values() if recorded else ():
        values.append(np.zeros(x.shape) if x.grad is None else host(x.grad))
    return values


def check(case, **options):
    target, _, call = in_place(case)
    x, (y,) = tensors(case)[target], evaluate(case.call, tensors(case))
    if options.get("within") and x.layout is gt.Sparse:
        return
    compares = y.dtype is gt.bool
    if y.shape != x.shape or (y.dtype is not x.dtype and not compares):
        with pytest.raises((gt.ShapeError, gt.DTypeError), match="a write cannot change the"):
            outcome(case, call, **options)
        return
    expected = outcome(case, case.call, **options)
    for got, wanted in zip(outcome(case, call, **options), expected, strict=True):
        np.testing.assert_allclose(got.astype(float), wanted.astype(float), 1e-6, 1e-6)


@pytest.mark.parametrize("case", ROWS, ids=repr)
def test_values_and_gradients_are_those_of_the_operation(case, monkeypatch):
    check(case)
    check(case, within=True)
    check(case, recorded=False)
    monkeypatch.setattr(writing, "_LARGE", 0)
    check(case, recorded=False)
    check(case, recorded=False, within=True)


@pytest.mark.parametrize(
    "method", ["__iadd__", "addcmul_", "clamp_", "index_add_", "index_put_", "scatter_"]
)
def test_on_a_gpu(method, monkeypatch):
    monkeypatch.setattr(writing, "_LARGE", 0)
    case = next(case for case in ROWS if in_place(case)[1] == method)
    with a_gpu() as device:
        check(case, device=device, within=True)
        check(case, device=device, recorded=False, within=True)


def test_each_method_has_a_row():
    assert {in_place(case)[1] for case in ROWS} >= METHODS - WITHOUT_OPERATION
