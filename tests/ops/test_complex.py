"""Every row of the table is right on complex operands, or else its rule refuses them.

`tests/conformance/test_table.py` compares the rows that are not refused with PyTorch.
"""

from functools import cache

import numpy as np

import gradten as gt
from tests.ops.complex_rows import complex_arrays, is_refused, takes_any_float
from tests.ops.running import FIRST_ROWS, assert_same, compiled, direction, evaluate, run, tensors
from tests.ops.table import all_cases


@cache
def accepted():
    return [case for case in all_cases() if takes_any_float(case) and not is_refused(case)]


def each_row(check, rows):
    """Collecting a test for each row would take longer than running them."""
    failures = []
    for case in rows:
        try:
            check(case)
        except Exception as error:
            failures.append(f"{case.id}: {type(error).__name__}: {str(error)[:300]}")
    assert not failures, "\n".join(failures)


def test_the_operations_of_everyday_complex_code_are_not_refused():
    names = set().union(*(case.mentions for case in accepted()))
    wanted = "abs cat cumprod cumsum einsum exp gather linear log matmul mean norm pad pow prod "
    wanted += "reshape roll scatter_add sin sqrt std sum tanh where"
    assert set(wanted.split()) <= names
    assert not names & {"argmax", "clamp", "maximum", "relu", "softmax", "sort", "topk"}


def test_a_row_that_is_not_refused_gives_the_real_result_on_the_real_axis():
    def check(case):
        arrays = {name: np.real(values) for name, values in complex_arrays(case).items()}
        found = run(case, "complex128", arrays=arrays).results
        for actual, expected in zip(
            found, run(case, "float64", arrays=arrays).results, strict=True
        ):
            # Where the real function has no value, the complex one has.
            known = np.isfinite(np.asarray(expected, np.complex128))
            np.testing.assert_allclose(
                np.asarray(actual)[known], np.asarray(expected)[known], 1e-6, 1e-6 * case.slack
            )

    # A complex signal has a two-sided spectrum.
    each_row(check, [case for case in accepted() if not (case.random or "stft" in case.mentions)])


def test_first_and_second_derivatives_match_differences_along_a_line():
    def check(case):
        operands = tensors(case, "complex128", arrays=complex_arrays(case))

        def loss(distance):
            moved = {
                name: x.detach() + distance * gt.tensor(direction(index, x.shape, True))
                for index, (name, x) in enumerate(operands.items())
                if x.requires_grad
            }
            total = 0 * distance
            for index, y in enumerate(evaluate(case.call, operands | moved)):
                is_wide = isinstance(y, gt.Tensor) and y.dtype.to_real() is gt.float64
                if is_wide and y.requires_grad and y.isfinite().all():
                    weights = gt.tensor(direction(9 + index, y.shape, y.is_complex()))
                    # The square makes the gradient that reaches the result vary too.
                    total = total + ((y * weights).real + 1).square().sum()
            return total

        def slope(distance):
            return gt.grad(loss(distance), distance, create_graph=True)

        start = gt.zeros((), dtype=gt.float64, requires_grad=True)
        gt.testing.gradcheck(loss, start, atol=1e-5 * case.slack, rtol=1e-5)
        gt.testing.gradcheck(slope, start, atol=1e-5 * case.slack, rtol=1e-5)

    def is_checked(case):
        varied = [x for x in case.operands.values() if x.grad]
        is_complex = all(x.dtype is None for x in varied)
        return case in FIRST_ROWS and case.smooth and not case.random and varied and is_complex

    each_row(check, filter(is_checked, accepted()))


def test_strided_operands_and_the_paths_for_large_ones_give_the_same():
    def check(case):
        arrays = complex_arrays(case)
        expected = run(case, "complex64", arrays=arrays)
        assert_same(case, run(case, "complex64", strided=True, arrays=arrays), expected, "float32")
        if case in FIRST_ROWS and case.path.startswith(
            ("index", "shape", "reduce/sum", "reduce/cum")
        ):
            with compiled():
                assert_same(case, run(case, "complex64", arrays=arrays), expected, "float32")

    each_row(check, accepted())


def test_cuda_matches_cpu(device):
    def check(case):
        arrays = complex_arrays(case)
        expected = run(case, "complex64", arrays=arrays)
        assert_same(case, run(case, "complex64", device, arrays=arrays), expected, "float32")

    each_row(check, [case for case in accepted() if case in FIRST_ROWS])
