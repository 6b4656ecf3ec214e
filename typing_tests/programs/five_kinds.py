"""Each kind is inferred, refused, forgotten and regained."""

from typing import Any, Literal, TypeVar, TypeVarTuple, assert_type

import numpy as np

import gradten as gt
from gradten import (
    CPU,
    CUDA,
    Dense,
    Dim,
    Float,
    Shape,
    Sparse,
    Tensor,
    Unchecked,
    WithGradient,
    WithoutGradient,
)

x = gt.randn(batch=32, feature=8)
w = gt.randn(feature=8, out=4, requires_grad=True)

# Gradient
reveal_type(x @ w)  # is: float32[batch=32, out=4] with gradient
assert_type((x @ w).sum().detach(), Tensor[WithoutGradient, Dense, CPU, gt.float32, Shape[()]])
assert_type(x, Tensor[WithGradient])  # static tensor-gradient: assert_type: the value does not fit: ...
assert_type(x, Float[Tensor, "32 9"])  # static tensor-shape: assert_type: the value does not fit: ...
x.sum().backward()  # tensor-gradient: backward: the tensor has no gradient
(x @ w).backward()  # tensor-shape: backward: expected a scalar, got [batch=32, out=4]
gt.grad((x @ w).sum(), [w, x])  # tensor-gradient: grad: inputs[1] has no gradient
reveal_type(gt.grad((x @ w).sum(), w))  # is: float32[feature=8, out=4]
slope = gt.grad((x @ w).square().sum(), w, create_graph=True)
reveal_type(slope)  # is: float32[feature=8, out=4] with gradient
slope.sum().backward()
gt.grad((x @ w).sum(), w).sum().backward()  # tensor-gradient: backward: the tensor has no gradient
with gt.no_grad():
    reveal_type(w * 2)  # is: float32[feature=8, out=4] with gradient
reveal_type(gt.relu(w, out=gt.zeros(8, 4)))  # is: float32[8, 4] with gradient

# Layout
sparse = gt.eye(32).to_sparse()
reveal_type(sparse)  # is: float32[32, 32] sparse
reveal_type(sparse @ x)  # is: float32[32, feature=8]
gt.relu(sparse)  # tensor-layout: relu: expected a dense tensor, got a sparse one


# Device
def devices(first: Tensor[Any, Any, CUDA[Literal[0]]], some: Tensor[Any, Any, CUDA]) -> None:
    reveal_type(x.to("cuda:1"))  # is: float32[batch=32, feature=8] on cuda:1
    reveal_type(gt.zeros(2, device=first.device))  # is: float32[2] on cuda:0
    first + some
    first + x  # static tensor-device: add: devices differ: cuda:0 and cpu
    first * x.to("cuda:1")  # static tensor-device: mul: devices differ: cuda:0 and cuda:1


gt.zeros(2, device="gpu")  # tensor-device: zeros: 'gpu' is no device

# DType
x + x.to(gt.float64)  # tensor-dtype: add: dtypes differ: float32 and float64
gt.arange(3) * 0.5  # tensor-dtype: mul: a float scalar needs a float tensor, got int64
reveal_type((x > 0).sum())  # is: int64[]
reveal_type(gt.from_numpy(np.ones((3, 4))))  # is: float64[3, 4]
reveal_type(gt.tensor([[1, 2, 3]], names=("row", None)))  # is: int64[row=1, 3]

# Shape
x @ gt.randn(hidden=16, out=4)  # tensor-shape: matmul: inner dims differ: feature=8 and hidden=16
x + x.named("batch", "time")  # tensor-shape: add: names differ: feature=8 and time=8
x.reshape(5, -1)  # tensor-shape: reshape: 256 elements cannot be divided by 5
gt.hardtanh(x, 1.0, -1.0)  # tensor-argument: hardtanh: min_val is greater than max_val: 1.0 > -1.0
gt.relu(x, out=gt.zeros(32, 9))  # tensor-shape: relu: out does not match the result: shapes differ: [32, 9] and [batch=32, feature=8]
reveal_type(1 - 2.0 / x.mT)  # is: float32[feature=8, batch=32]

# One mistake causes no others.
gt.softmax((x @ x).mT + 1, "anything").sum().backward()  # tensor-shape: matmul: inner dims differ: feature=8 and batch=32

# The escape hatch, and the way back
assert_type(x.unchecked(), Tensor)
assert_type(x.unchecked("shape", "dtype"), Tensor[WithoutGradient, Dense, CPU, Unchecked, Unchecked])
x.unchecked() @ x  # raises: matmul: inner dims differ: feature=8 and batch=32
reveal_type(x.unchecked().checked("batch=32 8", dtype=gt.float32))  # is: float32[batch=32, 8]
reveal_type(w.unchecked().checked(layout=Dense, requires_grad=True))  # is: Tensor[...] with gradient
x.unchecked().checked("32 9")  # raises: checked: the tensor does not fit: expected size 9, got feature=8
x.checked(dtype=gt.int64)  # tensor-dtype: checked: the tensor does not fit: expected int64, got float32

# Both spellings in signatures
Size = TypeVar("Size", bound=int)
Gradient = TypeVar("Gradient")
Same = TypeVar("Same", bound=Tensor)


@gt.checked
def square(m: Tensor[Gradient, Dense, Any, Any, Shape[Dim[Any, Size], Dim[Any, Size]]]) -> Tensor[Gradient, Dense, Any, Any, Shape[Dim[None, Size]]]:
    return m.sum(0).unnamed()


def twice(t: Same) -> Same:
    return gt.relu(gt.tanh(t))


@gt.checked
def spread(m: Float[Tensor[Unchecked, Sparse], "n n"], v: Float[Tensor[WithGradient], "n d"]) -> Float[Tensor[WithGradient], "n d"]:
    return m @ v


reveal_type(square(gt.ones(3, 3, requires_grad=True)))  # is: float32[3] with gradient
reveal_type(twice(x))  # is: float32[batch=32, feature=8]
square(x)  # tensor-shape: square: m does not fit: Size is 32, got feature=8
spread(gt.eye(8), w)  # tensor-layout: spread: m does not fit: expected a sparse tensor, got a dense one
spread(sparse, x)  # tensor-gradient: spread: v does not fit: expected a tensor with a gradient, got one without

# An alias with type variables takes arguments.
Rest = TypeVarTuple("Rest")
Rows = Tensor[Gradient, Dense, Any, Any, Shape[*Rest, Dim[Any, Size]]]


def last_of_three(t: Rows[WithoutGradient, Dim[Any, Any], Literal[3]]) -> None: ...


last_of_three(gt.ones(2, 3))
last_of_three(gt.ones(2, 4))  # static tensor-shape: last_of_three: t does not fit: expected size 3, got 4
last_of_three(gt.ones(3))  # static tensor-shape: last_of_three: t does not fit: expected 2 dims, got 1

# Bad annotations
a: Float[Tensor, "batch, d"]  # tensor-shape: Float: malformed shape string 'batch, d': dims are separated by spaces, not commas
b: Float[Tensor, "__import__('os')"]  # tensor-shape: Float: malformed shape string ...
c: Tensor[gt.float32]  # tensor-argument: Tensor: float32 is no gradient: the parameters are [Gradient, Layout, Device, DType, Shape]
d: Tensor[Any, Any, Any, Any, Shape[Literal[3]]]  # tensor-shape: Tensor: a Shape holds only Dims
