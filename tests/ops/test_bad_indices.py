"""The error for a bad index lists the user's operands, whichever inner step finds the index."""

import pytest

import gradten as gt

X, ROWS, INDEX = "float32[row=3, 2]", "int64[3]", "int64[3, 2]"
CALLS = {
    "x.index_reduce(0, rows, x, 'amax')": {"input": X, "index": ROWS, "source": X},
    "x.index_reduce(0, rows, x, 'mean')": {"input": X, "index": ROWS, "source": X},
    "x.scatter_reduce(0, index, x, 'prod')": {"input": X, "index": INDEX, "src": X},
    "x.scatter_add(0, index, x)": {"input": X, "index": INDEX, "src": X},
    "x.index_add(0, rows, x)": {"input": X, "index": ROWS, "source": X},
    "x.index_fill(0, rows, 1.0)": {"input": X, "index": ROWS},
    "x.index_select(0, rows)": {"input": X, "index": ROWS},
    "gt.embedding_bag(index, x)": {"input": INDEX, "weight": X},
    "gt.embedding_bag(index, x, mode='max')": {"input": INDEX, "weight": X},
    "gt.one_hot(rows, 4)": {"input": ROWS},
    "gt.nll_loss(x, rows, 1, reduction='none')": {"input": X, "target": ROWS},
    "gt.multi_margin_loss(x, rows)": {"input": X, "target": ROWS},
}


@pytest.mark.parametrize("call", CALLS)
def test_the_operands_are_the_users(call):
    rows = gt.tensor([0, 1, 9])
    scope = {"gt": gt, "x": gt.ones(3, 2).named("row", None), "rows": rows}
    with pytest.raises(gt.errors.OutOfRangeError, match="index 9") as caught:
        eval(call, {**scope, "index": rows[:, None].repeat(1, 2)})
    assert f".{caught.value.operation}(" in call
    assert dict(caught.value.operands) == CALLS[call]
