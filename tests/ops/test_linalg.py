"""What the rows of `cases/linalg/` cannot show: bad matrices, and gradients at the edges."""

import itertools
import math
import tracemalloc

import numpy as np
import pytest

import gradten as gt
from gradten import linalg
from gradten.testing import gradcheck, gradgradcheck


def batch_with(matrix, device="cpu"):
    """Identity matrices, but for the one at `[task=1, 2]`."""
    values = np.tile(np.eye(2, dtype=np.float32), (2, 3, 1, 1))
    values[1, 2] = matrix
    return gt.tensor(values, names=("task", None, None, None), device=device)


def drawn(*shape, dtype=gt.float64):
    gt.manual_seed(0)
    return gt.randn(*shape, dtype=dtype, requires_grad=True)


def ones_for(a):
    return a.new_ones(2, 1)


ZEROS, WITH_NAN = [[1, 0], [0, 0]], [[1, 0], [math.nan, 1]]
FAULTS = {
    "cholesky": (linalg.cholesky, [[1, 2], [2, 1]], "is not positive definite"),
    "cholesky of NaN": (linalg.cholesky, WITH_NAN, "is not positive definite"),
    "solve": (lambda a: linalg.solve(a, ones_for(a)), [[1, 2], [2, 4]], "is singular"),
    "inv": (linalg.inv, ZEROS, "is singular"),
    "inv_ex": (lambda a: linalg.inv_ex(a, check_errors=True), ZEROS, "is singular"),
    "lu_factor": (linalg.lu_factor, ZEROS, "is singular"),
    "matrix_power": (lambda a: a.matrix_power(-2), ZEROS, "is singular"),
    "triangular": (
        lambda a: linalg.solve_triangular(a, ones_for(a), upper=True),
        ZEROS,
        "is singular: entry 1",
    ),
    "cholesky_solve": (lambda a: ones_for(a).cholesky_solve(a), ZEROS, "is singular: entry 1"),
    **{
        name: (getattr(linalg, name), WITH_NAN, "holds NaN or infinity")
        for name in ("eigh", "eigvalsh", "eig", "svd", "pinv", "matrix_rank", "cond")
    },
    "svdvals": (linalg.svdvals, [[math.inf, 0], [0, 1]], "holds NaN or infinity"),
    "lstsq": (lambda a: linalg.lstsq(a, a), WITH_NAN, "holds NaN or infinity"),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_bad_matrix_is_named_also_in_a_replay(name):
    function, matrix, words = FAULTS[name]
    calls = gt.compile(lambda a: function(a))
    calls(batch_with(np.eye(2)))
    calls(batch_with(2 * np.eye(2)))
    for each in function, calls:
        with pytest.raises(gt.LinAlgError, match=rf"at batch entry \[task=1, 2\] {words}"):
            each(batch_with(matrix))


@pytest.mark.parametrize("name", ["cholesky", "solve", "eigvalsh"])
def test_a_bad_matrix_is_named_on_a_gpu(name, device):
    function, matrix, words = FAULTS[name]
    with pytest.raises(linalg.LinAlgError, match=rf"\[task=1, 2\] {words}"):
        function(batch_with(matrix, device))


def test_the_message_counts_the_failures_and_vmap_keeps_the_error():
    with pytest.raises(RuntimeError, match=r"entry \[0\] is singular \(3 of the 3 matrices fail"):
        linalg.inv(gt.zeros(3, 2, 2))
    with pytest.raises(gt.LinAlgError, match="is singular"):
        gt.vmap(linalg.inv)(batch_with(ZEROS))


def test_the_forms_without_errors_solve_the_other_matrices():
    a = batch_with(ZEROS)
    for result, info in linalg.cholesky_ex(a), linalg.inv_ex(a), linalg.solve_ex(a, gt.eye(2)):
        assert info.tolist() == [[0, 0, 0], [0, 0, 2]]
        assert (result[0] == gt.eye(2)).all()
    assert linalg.cond(a)[1].tolist() == linalg.cond(a, 1)[1].tolist() == [1, 1, math.inf]
    assert [each[1, 2].item() for each in linalg.slogdet(a)] == [0, -math.inf]


def test_nan_stays_in_its_own_matrix_and_in_the_triangle_that_is_not_read():
    a = batch_with([[math.inf, 0], [math.nan, 1]])
    for y in linalg.matrix_exp(a), linalg.det(a), linalg.inv(a), linalg.qr(a).R:
        assert y.isnan().reshape(6, -1).any(1).tolist() == [False] * 5 + [True]
    assert (linalg.eigvalsh(batch_with(WITH_NAN), "U") == 1).all()
    assert (linalg.cholesky(batch_with(WITH_NAN), upper=True) == gt.eye(2)).all()


@pytest.mark.parametrize("pivot", [0, 3, -(2**31)])
def test_pivots_out_of_range_are_refused(pivot):
    pivots = gt.tensor([pivot, 2], dtype=gt.int32)
    with pytest.raises(gt.OutOfRangeError, match=f"between 1 and 2, got {pivot}"):
        linalg.lu_solve(gt.eye(2), pivots, gt.eye(2))
    with pytest.raises(gt.OutOfRangeError, match="between 1 and 2"):
        gt.lu_unpack(gt.eye(2), pivots)


def _leibniz(a):
    terms = [
        np.linalg.det(np.eye(len(a))[list(order)]) * math.prod(a[i, j] for i, j in enumerate(order))
        for order in itertools.permutations(range(len(a)))
    ]
    return sum(terms[1:], terms[0])


@pytest.mark.parametrize(
    "matrix",
    [
        np.eye(3),
        [[1, 2, 3], [2, 4, 6], [1, 0, 1]],
        np.ones((3, 3)),
        np.eye(3, k=1),
        np.zeros((2, 2)),
    ],
)
def test_three_derivatives_of_det_are_those_of_its_polynomial(matrix, device):
    a = gt.tensor(np.array(matrix, float), requires_grad=True)
    ours, expected = linalg.det(a.to(device)).cpu(), _leibniz(a)
    for order in range(min(len(a), 3)):
        weights = gt.tensor(np.random.default_rng(order).standard_normal(a.shape))
        ours, expected = (gt.autograd.grad(y, a, create_graph=True)[0] for y in (ours, expected))
        np.testing.assert_allclose(ours.numpy(), expected.numpy(), atol=1e-9)
        ours, expected = (ours * weights).sum(), (expected * weights).sum()


def _span(vectors):
    return vectors @ vectors.mH


@pytest.mark.parametrize("dtype", [gt.float64, gt.complex128])
@pytest.mark.parametrize(
    "function",
    [
        lambda a: linalg.svd(a[:3]).U,
        lambda a: linalg.svd(a[:2]).Vh,
        lambda a: _span(linalg.svd(a).U[:, 3:]),
        lambda a: _span(linalg.qr(a, "complete").Q[:, 3:]),
        lambda a: linalg.eigh(a.mH @ a).eigenvectors,
        lambda a: linalg.eig(a[:3]).eigenvectors,
    ],
)
def test_gradients_reach_phases_and_the_further_vectors(function, dtype):
    assert gradcheck(function, drawn(5, 3, dtype=dtype))


def test_the_gradient_of_repeated_eigenvalues_and_singular_values_is_finite():
    for function in linalg.eigvalsh, linalg.svdvals, lambda a: linalg.eigh(a).eigenvalues:
        a = gt.eye(3).requires_grad_()
        function(a).sum().backward()
        assert a.grad.tolist() == np.eye(3).tolist()


def test_both_operands_of_a_solver_have_second_derivatives():
    assert gradgradcheck(lambda a: linalg.solve(a, a.mT.sin()), drawn(2, 2))


def test_a_shared_matrix_is_not_copied_for_each_right_hand_side():
    a, b = (2 * gt.eye(100)).requires_grad_(), gt.ones(1000, 100, 1)
    linalg.solve(a, b).sum().backward()
    tracemalloc.start()
    linalg.solve(a, b).sum().backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 100 * b.numel() / 5
    assert (a.grad == -2 * 1000 / 4).all()


@pytest.mark.parametrize("size", [1, 5, 40])
@pytest.mark.parametrize(
    "call",
    [
        "la.cholesky(a @ a.mT, upper=True)",
        "la.solve(a, a.cos())",
        "la.lu_solve(*la.lu_factor(a), a.cos())",
        "la.solve_triangular(a + 9, a, upper=False)",
        "la.inv(a)",
        "la.det(a / 3)",
        "la.slogdet(a)",
        "la.lu(a[..., :3])",
        "la.qr(a[..., :3, :])",
        "la.qr(a[..., :3], 'complete')",
        "la.eigvalsh(a, 'U')",
        "la.eig(a)",
        "la.svdvals(a[..., :3])",
    ],
)
def test_a_matrix_alone_gives_what_it_gives_in_a_batch(call, size):
    batch = gt.tensor(np.random.default_rng(0).normal(size=(4, size, size)))

    def results(a):
        found = eval(call, {"la": gt.linalg, "a": a})
        return [x.numpy() for x in (found if isinstance(found, tuple) else [found])]

    for key in 1, slice(1, 2), slice(1, 4):
        for whole, part in zip(results(batch), results(batch[key]), strict=True):
            np.testing.assert_allclose(part, whole[key], 1e-7, 1e-9, strict=True)


@pytest.mark.parametrize("dtype", [gt.float64, gt.complex128])
def test_the_gradients_of_svd_lowrank_at_a_fixed_seed(dtype):
    def factors(a):
        gt.manual_seed(0)
        return gt.cat([each.flatten().to(dtype) for each in gt.svd_lowrank(a, 2, 1)])

    gt.manual_seed(1)
    a = gt.randn(5, 3, dtype=dtype, requires_grad=True)
    assert gradcheck(factors, (a,))
    assert gradgradcheck(factors, (a,))
