"""Second derivatives against PyTorch's: each row of the table, and three uses."""

import warnings

import numpy as np
import torch

import gradten as gt
from tests.ops.running import compiled, direction, evaluate, host, rows, tensors

# PyTorch has no second derivative of these, or a faulty one. Ours are checked by differences.
NO_ORACLE = ("ctc_loss", "cdist", "sparse", "by_freq", "layer_norm(x, 4, bias=b)")
NO_ORACLE += ("embedding_bag", "pdist", "multi_margin_loss")


def _is_comparable(case):
    varied = [x for x in case.operands.values() if x.grad]
    plain = all(x.dtype is None and not x.sparse for x in varied)
    plain &= all(0 not in x.shape for x in case.operands.values())
    plain &= not any(word in case.call for word in NO_ORACLE)
    return case.reference and case.smooth and not case.random and varied and plain


def _hessian_times_direction(library, grad, results, leaves):
    def weighed(tensors):
        return sum(
            (y * library.tensor(direction(i, tuple(y.shape)), dtype=y.dtype)).sum()
            for i, y in enumerate(tensors)
        )

    # The sine gives linear operations a second derivative too.
    loss = weighed([y.sin() for y in results])
    slopes = grad(loss, leaves, create_graph=True, materialize_grads=True)
    # To PyTorch, a constant slope has no graph.
    return grad(weighed(slopes) + 0 * leaves[0].sum(), leaves, materialize_grads=True)


@rows(_is_comparable)
def test_each_operation(case):
    ours = tensors(case, "float64")
    theirs = {
        name: torch.tensor(host(x), requires_grad=x.requires_grad)
        for name, x in ours.items()
        if not case.operands[name].sparse
    } | {
        name: torch.tensor(host(x)).to_sparse() for name, x in ours.items() if x.layout is gt.Sparse
    }
    names = [name for name, x in ours.items() if x.requires_grad]
    results = evaluate(case.call, ours)
    chosen = [
        index
        for index, y in enumerate(results)
        if isinstance(y, gt.Tensor) and y.requires_grad and y.dtype is gt.float64
        if y.isfinite().all()
    ]
    if not chosen:
        return
    actual = _hessian_times_direction(
        gt, gt.grad, [results[i] for i in chosen], [ours[name] for name in names]
    )
    with warnings.catch_warnings(action="ignore"):
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            results = evaluate(case.reference, theirs, torch=torch, F=torch.nn.functional, np=np)
        expected = _hessian_times_direction(
            torch, torch.autograd.grad, [results[i] for i in chosen], [theirs[n] for n in names]
        )
    for a, b in zip(actual, expected, strict=True):
        a, b = host(a), b.detach().numpy()
        # At some points that are smooth, PyTorch's formulas give NaN.
        assert np.isfinite(a).all()
        np.testing.assert_allclose(a, np.where(np.isnan(b), a, b), 1e-7 * case.slack, 1e-8)


def _arrays(*shapes):
    rng = np.random.default_rng(0)
    return [rng.normal(0, 0.5, shape) for shape in shapes]


def _both(program, *arrays):
    """On the NumPy path, and on that of the fused kernels."""
    _compare(program, arrays)
    with compiled():
        _compare(program, arrays)


def _compare(program, arrays):
    """`program(functions, grad, *leaves)` gives a loss, and both libraries its gradients."""
    found = []
    for make, functions, grad in (
        (gt.tensor, gt, gt.grad),
        (torch.tensor, torch.nn.functional, torch.autograd.grad),
    ):
        leaves = [make(array, requires_grad=True) for array in arrays]
        loss = program(functions, grad, *leaves)
        found.append([x.detach().numpy() for x in (loss, *grad(loss, leaves))])
    for a, b in zip(*found, strict=True):
        assert np.abs(b).max() > 1e-6
        np.testing.assert_allclose(a, b, 1e-9, 1e-12)


def test_the_gradient_penalty_of_a_convolutional_critic():
    def penalty(f, grad, images, filters, gain, head):
        hidden = f.leaky_relu(f.group_norm(f.conv2d(images, filters, padding=1), 2, gain), 0.2)
        score = f.linear(f.max_pool2d(hidden, 2).flatten(1), head).sum()
        (slope,) = grad(score, [images], create_graph=True)
        return ((slope.flatten(1).norm(2, 1) - 1) ** 2).mean()

    _both(penalty, *_arrays((3, 2, 6, 6), (4, 2, 3, 3), (4,), (1, 36)))


def test_a_hessian_vector_product_of_attention():
    def along(f, grad, x, qkv, gain, vector):
        q, k, v = f.linear(f.layer_norm(x, (4,), gain), qkv).chunk(3, -1)
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            mixed = f.scaled_dot_product_attention(q, k, v, is_causal=True)
        (slope,) = grad(f.gelu(mixed).logsumexp(-1).mean(), [qkv], create_graph=True)
        return (slope * vector).sum()

    _both(along, *_arrays((2, 2, 5, 4), (12, 4), (4,), (12, 4)))


def test_the_outer_gradient_of_three_maml_steps():
    def outer_loss(f, grad, support, query, *weights):
        labels = (gt if f is gt else torch).tensor([0, 2, 1, 2])

        def loss(x, first, bias, second):
            logits = f.linear(f.linear(x, first, bias).tanh(), second)
            return f.cross_entropy(logits, labels, *[1] * (f is gt))

        for _ in range(3):
            slopes = grad(loss(support, *weights), weights, create_graph=True)
            weights = [w - 0.4 * slope for w, slope in zip(weights, slopes, strict=True)]
        return loss(query, *weights)

    _both(outer_loss, *_arrays((4, 5), (4, 5), (6, 5), (6,), (3, 6)))
