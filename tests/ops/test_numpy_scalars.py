"""A NumPy scalar does what the Python number does that it equals."""

import ast

import numpy as np

import gradten as gt
from gradten import nn
from gradten._core.dispatch import clear_plans
from tests.nn import layers
from tests.ops.running import evaluate, flat, host, rows, tensors


class _Scalars(ast.NodeTransformer):
    def visit_Constant(self, node):
        value = node.value
        if type(value) is int and value < 2**63:
            return ast.parse(f"np.int64({value})", mode="eval").body
        if type(value) is float and value < 1e30 and float(np.float32(value)) == value:
            return ast.parse(f"np.float32({value})", mode="eval").body
        return node


def _with_scalars(source):
    return ast.unparse(_Scalars().visit(ast.parse(source)))


def _seen(results):
    return [(y._meta.spec, host(y).tobytes()) if isinstance(y, gt.Tensor) else y for y in results]


@rows(lambda case: "np." in _with_scalars(case.call))
def test_in_an_operation(case):
    def outcome(source):
        gt.manual_seed(0)
        return _seen(evaluate(source, tensors(case), gt=gt, np=np))

    # A cache would answer for the scalar with what it holds for the number.
    clear_plans()
    assert outcome(_with_scalars(case.call)) == outcome(case.call)


@layers.each_row(lambda row: "np." in _with_scalars(row.source))
def test_in_a_layer(row):
    def outcome(source):
        layer = layers.Row(source).layer()
        (_, first), *others = row.inputs().items()
        return repr(layer), _seen(flat(layer(first, **dict(others))))

    assert outcome(_with_scalars(row.source)) == outcome(row.source)


def test_a_narrow_size_does_not_overflow():
    assert nn.LSTMCell(np.uint8(2), np.uint8(100)).weight_ih.shape == (400, 2)


def test_in_a_summary():
    model = nn.Sequential(nn.Sequential(nn.Linear(3, 4)))
    rows = gt.summary(model, gt.ones(2, 3), depth=np.int64(1)).layers
    assert [row.depth for row in rows] == [0, 1]
