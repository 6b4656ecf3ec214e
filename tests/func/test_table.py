"""`vmap` and `jvp` on every row of the operation table, against a loop and against `backward`.

By default `vmap` gets the first row of each operation, and `jvp` a third of those. All rows run
with `GRADTEN_TEST_ALL=1`.
"""

import os
import zlib

import numpy as np
import pytest

import gradten as gt
from gradten._transforms.calls import BatchedCall
from gradten.errors import TransformError
from tests.ops.running import FIRST_ROWS, direction, evaluate, host, rows, tensors

EXAMPLES = 3
ALL = bool(os.environ.get("GRADTEN_TEST_ALL"))

UNBATCHED = {"randperm"}
"""The operations whose kernel runs once for each example."""

REFUSED = {
    *("item", "tolist", "numpy", "equal", "allclose", "nonzero", "masked_select", "unique"),
    *(
        "bincount",
        "one_hot",
        "index_put",
        "repeat_interleave",
        "indexing",
        "to_sparse",
        "sparse_coo_tensor",
    ),
}
"""The operations that read values, size their result by values, or give a sparse tensor."""


def is_chosen(case):
    return case in FIRST_ROWS and not (
        case.random or "dropout" in case.call or case.path in ("create/random", "create/rejection")
    )


@pytest.fixture(autouse=True)
def no_loops(monkeypatch):
    one_by_one = BatchedCall.one_by_one

    def checked(call):
        metas = [x._meta for x in call.operands if isinstance(x, gt.Tensor)]
        is_exempt = any(meta.sparse or not meta.size for meta in metas)
        assert is_exempt or call.plan.operation in UNBATCHED, (
            f"{call.plan.operation} has no batching rule"
        )
        return one_by_one(call)

    monkeypatch.setattr(BatchedCall, "one_by_one", checked)


def examples_of(case, name, values):
    """An operand's values for each example. Only drawn values can be drawn again."""
    operand = case.operands[name]
    seeds = [zlib.crc32(f"{case.call} {name} {index}".encode()) for index in range(1, EXAMPLES)]
    return np.stack([values, *map(operand.array, seeds)])


def selections(case):
    """Which operands to map over: all, and then each alone, or by default one of them."""
    names = [name for name, operand in case.operands.items() if not operand.sparse]
    alone = [[name] for name in names] if len(names) > 1 else []
    if alone and not ALL:
        alone = [alone[zlib.crc32(case.call.encode()) % len(alone)]]
    return [names, *alone] if names else []


def results_of(case, operands):
    return [y.to_dense() for y in evaluate(case.call, operands) if isinstance(y, gt.Tensor)]


def seed_for(index, y):
    return gt.tensor(direction(index, y.shape)).to(y.dtype)


def loss_of(results):
    terms = [
        (y * seed_for(i, y)).sum().real.double() for i, y in enumerate(results) if y.requires_grad
    ]
    return sum(terms) if terms else None


def assert_close(case, actual, expected, label):
    assert len(actual) == len(expected)
    for a, b in zip(actual, expected, strict=True):
        assert (a.shape, a.names, a.dtype) == (b.shape, b.names, b.dtype), label
        tolerance = {2: 3e-2, 4: 1e-4}.get(a.dtype.itemsize, 1e-6) * case.slack
        wide = np.complex128
        np.testing.assert_allclose(
            host(a).astype(wide), host(b).astype(wide), tolerance, tolerance, err_msg=label
        )


class Batch:
    """A row's operands, of which those in `mapped` have a last dim of examples."""

    def __init__(self, case, mapped):
        self.case, self.mapped = case, mapped
        arrays = case.arrays()
        self.shared = tensors(case, "float64", arrays=arrays)
        self.wholes = []
        for name in mapped:
            x = self.shared.pop(name)
            values = np.moveaxis(examples_of(case, name, arrays[name]), 0, -1)
            whole = gt.tensor(values, names=(*x.names, None)).to(x.dtype)
            self.wholes.append(gt.parameter(whole) if x.requires_grad else whole)
        self.leaves = [x for x in (*self.wholes, *self.shared.values()) if x.requires_grad]
        self.leaves = [x for x in self.leaves if x.layout is gt.Dense]

    def call(self, *examples):
        return results_of(self.case, self.shared | dict(zip(self.mapped, examples, strict=True)))

    def example_gradients(self, *examples):
        loss = loss_of(self.call(*examples))
        inputs = [x for x in (*examples, *self.shared.values()) if x.requires_grad]
        if loss is None or any(x.layout is gt.Sparse for x in inputs):
            return []
        return [g.to_dense() for g in gt.grad(loss, inputs, materialize_grads=True)]

    def looped(self, function):
        each = [function(*[x[..., i] for x in self.wholes]) for i in range(EXAMPLES)]
        return [gt.stack(column) for column in zip(*each, strict=True)]

    def gradients(self, results):
        loss = loss_of(results)
        if loss is None or not self.leaves:
            return []
        return [g.to_dense() for g in gt.grad(loss, self.leaves, materialize_grads=True)]


@rows(is_chosen)
def test_vmap_equals_a_loop(case):
    for mapped in selections(case):
        batch = Batch(case, mapped)
        try:
            actual = gt.vmap(batch.call, -1)(*batch.wholes)
        except TransformError as error:
            # `max_norm` writes to the table, which the examples may share.
            writes_shared = error.operation == "write" and "w" not in mapped
            if error.operation in REFUSED or case.is_sparse or writes_shared:
                continue
            raise
        expected = batch.looped(batch.call)
        assert_close(case, actual, expected, f"values, mapped over {mapped}")
        if "sparse_coo_tensor" not in case.call:
            gradients = batch.gradients(actual), batch.gradients(expected)
            assert_close(case, *gradients, f"gradients, mapped over {mapped}")
        if "sparse" not in case.call:
            actual = gt.vmap(batch.example_gradients, -1)(*batch.wholes)
            expected = batch.looped(batch.example_gradients)
            assert_close(case, actual, expected, f"each example's gradients, over {mapped}")
        if ALL and "sparse" not in case.call and not case.is_sparse:
            compare_deeper(case, batch)


def compare_deeper(case, batch):
    """Second derivatives through `vmap`, and a `vmap` within another."""

    def second(results):
        if (loss := loss_of(results)) is None or not batch.leaves or loss.isnan():
            return []
        first = gt.grad(loss * loss, batch.leaves, create_graph=True, materialize_grads=True)
        return batch.gradients(first)

    mapped = gt.vmap(batch.call, -1)
    assert_close(case, second(mapped(*batch.wholes)), second(batch.looped(batch.call)), "second")
    # The outer map batches the first operand alone.
    first, *others = batch.wholes
    pair = gt.stack([first, first.flip(-1)])
    actual = gt.vmap(lambda x: mapped(x, *others))(pair)
    expected = [gt.stack(ys) for ys in zip(*[mapped(x, *others) for x in pair], strict=True)]
    assert_close(case, actual, expected, "nested")
    assert_close(case, batch.gradients(actual), batch.gradients(expected), "nested gradients")


@rows(lambda case: case.random and case in FIRST_ROWS)
def test_each_example_draws_a_result_of_the_same_type(case):
    operands = tensors(case)
    expected = results_of(case, operands)
    mapped = gt.vmap(lambda _: results_of(case, operands), randomness="different")
    for actual, one in zip(mapped(gt.zeros(EXAMPLES)), expected, strict=True):
        assert (actual.shape, actual.dtype) == ((EXAMPLES, *one.shape), one.dtype)


def has_gradient(case):
    return not case.is_sparse and any(operand.grad for operand in case.operands.values())


def is_in_sample(case):
    return ALL or zlib.crc32(case.id.encode()) % 3 == 0


@rows(lambda case: is_chosen(case) and is_in_sample(case) and has_gradient(case) and case.smooth)
def test_jvp_and_the_jacobians_agree_with_backward(case):
    operands = tensors(case, "float64")
    names = [name for name, x in operands.items() if x.requires_grad]
    primals = tuple(operands[name] for name in names)

    def function(*given):
        results = results_of(case, operands | dict(zip(names, given, strict=True)))
        results = [gt.view_as_real(y) if y.is_complex() else y for y in results]
        return [y for y in results if y.requires_grad]

    if "sparse" in case.call or not (results := function(*primals)):
        return
    if any(y.isnan().any() for y in results):
        return
    gradients = gt.grad(loss_of(results), primals, materialize_grads=True)
    tangents = tuple(seed_for(9 + index, x) for index, x in enumerate(primals))
    constants = tuple(x.detach() for x in primals)
    _, pushed = gt.func.jvp(function, constants, tangents)
    forward = sum((t * seed_for(i, t)).sum().item() for i, t in enumerate(pushed))
    backward = sum((g * t).sum().item() for g, t in zip(gradients, tangents, strict=True))
    coarsest = min(x.dtype.itemsize for x in (*results, *primals))
    tolerance = {2: 5e-2, 4: 1e-4}.get(coarsest, 1e-8) * case.slack
    assert forward == pytest.approx(backward, rel=tolerance, abs=tolerance, nan_ok=True)
    every = tuple(range(len(primals)))
    for transform in (gt.func.jacrev, gt.func.jacfwd)[: 1 + ALL]:
        for y, t, blocks in zip(
            results, pushed, transform(function, every)(*constants), strict=True
        ):
            product = sum(
                host(block.double()).reshape(y.numel(), v.numel()) @ host(v.double()).ravel()
                for block, v in zip(blocks, tangents, strict=True)
            )
            np.testing.assert_allclose(product, host(t.double()).ravel(), tolerance, tolerance)
