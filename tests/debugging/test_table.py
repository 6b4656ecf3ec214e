"""Every row of the tables of operations and layers, in a dry run and under `detect_anomaly`."""

import numpy as np
import pytest

import gradten as gt
from gradten._core.dispatch import has_data
from tests.nn.layers import each_row
from tests.ops.running import FIRST_ROWS, evaluate, flat, rows, run, tensors

# These give Python the values, or a result whose size the values decide.
READING = {"item", "tolist", "numpy", "allclose", "equal", "bool", "int", "float", "format", "np"}
SIZING = {"nonzero", "masked_select", "unique", "bincount", "one_hot", "repeat_interleave"}
SIZING |= {"indices", "values", "Subscript", "index_put", "argwhere", "where"}


def _outline(results, operands):
    """The types of the results, and of the gradients that they give."""
    for y in results:
        if isinstance(y, gt.Tensor) and y.requires_grad:
            y.to_dense().backward(gt.ones_like(y.to_dense()), retain_graph=True)
    gradients = [x.grad for x in operands if x.requires_grad]
    return [x._describe() if isinstance(x, gt.Tensor) else x for x in (*results, *gradients)]


def _moved(case, device):
    return {
        name: gt.tensor(x, device=device, requires_grad=x.requires_grad)
        for name, x in tensors(case).items()
    }


def _outcome(case, operands, refusal):
    """The row's outline, or the error of the class `refusal` that it raises."""
    try:
        return _outline(evaluate(case.call, operands), operands.values())
    except refusal as error:
        return error


@rows()
def test_a_dry_run_gives_the_real_types_or_says_that_it_needs_values(case):
    with gt.dry_run():
        operands = _moved(case, "cpu" if "cpu" in case.call else "cuda:7")
        found = _outcome(case, operands, gt.DryRunError)
    if not isinstance(found, Exception):
        found = [x.replace(" on cuda:7", "") if isinstance(x, str) else x for x in found]
        assert found == _outcome(case, tensors(case), ())
    elif "shape depends on values" in found.reason:
        assert case.mentions & SIZING
    else:
        assert any(word in case.call for word in READING)


@rows(lambda case: case.operands and case in FIRST_ROWS)
def test_outside_a_dry_tensor_gives_no_values(case):
    with gt.dry_run():
        operands = _moved(case, "cpu")
    try:
        results = evaluate(case.call, operands)
    except gt.DryRunError:
        return
    # Some operations, such as `zeros_like`, never look at their operand.
    for y, real in zip(results, evaluate(case.call, tensors(case)), strict=True):
        if isinstance(y, gt.Tensor) and has_data(y) and not case.random:
            np.testing.assert_array_equal(y.to_dense().numpy(), real.to_dense().numpy())


@rows(lambda case: not case.random and (case in FIRST_ROWS or not case.smooth))
def test_the_detector_fires_exactly_if_there_is_a_nan(case):
    outcome = run(case, "float32")
    arrays = [*outcome.results, *outcome.gradients.values()]
    has_nan = any(np.isnan(np.asarray(a, complex)).any() for a in arrays if not isinstance(a, str))
    operands = tensors(case)
    with gt.detect_anomaly():
        found = _outcome(case, operands, gt.AnomalyError)
    if isinstance(found, Exception):
        assert has_nan or any(np.isnan(a).any() for a in case.arrays().values())
        assert found.operation in {*dir(gt), *dir(gt.Tensor), *case.mentions, "indexing"}
    else:
        assert not has_nan


@each_row()
def test_each_layer_runs_dry_on_an_absent_device_and_is_left_whole(row):
    layer, inputs = row.layer(), row.inputs()
    before = {name: x.tolist() for name, x in layer.state_dict().items()}

    def moved(x):
        if isinstance(x, tuple) and isinstance(x[0], gt.Tensor):
            return tuple(map(moved, x))
        return x.to("cuda:7") if isinstance(x, gt.Tensor) else x

    with gt.dry_run():
        results = flat(layer.to("cuda:7")(**{name: moved(x) for name, x in inputs.items()}))
        dry = _outline(results, [*layer.parameters()])
    assert {name: x.tolist() for name, x in layer.state_dict().items()} == before
    assert all(x.grad is None and x.device == "cpu" for x in layer.parameters())
    real = _outline(flat(layer(**inputs)), [*layer.parameters()])
    assert [x and x.replace(" on cuda:7", "") for x in dry] == real


@each_row()
def test_each_layer_is_built_dry(row):
    with gt.dry_run():
        shapes = [(x.shape, has_data(x)) for x in row.layer().parameters()]
    assert shapes == [(x.shape, False) for x in row.layer().parameters()]


@pytest.mark.parametrize("name", [name for name in gt.nn.init.__all__ if name.endswith("_")])
def test_each_initialiser_runs_dry(name):
    w = gt.ones(4, 4, *[1] * (name == "dirac_"))
    with gt.dry_run():
        getattr(gt.nn.init, name)(w, *[2.0] * (name == "constant_"))
    assert w.flatten().tolist() == [1.0] * 16
