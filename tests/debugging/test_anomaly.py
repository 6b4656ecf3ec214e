"""`gt.detect_anomaly` names the operation and the line."""

import traceback

import pytest

import gradten as gt
from gradten import nn


def caught(function):
    with pytest.raises(gt.AnomalyError) as info, gt.detect_anomaly():
        function()
    assert traceback.extract_tb(info.value.__traceback__)[-1].filename == __file__
    return info.value


def test_forward():
    def compute():
        x = gt.tensor([-1.0, 4.0]) * 2
        y = x.log()
        return y + 1

    error = caught(compute)
    assert (error.operation, error.reason) == ("log", "made NaN in 1 of 2 elements")
    line = compute.__code__.co_firstlineno + 2
    assert dict(error.operands)["at"] == f"{__file__}:{line}: y = x.log()"


def test_backward_gives_the_line_of_the_forward_call():
    x = gt.tensor([0.0, 4.0], requires_grad=True)

    def compute():
        root = x.sqrt()
        gt.where(x > 0, root, 0.0).sum().backward()

    error = caught(compute)
    assert str(error).startswith("sqrt: its backward pass made NaN in 1 of 2 elements")
    assert dict(error.operands)["at"].endswith("root = x.sqrt()")
    assert x.grad is None


def test_a_composed_operation_has_its_public_name_and_its_layer():
    model = nn.Sequential(nn.LayerNorm(2, eps=0.0))
    error = caught(lambda: model(gt.ones(2)))
    assert (error.operation, dict(error.operands)["in"]) == ("layer_norm", "LayerNorm")


def test_an_operator_is_named_and_an_infinite_operand_shown():
    x = gt.tensor([float("inf")])
    error = caught(lambda: 0 * x)
    assert error.operation == "mul"
    assert "holds infinity" in str(error)


def test_a_nan_from_outside_is_not_blamed_on_the_operation():
    x = gt.tensor([float("nan")])
    assert "made outside" in str(caught(lambda: x + 1))
    with gt.detect_anomaly():
        assert x.nan_to_num().item() == 0


def test_a_graph_from_outside_has_no_line():
    y = gt.zeros(1, requires_grad=True).sqrt() * 0
    error = caught(lambda: y.backward())
    assert (error.operation, dict(error.operands)["at"]) == ("sqrt", "a line outside the block")


def test_infinite_gradients_that_cancel():
    x = gt.zeros(1, requires_grad=True)
    assert "adding its gradient" in caught(lambda: (x.sqrt() - x.sqrt()).backward()).reason


def test_the_second_derivative():
    x = gt.zeros(1, requires_grad=True)
    error = caught(lambda: (0 * gt.grad(x**1.5, x, create_graph=True)).backward())
    assert error.operation == "the gradient of pow"


def test_a_custom_operation():
    @gt.custom_op(backward=lambda gradient, result, x: gradient * float("nan"))
    def spoiled(x):
        return x + 1

    assert caught(lambda: spoiled(gt.ones(1, requires_grad=True)).backward()).operation == "spoiled"


def test_an_optimiser_step():
    w = gt.ones(1, requires_grad=True)
    w.grad = gt.tensor([float("inf")])
    error = caught(lambda: gt.optim.Adam([w]).step())
    assert error.reason == "made NaN"


def test_healthy_training_is_unchanged():
    def trained(enabled):
        gt.manual_seed(0)
        model = nn.TransformerEncoderLayer(4, 2, 6)
        optimizer = gt.optim.AdamW(model.parameters())
        with gt.detect_anomaly(enabled):
            for _ in range(2):
                model(gt.randn(3, 2, 4)).square().mean().backward()
                optimizer.step()
        return [p.tolist() for p in model.parameters()]

    assert trained(True) == trained(False)


def test_it_can_be_switched_off_and_takes_only_a_bool():
    with gt.detect_anomaly(False):
        assert gt.tensor(-1.0).log().isnan()
    with pytest.raises(gt.ArgumentError, match="detect_anomaly: enabled must be"):
        gt.detect_anomaly("no")
