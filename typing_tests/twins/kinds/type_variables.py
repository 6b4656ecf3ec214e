"""A function that is generic in a kind is proved for each value of that kind."""

from typing import Any, TypeVar, TypeVarTuple

import gradten as gt
from gradten import Shape, Tensor

G, L, D, T = TypeVar("G"), TypeVar("L"), TypeVar("D"), TypeVar("T")
Dims = TypeVarTuple("Dims")


def shifted(x: Tensor[G, gt.Dense, D, gt.float32, Shape[*Dims]]) -> Tensor[G, gt.Dense, D, gt.float32, Shape[*Dims]]:
    return x + gt.ones((), device=x.device)  # silent bug: return x + gt.ones(())


def doubled(x: Tensor[G, gt.Dense, D, T, Shape[*Dims]]) -> Tensor[G, gt.Dense, D, T, Shape[*Dims]]:
    return x + x  # silent bug: return (x + x).float()


def kept(x: Tensor[G, gt.Dense, D, gt.float32, Shape[*Dims]]) -> Tensor[G, gt.Dense, D, gt.float32, Shape[*Dims]]:
    return x.clone()  # silent bug: return x.detach()


def same(x: Tensor[G, gt.Dense, D, T, Shape[*Dims]]) -> Tensor[G, gt.Dense, D, T, Shape[*Dims]]:
    return x.clone()  # silent bug: return x[None]


def activated(x: Tensor[Any, L, Any, gt.float32]) -> Tensor:
    return x.to_dense().exp()  # silent bug: return x.exp()
