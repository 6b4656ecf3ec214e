"""Calls of any size, for the operations whose rows in the test table cannot simply be enlarged.

Some sizes of such a row must stay small, as those of a filter do, or its values must have a
structure, as those of a sorted vector must. Further entries time a second common use of an
operation, under a name with a colon. Each entry takes the number of elements, and gives a row.
"""

import math

import numpy as np

from tests.ops.table import Case, bools, exact, floats, ints

SIZED = {}


def _measures(elements):
    """The sizes that the texts below may name in braces.

    `n` is the number of elements, and `r` its square root. The others are shapes of about `n`
    elements: a matrix, a batch of sequences, and batches of signals, images and volumes.
    """
    r = math.isqrt(elements)
    b = max(round((elements / 2**14) ** 0.34), 1)
    c = min(16 * b, r // 2)
    length = elements // (b * c)
    side, edge = math.isqrt(length) // 2 * 2, max(round(length ** (1 / 3)) // 2 * 2, 2)
    return {
        "n": elements,
        "r": r,
        "half": r // 2,
        "b": b,
        "c": c,
        "length": length,
        "side": side,
        "edge": edge,
        "matrix": f"{r} {r}",
        "signals": f"{b} {c} {length}",
        "images": f"{b} {c} {side} {side}",
        "volumes": f"{b} {c} {edge} {edge} {edge}",
    }


def _operand(description, measures):
    if callable(description):
        return description(measures)
    return floats(description.format(**measures))


def enter(names, call, twin=None, /, *, random=False, share=1, **operands):
    """Enter a call for each of the names, for which `{op}` stands in the call.

    The twin defaults to the same text with `torch` for `gt`, or with `F` if the call starts with
    that. An operand is the shape of floats, or a function of the measures. A costly operation gets
    only a `share` of the elements.
    """
    for name in names.split():

        def row(elements, name=name):
            measures = _measures(max(int(elements * share), 64))
            measures["op"] = name.partition(":")[0]
            ours = call.format(**measures)
            theirs = twin.format(**measures) if twin else ours.replace("gt.", "torch.")
            made = {key: _operand(value, measures) for key, value in operands.items()}
            return Case(ours.replace("F.", "gt.nn.functional."), theirs, random=random, **made)

        SIZED[name] = row


def between(dims, low, high, **options):
    return lambda measures: floats(dims.format(**measures), low, high, **options)


def indices(dims, bound):
    return lambda m: ints(dims.format(**m), 0, int(bound.format(**m)))


def mask(dims):
    return lambda measures: bools(dims.format(**measures))


def values(make, **options):
    """An operand whose values `make(rng, measures)` gives."""
    return lambda measures: exact(make(np.random.default_rng(0), measures), **options)


M, V, IMAGES, VOLUMES, SIGNALS = "{matrix}", "{n}", "{images}", "{volumes}", "{signals}"
PROBABILITIES = between(M, 0.01, 0.99, grad=False)
INTEGERS = indices(M, "100")
SIGNS = values(lambda rng, m: rng.choice([-1.0, 1.0], m["r"]), grad=False)
ORDER = values(lambda rng, m: rng.permutation(m["r"]))

# Creation.
enter("zeros ones", "gt.{op}({r}, {r})")
enter("empty rand randn", "gt.{op}({r}, {r})", random=True)
enter("full", "gt.full(({r}, {r}), 0.5)")
enter("eye", "gt.eye({r})")
enter("arange", "gt.arange({n})")
enter("linspace logspace", "gt.{op}(0, 1, {n})")
enter("randint", "gt.randint(0, 100, ({r}, {r}))", random=True)
enter("randperm", "gt.randperm({n})", random=True)
enter("randn_like", "gt.randn_like(x)", random=True, x=M)
enter("bernoulli poisson", "gt.{op}(x)", random=True, x=PROBABILITIES)
enter("binomial", "gt.binomial(gt.full_like(x, 9), x)", random=True, x=PROBABILITIES)
enter("tril_indices triu_indices", "gt.{op}({r}, {r})")
enter("new_zeros new_ones", "x.{op}({r}, {r})", x="1")
enter("new_empty new", "x.{op}({r}, {r})", random=True, x="1")
enter("new_full", "x.new_full(({r}, {r}), 0.5)", x="1")
enter("tensor", "gt.tensor(x.numpy())", x=PROBABILITIES)
enter("as_tensor from_numpy", "gt.{op}(x.numpy())", "torch.{op}(x.numpy().copy())", x=PROBABILITIES)
enter("new_tensor", "x.new_tensor(x.numpy())", x=PROBABILITIES)
enter("fft.fftfreq fft.rfftfreq", "gt.{op}({n})")
enter("bartlett_window blackman_window hamming_window hann_window kaiser_window", "gt.{op}({n})")

# Conversions and copies.
enter("bfloat16 half double long int short bool clone cpu detach", "x.{op}()", x=M)
enter("byte", "x.byte()", x=INTEGERS)
enter("float", "x.float()", x=between(M, -2, 2, dtype="bfloat16"))
enter("float:integers", "x.float()", x=INTEGERS)
enter("contiguous", "x.permute(0, 2, 3, 1).contiguous()", x=IMAGES)
enter("contiguous:strided", "x[:, ::2].contiguous()", x=M)
enter("numpy", "x.numpy()", "x.numpy().copy()", x=PROBABILITIES)
enter("tolist", "x.tolist()", share=1 / 8, x=PROBABILITIES)
enter("item", "x[0, 0].item()", x=M)
enter("to_sparse", "x.to_sparse().values()", x=mask(M))
enter("to_dense", "x.to_sparse().to_dense()", x=mask(M))
enter("indices", "x.to_sparse().indices()", x=mask(M))
enter("values", "x.to_sparse().values()", x=mask(M))
enter(
    "sparse_coo_tensor",
    "gt.sparse_coo_tensor(i, x, ({r}, {r})).values()",
    "torch.sparse_coo_tensor(i, x, ({r}, {r})).coalesce().values()",
    share=1 / 4,
    i=indices("2 {n}", "{r}"),
    x=V,
)

# Pointwise operations.
enter("abs exp isnan isinf isfinite isreal", "gt.{op}(x)", x=M)
enter("eq ne lt le gt ge isclose allclose equal", "gt.{op}(x, y)", x=M, y=M)
enter("add:integers sub:integers mul:integers eq:integers", "gt.{op}(x, x)", x=INTEGERS)
enter("add:bfloat16", "x + x", x=between(M, -2, 2, dtype="bfloat16"))
enter("add:row mul:row", "gt.{op}(x, y)", x=M, y="{r}")
enter("divide true_divide", "gt.{op}(x, y)", x=M, y=between(M, 1, 2))
enter("pow:number", "x ** 1.5", x=between(M, 0.1, 2))
enter("add_ mul_ copy_", "x.clone().{op}(y)", x=M, y=M)
enter("angle conj conj_physical resolve_conj resolve_neg", "gt.complex(x, y).{op}()", x=M, y=M)
enter("real imag", "gt.complex(x, y).{op}", x=M, y=M)
enter("view_as_real", "gt.view_as_real(gt.complex(x, y))", x=M, y=M)
enter("view_as_complex", "gt.view_as_complex(x.contiguous())", x="{r} {half} 2")

# Reductions, which are timed along the last dim too.
enter("sum:all mean:all", "x.{op}()", x=M)
enter("sum:last mean:last amax:last argmax:last max:last var:last", "x.{op}(-1)", x=M)
enter("cumsum:last logsumexp:last sort:last median:last", "x.{op}(-1)", x=M)
enter("softmax:first", "x.softmax(0)", x=M)
enter("norm", "x.norm(2, -1)", x=M)
enter("topk", "x.topk(min(8, {r}), -1)", x=M)
enter("unique", "x.unique()", x=indices(M, "{r}"))
enter("bincount", "x.bincount()", x=indices(V, "{r}"))
ASCENDING = values(lambda rng, m: np.sort(rng.uniform(-2, 2, m["r"])), grad=False)
enter("searchsorted", "gt.searchsorted(s, x)", s=ASCENDING, x=M)
enter("bucketize", "gt.bucketize(x, s)", s=ASCENDING, x=M)
enter("cdist", "gt.cdist(x, y)", x="{r} 32", y="{r} 32")

# Shapes.
enter("flip", "x.flip(1)", x=M)
enter("narrow", "x.narrow(1, 1, {half})", x=M)
enter("split", "x.split({half})", x=M)
enter("broadcast_to", "x.broadcast_to((2, {r}, {r}))", x=M)
enter("view_as", "x.view_as(y)", x=V, y=V)
enter("atleast_1d", "gt.atleast_1d(x)", x=M)
enter("mT mH H T", "x.{op}", x=M)
enter("pad:reflect", "F.pad(x, (1, 1, 1, 1), 'reflect')", x=IMAGES)
enter("pad:replicate", "F.pad(x, (1, 1, 1, 1), 'replicate')", x=IMAGES)
enter("pad:circular", "F.pad(x, (1, 1, 1, 1), 'circular')", x=IMAGES)
enter("einops.unpack", "gt.einops.unpack(x, [[1], [-1]], 'a *')", "x.split([1, {r} - 1], 1)", x=M)
enter("einops.pack", "gt.einops.pack([x, x], 'a *')[0]", "torch.cat([x, x], 1)", share=1 / 2, x=M)

# Indexing.
enter("getitem:mask", "x[m]", x=M, m=mask(M))
enter("getitem:rows", "x[i]", x=M, i=indices("{r}", "{r}"))
enter("getitem:pairs", "x[i, i]", x=M, i=indices(V, "{r}"))
enter("masked_select", "x.masked_select(m)", x=M, m=mask(M))
enter("masked_scatter", "x.masked_scatter(m, x)", x=M, m=mask(M))
enter("nonzero", "x.nonzero()", x=mask(M))
enter("gather:last", "x.gather(1, i)", x=M, i=indices(M, "{r}"))
enter("scatter_add:last", "x.scatter_add(1, i, x)", x=M, i=indices(M, "{r}"))
enter("index_copy", "x.index_copy(0, i, y)", x=M, i=ORDER, y=M)
enter("index_fill", "x.index_fill(0, i, 1.0)", x=M, i=indices("{half}", "{r}"))
enter("one_hot", "F.one_hot(i, {r})", i=indices("{r}", "{r}"))
enter(
    "embedding_bag",
    "F.embedding_bag(i, w)",
    i=indices("{r} 8", "{r}"),
    w=M,
)

# Layers.
enter("conv1d conv_transpose1d", "F.{op}(x, w, b, 1, 1)", x=SIGNALS, w="{c} {c} 3", b="{c}")
enter("conv2d", "F.conv2d(x, w, b, 1, 1)", x=IMAGES, w="{c} {c} 3 3", b="{c}")
enter("conv2d:strided", "F.conv2d(x, w, None, 2, 1)", x=IMAGES, w="{c} {c} 3 3")
enter("conv2d:pointwise", "F.conv2d(x, w)", x=IMAGES, w="{c} {c} 1 1")
enter("conv2d:depthwise", "F.conv2d(x, w, None, 1, 3, 1, {c})", x=IMAGES, w="{c} 1 7 7")
enter("conv_transpose2d", "F.{op}(x, w, None, 2, 1)", share=1 / 4, x=IMAGES, w="{c} {c} 4 4")
enter("conv3d", "F.conv3d(x, w, None, 1, 1)", share=1 / 4, x=VOLUMES, w="{c} {c} 3 3 3")
enter("conv_transpose3d", "F.{op}(x, w, None, 2)", share=1 / 8, x=VOLUMES, w="{c} {c} 2 2 2")
for _mode in ("nearest", "bilinear", "bicubic"):
    _call = f"F.interpolate(x, scale_factor=2, mode={_mode!r})"
    enter(f"interpolate:{_mode}", _call, share=1 / 4, x=IMAGES)
enter("layer_norm", "F.layer_norm(x, ({r},), w, b)", x=M, w="{r}", b="{r}")
enter("rms_norm", "F.rms_norm(x, ({r},), w)", x=M, w="{r}")
enter(
    "batch_norm:stored",
    "F.batch_norm(x, m, m, w, w)",
    x=IMAGES,
    m=between("{c}", 1, 2, grad=False),
    w="{c}",
)
enter("bilinear", "F.bilinear(x, y, w)", share=1 / 16, x="{r} 32", y="{r} 32", w="{r} 32 32")
enter(
    "fold",
    "F.fold(x, {side}, 2, 1, 0, 2)",
    x=lambda m: floats(f"{m['b']} {4 * m['c']} {m['side'] ** 2 // 4}"),
)
enter("unfold:images", "F.unfold(x, 3, 1, 1)", share=1 / 8, x=IMAGES)
enter("affine_grid", "F.affine_grid(t, (2, 1, {half}, {half}), False)", t="2 2 3")
enter(
    "grid_sample",
    "F.grid_sample(x, g, align_corners=False)",
    x=IMAGES,
    g=between("{b} {side} {side} 2", -1, 1),
)
for _rank, _shape in enumerate((SIGNALS, IMAGES, VOLUMES), 1):
    _call = f"F.{{op}}(*F.max_pool{_rank}d(x, 2, return_indices=True), 2)"
    enter(f"max_unpool{_rank}d", _call, x=_shape)
enter("matmul:bfloat16", "x @ x", share=1 / 4, x=between(M, -1, 1, dtype="bfloat16"))
enter(
    "scaled_dot_product_attention:dropout",
    "F.{op}(x, x, x, dropout_p=0.1)",
    random=True,
    share=1 / 8,
    x="{b} 4 {half} 32",
)
enter(
    "nn.functional.multi_head_attention_forward",
    "F.multi_head_attention_forward(x, x, x, 64, 4, w, None, None, None, False, 0.0, o, None)",
    share=1 / 8,
    x="{half} {b} 64",
    w=between("192 64", -0.1, 0.1),
    o="64 64",
)

# Losses.
enter(
    "hinge_embedding_loss soft_margin_loss",
    "F.{op}(x, t)",
    x=V,
    t=values(lambda rng, m: rng.choice([-1.0, 1.0], m["n"]), grad=False),
)
enter("margin_ranking_loss", "F.{op}(x, y, t)", x=V, y=V, t=between(V, -1, 1, grad=False))
enter("cosine_embedding_loss", "F.{op}(x, y, t, 1)", "F.{op}(x, y, t)", x=M, y=M, t=SIGNS)
enter(
    "one_hot_error",
    "gt.one_hot_error(x, t)",
    "((x - t) ** 2 * (t >= 1)).sum() / 2",
    x=M,
    t=PROBABILITIES,
)
enter(
    "ctc_loss",
    "F.ctc_loss(x.log_softmax(-1), y, frames, lengths)",
    share=1 / 8,
    x="{r} 8 {c}",
    y=lambda m: ints(f"8 {m['r'] // 4}", 1, m["c"]),
    frames=values(lambda rng, m: np.full(8, m["r"])),
    lengths=values(lambda rng, m: np.full(8, m["r"] // 4)),
)

# Transforms, and linear algebra on a batch of symmetric matrices with positive eigenvalues.
enter("fft.fftn fft.ifftn fft.rfftn fft.irfftn fft.hfftn fft.ihfftn", "gt.{op}(x)", x=M)
_WINDOW = "{c} * 4, window=gt.ones({c} * 4)"
enter("stft", f"gt.stft(x, {_WINDOW}, return_complex=True)", share=1 / 4, x=V)
enter(
    "istft",
    f"gt.istft(gt.complex(x, x), {_WINDOW})",
    x=lambda m: floats(f"{2 * m['c'] + 1} {m['length']}"),
)
enter("cross linalg.cross", "gt.{op}(x, y, dim=1)", x="{r} 3 {half}", y="{r} 3 {half}")


def _definite(rng, measures):
    side = min(measures["r"], 64)
    a = rng.normal(size=(measures["n"] // side**2, side, side)) / side
    return a @ a.mT + np.diag(np.linspace(1, 2, side))


A = values(_definite)
B = values(lambda rng, measures: rng.normal(size=_definite(rng, measures).shape))
enter(
    """linalg.cholesky linalg.cholesky_ex linalg.cond linalg.det linalg.slogdet linalg.inv
    linalg.inv_ex linalg.eigvalsh linalg.svdvals linalg.matrix_exp linalg.matrix_rank linalg.pinv
    linalg.lu linalg.lu_factor linalg.lu_factor_ex cholesky det inverse logdet
    slogdet matrix_exp pinverse""",
    "gt.{op}(a)",
    share=1 / 8,
    a=A,
)
# The signs and the order of these factors are not fixed, so their values are not compared.
enter(
    "linalg.eigh linalg.eig linalg.eigvals linalg.svd linalg.qr qr svd",
    "gt.{op}(a)",
    random=True,
    share=1 / 8,
    a=A,
)
enter("linalg.solve linalg.solve_ex", "gt.{op}(a, b)", share=1 / 8, a=A, b=B)
enter("cholesky_solve", "gt.{op}(b, a.tril())", share=1 / 8, a=A, b=B)
enter("cholesky_inverse", "gt.{op}(a.tril())", share=1 / 8, a=A)
enter("linalg.lstsq", "gt.{op}(a, b).solution", share=1 / 8, a=A, b=B)
enter("linalg.solve_triangular", "gt.{op}(a, b, upper=True)", share=1 / 8, a=A, b=B)
enter("linalg.lu_solve", "gt.{op}(*gt.linalg.lu_factor(a), b)", share=1 / 8, a=A, b=B)
enter("lu_unpack", "gt.{op}(*gt.linalg.lu_factor(a))", share=1 / 8, a=A)
enter("matrix_power linalg.matrix_power", "gt.{op}(a, 5)", share=1 / 8, a=A)
enter("linalg.tensorinv", "gt.{op}(a[0], 1)", share=1 / 8, a=A)
enter("linalg.tensorsolve", "gt.{op}(a[0], a[0, 0])", share=1 / 8, a=A)
enter("linalg.matrix_norm", "gt.{op}(x)", x=M)
