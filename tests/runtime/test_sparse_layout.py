"""What is sparse stays sparse, and costs what it stores."""

import tracemalloc

import numpy as np
import pytest

import gradten as gt


def stored(x):
    assert x.layout is gt.Sparse
    return len(x._meta.backend.sparse.entries(x._value.data)[1])


def test_a_sparse_gradient_costs_the_rows_looked_up_not_the_table():
    # 32 TB if it were dense, or 8 TB for a pointer to each row.
    rows = np.broadcast_to(np.ones(8, np.float32), (10**12, 8))
    table = gt.from_numpy(rows, copy=False, requires_grad=True)

    def step(indices):
        looked_up = gt.embedding(table, gt.tensor(indices), sparse_grad=True, padding_idx=0)
        (looked_up * looked_up).sum().backward()

    step([5, 0])
    tracemalloc.start()
    try:
        step([10**12 - 1, 5, 7, 7])
        update = table.grad * -0.5
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1 << 20
    assert stored(table.grad) == stored(update) == 3 * 8
    picked = gt.embedding(update, gt.tensor([0, 5, 6, 7, 10**12 - 1]))
    assert picked.numpy()[:, 0].tolist() == [0.0, -2.0, 0.0, -2.0, -1.0]


def test_a_sparse_weight_gives_a_dense_result_and_a_sparse_gradient():
    weight = gt.parameter(gt.tensor([[0.0, 1.0], [2.0, 0.0], [0.0, 3.0]]).to_sparse())
    result = gt.embedding(weight, gt.tensor([2, 2]))
    result.sum().backward()
    assert (result.layout, result.tolist()) == (gt.Dense, [[0.0, 3.0], [0.0, 3.0]])
    assert stored(weight.grad) == 2
    assert weight.grad.to_dense().tolist() == [[0.0, 0.0], [0.0, 0.0], [2.0, 2.0]]


def test_a_sparse_weight_takes_a_step():
    weight = gt.parameter(gt.eye(2).to_sparse())
    (weight @ gt.tensor([1.0, 2.0])).sum().backward()
    assert stored(weight.grad) == 2
    weight.assign(weight - 0.25 * weight.grad)
    assert weight.to_dense().tolist() == [[0.75, 0.0], [0.0, 0.5]]


@pytest.mark.parametrize("at_once", [False, True])
def test_a_table_that_is_also_used_whole_gets_a_dense_gradient(at_once):
    table = gt.ones(2, 1, requires_grad=True)
    losses = [gt.embedding(table, gt.tensor([1]), sparse_grad=True).sum(), table.sum()]
    for loss in [sum(losses)] if at_once else losses:
        loss.backward()
    assert (table.grad.layout, table.grad.tolist()) == (gt.Dense, [[1.0], [2.0]])


def test_a_sparse_gradient_passes_through_a_dense_operation():
    x = gt.tensor([[1.0], [3.0]], requires_grad=True)
    gt.embedding(x * x, gt.tensor([1]), sparse_grad=True).sum().backward()
    assert x.grad.tolist() == [[0.0], [6.0]]


def test_conversion_keeps_names_nan_and_the_dtype():
    dense = gt.tensor([[0.0, np.nan], [2.0, 0.0]], names=("row", None), dtype=gt.float64)
    sparse = dense.to_sparse()
    assert (stored(sparse), sparse.names, sparse.dtype) == (2, ("row", None), gt.float64)
    np.testing.assert_array_equal(sparse.to_dense().numpy(), dense.numpy())
