"""ONNX's operators in ours. Inputs are positional and attributes are keywords, with its defaults.

An attribute that we have no way to express is passed on, so that we are seen to refuse it.
"""

import math
from functools import partial, reduce

import onnx

import gradten as gt

_SAME_NAME = """
    Abs Acos Acosh Add Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor Log Log1p MatMul
    Mish Mul Neg Reciprocal Relu Round Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Tan Tanh
    Where HardSwish IsNaN PRelu Pow Det
"""


def _dtype(code):
    name = onnx.helper.tensor_dtype_to_np_dtype(code).name
    return getattr(gt, name, name)


def _listed(x, default=None):
    return default if x is None else x.tolist()


def _reduction(function):
    def call(x, axes=None, *, keepdims=1, noop_with_empty_axes=0):
        if noop_with_empty_axes and not _listed(axes):
            return function(x[None], 0, False)
        return function(x, _listed(axes) or list(range(x.ndim)) or None, bool(keepdims))

    return call


def _position(function, x, *, axis=0, keepdims=1, select_last_index=0):
    if select_last_index:
        return x.shape[axis] - 1 - function(x.flip(axis), axis, bool(keepdims))
    return function(x, axis, bool(keepdims))


def _running(function, neutral, x, axis, *, exclusive=0, reverse=0):
    axis = axis.item()
    x = x.flip(axis) if reverse else x
    if exclusive:
        first = gt.full_like(x.narrow(axis, 0, 1), neutral)
        x = gt.cat([first, x.narrow(axis, 0, x.shape[axis] - 1)], axis)
    totals = function(x, axis, dtype=x.dtype)
    return totals.flip(axis) if reverse else totals


def _stft(signal, frame_step, window=None, frame_length=None, *, onesided=1):
    size = len(window) if frame_length is None else frame_length.item()
    window = signal.new_ones(size) if window is None else window
    options = {"center": False, "onesided": bool(onesided), "return_complex": True}
    spectra = gt.stft(signal[..., 0], size, frame_step.item(), window=window, **options)
    return gt.view_as_real(spectra.mT)


def _gemm(a, b, c=None, *, alpha=1.0, beta=1.0, transA=0, transB=0):
    product = alpha * gt.linear(a.mT if transA else a, b if transB else b.mT)
    return product if c is None else gt.add(product, c, alpha=beta)


def _gather(x, indices, *, axis=0):
    return x[(slice(None),) * (axis % x.ndim) + (indices,)]


def _gather_nd(x, indices, *, batch_dims=0):
    if batch_dims:
        pairs = zip(x, indices, strict=True)
        return gt.stack([_gather_nd(*pair, batch_dims=batch_dims - 1) for pair in pairs])
    return x[indices.unbind(-1)]


_REDUCTIONS = {"mul": "prod", "max": "amax", "min": "amin", "mean": "mean"}


def _scatter(x, indices, updates, *, axis=0, reduction="none"):
    if reduction in _REDUCTIONS:
        return gt.scatter_reduce(x, axis, indices, updates, _REDUCTIONS[reduction])
    return (gt.scatter_add if reduction == "add" else gt.scatter)(x, axis, indices, updates)


def _scatter_nd(x, indices, updates, *, reduction="none"):
    if reduction not in _REDUCTIONS:
        return gt.index_put(x, indices.unbind(-1), updates, reduction == "add")
    depth = indices.shape[-1]
    numbers = gt.arange(math.prod(x.shape[:depth]), device=x.device).reshape(x.shape[:depth])
    rows, how = numbers[indices.unbind(-1)], _REDUCTIONS[reduction]
    return x.flatten(0, depth - 1).index_reduce(0, rows, updates, how).reshape(x.shape)


def _compress(x, condition, *, axis=None):
    x, axis = (x.flatten(), 0) if axis is None else (x, axis)
    return x.index_select(axis, condition.nonzero()[:, 0])


def _one_hot(indices, depth, values, *, axis=-1):
    return values[gt.one_hot(indices.long(), int(depth.item()))].movedim(-1, axis)


def _hardmax(x, *, axis=-1):
    return gt.one_hot(x.argmax(axis), x.shape[axis]).movedim(-1, axis).to(x)


def _reshape(x, shape, *, allowzero=0):
    return x.reshape([n if n or allowzero else x.shape[i] for i, n in enumerate(shape.tolist())])


def _slice(x, starts, ends, axes=None, steps=None):
    key = [slice(None)] * x.ndim
    count = len(starts)
    parts = starts.tolist(), ends.tolist(), _listed(steps, [1] * count)
    for axis, *bounds in zip(_listed(axes, range(count)), *parts, strict=True):
        key[axis] = slice(*bounds)
    return x[tuple(key)]


def _split(x, split=None, *, axis=0, num_outputs=None):
    return x.split(_listed(split) or -(-x.shape[axis] // num_outputs), axis)


def _split_to_sequence(x, split=None, *, axis=0, keepdims=1):
    return x.split(_listed(split, 1), axis) if keepdims or split is not None else x.unbind(axis)


def _unsqueeze(x, axes):
    return reduce(gt.unsqueeze, sorted(a % (x.ndim + len(axes)) for a in axes.tolist()), x)


def _expand(x, shape):
    sizes = shape.tolist()
    own = (1,) * (len(sizes) - x.ndim) + x.shape
    return x.expand([n if n != 1 else size for n, size in zip(sizes, own, strict=True)])


def _pad(x, pads, value=None, axes=None, *, mode="constant"):
    amounts, axes = pads.tolist(), _listed(axes, range(x.ndim))
    sides = {axis % x.ndim: amounts[i :: len(axes)] for i, axis in enumerate(axes)}
    flat = [n for axis in reversed(range(x.ndim)) for n in sides.get(axis, (0, 0))]
    mode = {"edge": "replicate", "wrap": "circular"}.get(mode, mode)
    return gt.pad(x, flat, mode, _listed(value))


def _eye_like(x, *, k=0, dtype=None):
    ones = gt.ones_like(x, dtype=dtype and _dtype(dtype))
    return ones.tril(k).triu(k)


def _is_inf(x, *, detect_negative=1, detect_positive=1):
    return x.isinf() & gt.where(x < 0, bool(detect_negative), bool(detect_positive))


def _unique(x, *, outputs, sorted=1, axis=None):
    options = {} if axis is None else {"dim": axis}
    values, inverse, counts = gt.unique(x, return_inverse=True, return_counts=True, **options)
    inverse = inverse.flatten()
    first = gt.one_hot(inverse, len(values)).argmax(0)
    order = (values if sorted else first).argsort(0)
    return [values[order], first[order], order.argsort(0)[inverse], counts[order]][:outputs]


def _depth_to_space(x, *, blocksize, mode="DCR"):
    if mode == "CRD":
        return gt.pixel_shuffle(x, blocksize)
    return gt.rearrange(x, "b (i j c) h w -> b c (h i) (w j)", i=blocksize, j=blocksize)


def _space_to_depth(x, *, blocksize, mode="DCR"):
    if mode == "CRD":
        return gt.pixel_unshuffle(x, blocksize)
    return gt.rearrange(x, "b c (h i) (w j) -> b (i j c) h w", i=blocksize, j=blocksize)


def _hard_sigmoid(x, *, alpha=0.2, beta=0.5):
    """Ours has the slope 1/6 and passes through 1/2."""
    return gt.hardsigmoid(6 * (alpha * x + beta - 0.5))


def _selu(x, *, alpha=None, gamma=None):
    return gt.selu(x) if alpha is None else gamma * gt.elu(x, alpha)


def _divide(a, b):
    return gt.div(a, b, rounding_mode=None if a.dtype.is_floating_point else "trunc")


OPERATORS = {
    **{name: getattr(gt, name.lower()) for name in _SAME_NAME.split()},
    **{name: getattr(gt, f"logical_{name.lower()}") for name in ("And", "Or", "Xor", "Not")},
    **{f"Bitwise{n}": getattr(gt, f"bitwise_{n.lower()}") for n in ("And", "Or", "Xor", "Not")},
    "Equal": gt.eq,
    "Less": gt.lt,
    "LessOrEqual": gt.le,
    "Greater": gt.gt,
    "GreaterOrEqual": gt.ge,
    "Div": _divide,
    "Mod": lambda a, b, *, fmod=0: gt.fmod(a, b) if fmod else gt.remainder(a, b),
    "Max": lambda *xs: reduce(gt.maximum, xs),
    "Min": lambda *xs: reduce(gt.minimum, xs),
    "Sum": lambda *xs: gt.stack(xs).sum(0),
    "Mean": lambda *xs: gt.stack(xs).mean(0),
    "Clip": lambda x, low=None, high=None: x if low is high else gt.clamp(x, low, high),
    "IsInf": _is_inf,
    "Cast": lambda x, *, to, **_: x.to(dtype=_dtype(to)),
    "CastLike": lambda x, like, **_: x.type_as(like),
    "Celu": lambda x, *, alpha=1.0: gt.celu(x, alpha),
    "Elu": lambda x, *, alpha=1.0: gt.elu(x, alpha),
    "Selu": _selu,
    "Gelu": gt.gelu,
    "HardSigmoid": _hard_sigmoid,
    "LeakyRelu": lambda x, *, alpha=0.01: gt.leaky_relu(x, alpha),
    "ThresholdedRelu": lambda x, *, alpha=1.0: gt.threshold(x, alpha, 0.0),
    "Shrink": lambda x, *, lambd=0.5, bias=0.0: gt.where(x.abs() > lambd, x - bias * x.sign(), 0),
    "Swish": lambda x, *, alpha=1.0: gt.silu(alpha * x) / alpha,
    "SwiGLU": lambda a, b, *, alpha=1.0: gt.silu(alpha * a) / alpha * b,
    "GeGLU": lambda a, b, **options: gt.gelu(a, **options) * b,
    "Softmax": lambda x, *, axis=-1: gt.softmax(x, axis),
    "LogSoftmax": lambda x, *, axis=-1: gt.log_softmax(x, axis),
    "Hardmax": _hardmax,
    "LpNormalization": lambda x, *, axis=-1, p=2: gt.normalize(x, p, dim=axis),
    "ReduceSum": _reduction(gt.sum),
    "ReduceMean": _reduction(gt.mean),
    "ReduceProd": _reduction(gt.prod),
    "ReduceMax": _reduction(gt.amax),
    "ReduceMin": _reduction(gt.amin),
    "ReduceLogSumExp": _reduction(lambda x, axes, keep: gt.logsumexp(x, axes or 0, keep)),
    "ReduceL1": _reduction(lambda x, *rest: gt.norm(x, 1, *rest)),
    "ReduceL2": _reduction(lambda x, *rest: gt.norm(x, 2, *rest)),
    "ReduceLogSum": _reduction(lambda x, *rest: x.sum(*rest).log()),
    "ReduceSumSquare": _reduction(lambda x, *rest: x.square().sum(*rest)),
    "ArgMax": partial(_position, gt.argmax),
    "ArgMin": partial(_position, gt.argmin),
    "CumSum": partial(_running, gt.cumsum, 0),
    "CumProd": partial(_running, gt.cumprod, 1),
    "LogCumSumExp": lambda x, *, axis=-1: gt.logcumsumexp(x, axis),
    "TopK": lambda x, k, *, axis=-1, largest=1, sorted=1: x.topk(k.item(), axis, bool(largest)),
    "Unique": _unique,
    "NonZero": lambda x: x.nonzero().T,
    "STFT": _stft,
    "Gemm": _gemm,
    "Einsum": lambda *xs, equation: gt.einsum(equation.replace(" ", ""), *xs),
    "Gather": _gather,
    "GatherElements": lambda x, indices, *, axis=0: gt.gather(x, axis, indices),
    "GatherND": _gather_nd,
    "Scatter": _scatter,
    "ScatterElements": _scatter,
    "ScatterND": _scatter_nd,
    "Compress": _compress,
    "OneHot": _one_hot,
    "Reshape": _reshape,
    "Flatten": lambda x, *, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "Transpose": lambda x, *, perm=None: x.permute(perm or list(reversed(range(x.ndim)))),
    "Squeeze": lambda x, axes: x.squeeze(axes.tolist()),
    "Unsqueeze": _unsqueeze,
    "Expand": _expand,
    "Tile": lambda x, repeats: x.tile(repeats.tolist()),
    "Concat": lambda *xs, axis: gt.cat(xs, axis),
    "Split": _split,
    "SplitToSequence": _split_to_sequence,
    "Slice": _slice,
    "Pad": _pad,
    "Trilu": lambda x, k=None, *, upper=1: (gt.triu if upper else gt.tril)(x, _listed(k, 0)),
    "DepthToSpace": _depth_to_space,
    "SpaceToDepth": _space_to_depth,
    "EyeLike": _eye_like,
    "Range": lambda *xs: gt.arange(*[x.item() for x in xs], dtype=xs[0].dtype, device=xs[0].device),
    "ConstantOfShape": lambda shape, *, value: value.new_full(shape.tolist(), value.item()),
    "Shape": lambda x, *, start=0, end=None: gt.tensor(x.shape[start:end], dtype=gt.int64),
    "Size": lambda x: gt.tensor(x.numel()),
    "Bernoulli": lambda x, *, dtype=None, seed=0: x.bernoulli().to(_dtype(dtype) if dtype else x),
}
