"""Tuning a language model on preferences: the direct loss, and clipped policy gradients."""

import copy
from collections import defaultdict
from typing import Optional, TypedDict

import gradten as gt
from gradten import Bool, Float, Int, Size, Tensor, nn


class Policy(nn.Module):
    def __init__(self, vocab: Size, width: Size) -> None:
        super().__init__()
        self.embed = nn.Embedding(vocab, width)
        self.rnn = nn.GRU(width, width, batch_first=True)
        self.lm_head = nn.Linear(width, vocab)
        self.value_head = nn.Linear(width, 1)

    def forward(
        self, ids: Int[Tensor, "batch seq"]
    ) -> tuple[Float[Tensor, "batch seq vocab"], Float[Tensor, "batch seq"]]:
        h = self.rnn(self.embed(ids))[0]
        return self.lm_head(h), self.value_head(h).squeeze(-1)


class Pairs(TypedDict):
    chosen: Int[Tensor, "batch seq"]
    rejected: Int[Tensor, "batch seq"]


def token_logps(model: Policy, ids: Int[Tensor, "batch seq"]) -> Float[Tensor, "batch seq-1"]:
    logits, _ = model(ids)
    logits = logits[:, :-1, :]
    return gt.gather(logits.log_softmax(-1), dim=2, index=ids[:, 1:].unsqueeze(2)).squeeze(2)


def masked_mean(x: Tensor, mask: Tensor, dim: Optional[int] = None) -> Tensor:  # noqa: UP045
    if dim is None:
        return (x * mask).sum() / mask.sum()
    return (x * mask).sum(dim) / mask.sum(dim)


def direct_loss(policy: Policy, reference: Policy, batch: Pairs, beta: float = 0.1) -> Tensor:
    ids = gt.cat((batch["chosen"], batch["rejected"]), dim=0)
    mask = ids[:, 1:] != 0
    with gt.no_grad():
        baseline = (token_logps(reference, ids) * mask).sum(-1)
    ratios = (token_logps(policy, ids) * mask).sum(-1) - baseline
    n = batch["chosen"].shape[0]
    return -gt.logsigmoid(beta * (ratios[:n] - ratios[n:])).mean()


def advantages(
    rewards: Float[Tensor, "batch time"], values: Float[Tensor, "batch time"], lam: float = 0.95
) -> Float[Tensor, "batch time"]:
    last = 0
    backwards = []
    length = rewards.shape[-1]
    for t in reversed(range(length)):
        following = values[:, t + 1] if t < length - 1 else 0.0
        delta = rewards[:, t] + following - values[:, t]
        last = delta + lam * last
        backwards.append(last)
    return gt.stack(backwards[::-1]).transpose(0, 1)


@gt.checked
def clipped_loss(
    new: Float[Tensor, "batch time"],
    old: Float[Tensor, "batch time"],
    advantage: Float[Tensor, "batch time"],
    mask: Bool[Tensor, "batch time"],
    clip: float = 0.2,
) -> tuple[Float[Tensor, ""], dict[str, Float[Tensor, ""]]]:
    advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    ratio = gt.exp(new - old)
    loss = gt.max(-advantage * ratio, -advantage * gt.clamp(ratio, 1.0 - clip, 1.0 + clip))
    stats = {
        "kl": ((ratio - 1) - ratio.log())[mask].mean(),
        "clipped": masked_mean(gt.gt((ratio - 1).abs(), clip).float(), mask),
    }
    return masked_mean(loss, mask, 1).mean(), stats


def descend(model: nn.Module, loss: Tensor) -> None:
    model.zero_grad()
    loss.backward()
    for p in model.parameters():
        if p.grad is not None:
            p.assign(p - 0.05 * p.grad)


policy = Policy(12, 6)
reference = copy.deepcopy(policy).eval().freeze()
pairs: Pairs = {"chosen": gt.randint(1, 12, (3, 5)), "rejected": gt.randint(1, 12, (3, 5))}
descend(policy, direct_loss(policy, reference, pairs))

ids = gt.randint(1, 12, (4, 5))
mask = gt.arange(4) >= gt.tensor([1, 0, 2, 1])[:, None]
with gt.no_grad():
    old, values = token_logps(policy, ids), policy(ids)[1][:, :-1]
    rewards = -0.1 * (old - token_logps(reference, ids))
    rewards = rewards + gt.pad(gt.isin(ids, gt.tensor([3, 4])).float().mean(1, True), (3, 0))
    advantage = advantages(rewards, values)
log = defaultdict(list)
for rows in gt.randperm(4).chunk(2):
    loss, stats = clipped_loss(
        token_logps(policy, ids[rows]), old[rows], advantage[rows], mask[rows]
    )
    logits, predicted = policy(ids[rows])
    entropy = gt.logsumexp(logits, -1) - (logits.softmax(-1) * logits).sum(-1)
    loss += 0.5 * gt.mse_loss(predicted[:, :-1], (advantage + values)[rows])
    descend(policy, loss - 0.01 * entropy.mean())
    for key, value in stats.items():
        log[key].append(value.detach())
means = {key: gt.stack(items).mean().item() for key, items in log.items()}
