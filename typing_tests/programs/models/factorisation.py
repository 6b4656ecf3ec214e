"""Matrix factorisation in the five-parameter spelling, by gradients and by least squares."""

from typing import Literal, TypeAlias

import numpy as np

import gradten as gt
from gradten import CPU, Dense, Dim, Shape, Tensor, Unchecked, WithGradient, WithoutGradient, nn

User: TypeAlias = Dim[Literal["user"], Literal[6]]
Item: TypeAlias = Dim[Literal["item"], Literal[5]]
Rank: TypeAlias = Dim[Literal["rank"], Literal[2]]
Ratings: TypeAlias = Tensor[WithoutGradient, Dense, CPU, gt.float32, Shape[User, Item]]
Seen: TypeAlias = Tensor[WithoutGradient, Dense, CPU, gt.bool, Shape[User, Item]]
Users: TypeAlias = Tensor[WithGradient, Dense, CPU, gt.float32, Shape[User, Rank]]
Items: TypeAlias = Tensor[WithGradient, Dense, CPU, gt.float32, Shape[Item, Rank]]
Ids: TypeAlias = Tensor[Unchecked, Dense, Unchecked, gt.int64, Shape[Dim[Literal["batch"], Unchecked]]]
Loss: TypeAlias = Tensor[WithGradient, Dense, Unchecked, gt.float32, Shape[()]]


def predict(u: Users, v: Items) -> Tensor[WithGradient, Dense, CPU, gt.float32, Shape[User, Item]]:
    return gt.einsum("user rank, item rank -> user item", u, v)


def objective(u: Users, v: Items, ratings: Ratings, seen: Seen) -> Loss:
    error = (predict(u, v) - ratings) * seen
    return error.square().sum() / seen.sum() + 0.01 * (u.norm() ** 2 + v.norm() ** 2)


def least_squares(v: Items, ratings: Ratings) -> Tensor[WithoutGradient, Dense, CPU, gt.float32, Shape[User, Rank]]:
    fixed = v.detach()
    gram = fixed.T @ fixed + 0.1 * gt.eye(2)
    return gt.from_numpy(np.linalg.solve(gram.numpy(), (fixed.T @ ratings.T).numpy()), names=("rank", "user")).T


class Ranker(nn.Module):
    def __init__(self, users: int, items: int, rank: int) -> None:
        super().__init__()
        self.user, self.item = nn.Embedding(users, rank), nn.Embedding(items, rank)
        self.bias = nn.Embedding(items, 1)

    def score(self, user: Ids, item: Ids) -> Tensor:
        return (self.user(user) * self.item(item)).sum(-1) + self.bias(item).squeeze(-1)

    def forward(self, user: Ids, liked: Ids, other: Ids) -> Loss:
        return -gt.logsigmoid(self.score(user, liked) - self.score(user, other)).mean()


ratings = gt.randint(1, 6, user=6, item=5).float()
seen = gt.rand(user=6, item=5) < 0.7
ratings = ratings - ratings.mean("item").align_as(ratings)
u, v = gt.randn(user=6, rank=2, requires_grad=True), gt.randn(item=5, rank=2, requires_grad=True)
for _ in range(2):
    objective(u, v, ratings, seen).backward()
    for factor in (u, v):
        factor.assign(factor - 0.05 * factor.grad)
        factor.grad = None
u.assign(least_squares(v, ratings))
best = predict(u, v).masked_fill(seen, float("-inf")).topk(2, "item").indices
gains = ratings.gather("item", best) / gt.log2(gt.arange(2.0, 4.0))
assert gains.shape == (6, 2)

ranker = Ranker(6, 5, 2)
user, liked = (ids.named("batch") for ids in seen.nonzero(as_tuple=True))
ranker(user, liked, gt.randint_like(liked, 0, 5)).backward()
