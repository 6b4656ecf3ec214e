"""The samples of linear algebra that meet a difference. The keys are those of `docs/pytorch.md`."""

from functools import partial

import torch

from gradten import DTypeError, ShapeError
from tests.conformance.judging import Differs, Refuses


def _always(sample):
    return True


def _on_both_sides(call):
    return lambda sample: sample.spelled(call).against(call)


def _eigenpairs(function, *args, **kwargs):
    """Each vector times the conjugate of its first entry, which undoes any sign or phase."""
    values, vectors = function(*args, **kwargs)
    return values, vectors * vectors[..., :1, :].conj()


def _singular_triples(is_adjoint, function, *args, **kwargs):
    """Likewise. Of the further vectors of full matrices, only the span is compared."""
    u, s, v = function(*args, **kwargs)
    v, k = v.mH if is_adjoint else v, s.shape[-1]
    phases = u[..., :1, :k].conj()
    spans = [(x[..., k:] @ x[..., k:].mH).detach() for x in (u, v)]
    return s, u[..., :k] * phases, v[..., :k] * phases, spans


def _in_one_triangle(position):
    """The factor is cut to its triangle first, which changes nothing but PyTorch's gradient."""

    def call(function, *args, upper=False):
        factor = args[position].triu() if upper else args[position].tril()
        return function(*args[:position], factor, upper=upper)

    return lambda sample: sample.against(call)


def _moved_sizes(sample):
    a, b = sample.args
    dims = sample.get("dims") or ()
    return a.movedim(dims, tuple(range(-len(dims), 0))).shape[: b.ndim]


def _as_matrix(function, *args, **kwargs):
    return function(*args, **kwargs).reshape(1, 1)


def _has_wider_weights(sample):
    return sample.input.dtype.itemsize == 2 and sample.get("aweights") is not None


EXCUSES = [
    Differs(
        "random numbers",
        "svd_lowrank",
        lambda s: s.get("M") is not None,
        lambda s: s.given("q", 99),
    ),
    Differs(
        "ranks",
        "cov corrcoef",
        lambda s: s.input.shape[:-1] == (1,),
        lambda s: s.against(_as_matrix),
    ),
    Differs(
        "promotion",
        "cov",
        _has_wider_weights,
        lambda s: s.converted(torch.float64, torch.is_floating_point),
    ),
    Differs(
        "infinity and nan",
        "cov",
        lambda s: s.input.is_complex() and s.get("correction"),
        lambda s: s.given("correction", 0),
    ),
    Refuses(
        "promotion",
        "cov corrcoef",
        lambda s: not (s.input.is_floating_point() or s.input.is_complex()),
        DTypeError,
        "input must have a float dtype",
        lambda s: s.converted(torch.float64, lambda x: x is s.input or x.is_floating_point()),
    ),
    Differs("signs of vectors", "linalg.eigh linalg.eig", _always, _on_both_sides(_eigenpairs)),
    Differs(
        "signs of vectors", "linalg.svd", _always, _on_both_sides(partial(_singular_triples, True))
    ),
    Differs(
        "signs of vectors",
        "svd svd_lowrank pca_lowrank",
        _always,
        _on_both_sides(partial(_singular_triples, False)),
    ),
    Differs("cholesky factors", "cholesky_solve", _always, _in_one_triangle(1)),
    Differs("cholesky factors", "cholesky_inverse", _always, _in_one_triangle(0)),
    Refuses(
        "wrapping",
        "inner kron linalg.cross linalg.multi_dot",
        lambda s: s.tensors[0].dtype is torch.uint8,
        DTypeError,
        "uint8",
        lambda s: s.converted(torch.int64),
    ),
    Refuses(
        "default dims",
        "linalg.vector_norm",
        lambda s: s.get("dim") == (),
        ShapeError,
        "no dim is selected",
        lambda s: s.given("dim", None),
    ),
    Refuses(
        "0-d tensors",
        "linalg.vander",
        lambda s: not s.input.ndim,
        ShapeError,
        "at least 1 dim",
        lambda s: s.given("x", s.input.detach()[None], 0),
    ),
    Refuses(
        "sizes",
        "linalg.tensorsolve",
        lambda s: _moved_sizes(s) != s.args[1].shape,
        ShapeError,
        "must start with the dims of B",
        lambda s: s.given("B", s.args[1].detach().reshape(_moved_sizes(s)), 1),
    ),
]
