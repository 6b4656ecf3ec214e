"""Episodic few-shot classification with prototypical, matching and relation heads."""
from __future__ import annotations

import statistics
from dataclasses import dataclass

import gradten as gt
from gradten import Float, Int, Size, Tensor, nn

N_WAY = 4
K_SHOT = 2
N_QUERY = 3
IMAGE = 12
FEATURES = 20


@dataclass
class Episode:
    support: Tensor
    support_labels: Tensor
    query: Tensor
    query_labels: Tensor


class GlyphTasks:
    """Each class is a random binary template; examples are noisy copies of it."""

    def __init__(self, n_classes: int, noise: float = 0.4) -> None:
        self.templates = (gt.rand(n_classes, IMAGE, IMAGE) > 0.6).float()
        self.noise = noise

    def sample(self, way: int, shot: int, query: int) -> Episode:
        classes = gt.randperm(len(self.templates))[:way]
        images = self.templates[classes][:, None] + self.noise * gt.randn(way, shot + query, IMAGE, IMAGE)
        support, queries = images.split([shot, query], dim=1)
        return Episode(
            support=support.reshape(way * shot, 1, IMAGE, IMAGE),
            support_labels=gt.arange(way).repeat_interleave(shot),
            query=queries.reshape(way * query, 1, IMAGE, IMAGE),
            query_labels=gt.arange(way).repeat_interleave(query),  # bug: query_labels=gt.arange(way).repeat_interleave(shot),
        )


def conv_block(c_in: int, c_out: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(c_in, c_out, 3, padding=1), nn.BatchNorm2d(c_out), nn.ReLU(), nn.MaxPool2d(2))


class Backbone(nn.Module):
    def __init__(self, hidden: Size, features: Size) -> None:
        super().__init__()
        self.convs = nn.Sequential(conv_block(1, hidden), conv_block(hidden, hidden))
        self.fc = nn.Linear(hidden * (IMAGE // 4) ** 2, features)  # bug: self.fc = nn.Linear(hidden * (IMAGE // 2) ** 2, features)

    def forward(self, images: Float[Tensor, "n 1 12 12"]) -> Float[Tensor, "n features"]:
        return self.fc(self.convs(images).flatten(1))


def class_means(z: Float[Tensor, "s d"], labels: Int[Tensor, "s"], way: int) -> Float[Tensor, "way d"]:
    onehot = gt.one_hot(labels, way).float()
    return onehot.T @ z / onehot.sum(0)[:, None]  # bug: return onehot.T @ z / onehot.sum(0)


def squared_distances(a: Float[Tensor, "q d"], b: Float[Tensor, "c d"]) -> Float[Tensor, "q c"]:
    return (a[:, None, :] - b[None, :, :]).pow(2).sum(-1)


class ProtoHead(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.log_scale = gt.parameter(gt.zeros(()))

    def forward(self, zs: Float[Tensor, "s d"], ys: Int[Tensor, "s"], zq: Float[Tensor, "q d"], way: int) -> Float[Tensor, "q _"]:
        return -squared_distances(zq, class_means(zs, ys, way)) * self.log_scale.exp()


class MatchingHead(nn.Module):
    def forward(self, zs: Float[Tensor, "s d"], ys: Int[Tensor, "s"], zq: Float[Tensor, "q d"], way: int) -> Float[Tensor, "q _"]:
        similarity = gt.normalize(zq, dim=-1) @ gt.normalize(zs, dim=-1).T
        attention = gt.softmax(10.0 * similarity, dim=-1)
        return gt.log(attention @ gt.one_hot(ys, way).float() + 1e-8)


class RelationHead(nn.Module):
    def __init__(self, features: Size, hidden: Size) -> None:
        super().__init__()
        self.score = nn.Sequential(nn.Linear(2 * features, hidden), nn.ReLU(), nn.Linear(hidden, 1))

    def forward(self, zs: Float[Tensor, "s features"], ys: Int[Tensor, "s"], zq: Float[Tensor, "q features"], way: int) -> Float[Tensor, "q _"]:
        prototypes = class_means(zs, ys, way)
        left = zq.unsqueeze(1).expand(-1, way, -1)
        right = prototypes.unsqueeze(0).expand(zq.size(0), -1, -1)
        pairs = gt.cat([left, right], dim=2)  # bug: pairs = gt.cat([left, right], dim=1)
        return self.score(pairs).squeeze(-1)


def make_head(kind: str) -> nn.Module:
    if kind == "proto":
        return ProtoHead()
    if kind == "matching":
        return MatchingHead()
    if kind == "relation":
        return RelationHead(FEATURES, 10)
    raise ValueError(f"unknown head {kind!r}")


class Learner(nn.Module):
    def __init__(self, kind: str) -> None:
        super().__init__()
        self.backbone = Backbone(6, FEATURES)
        self.head = make_head(kind)

    def forward(self, episode: Episode, way: int) -> Tensor:
        zs, zq = self.backbone(episode.support), self.backbone(episode.query)
        return self.head(zs, episode.support_labels, zq, way)  # bug: return self.head(zq, episode.support_labels, zs, way)


def accuracy(logits: Float[Tensor, "q c"], labels: Int[Tensor, "q"]) -> float:
    return float((logits.argmax(-1) == labels).float().mean())


def meta_train(learner: Learner, tasks: GlyphTasks, episodes: int) -> None:
    optimizer = gt.optim.Adam(learner.parameters(), lr=3e-3)
    scheduler = gt.optim.lr_scheduler.StepLR(optimizer, step_size=2, gamma=0.5)
    learner.train()
    for _ in range(episodes):
        episode = tasks.sample(N_WAY, K_SHOT, N_QUERY)
        loss = gt.cross_entropy(learner(episode, N_WAY), episode.query_labels, -1)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()


def meta_test(learner: Learner, tasks: GlyphTasks, episodes: int, way: int) -> tuple[float, float]:
    learner.eval()
    scores = []
    with gt.no_grad():
        for _ in range(episodes):
            episode = tasks.sample(way, 1, N_QUERY)
            scores.append(accuracy(learner(episode, way), episode.query_labels))
    return statistics.mean(scores), 1.96 * statistics.stdev(scores) / episodes**0.5


def main() -> None:
    gt.manual_seed(7)
    base, novel = GlyphTasks(16), GlyphTasks(9)
    for kind in ["proto", "matching", "relation"]:
        learner = Learner(kind)
        meta_train(learner, base, episodes=3)
        mean, interval = meta_test(learner, novel, episodes=2, way=5)
        print(f"{kind:>9}: 5-way 1-shot {mean:.1%} +- {interval:.1%}")


if __name__ == "__main__":
    main()
