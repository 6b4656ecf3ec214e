"""A mixture of experts with top-k routing: by gathering tokens, and by dense dispatch."""

import gradten as gt
from gradten import Float, Int, Size, Tensor, nn


class Router(nn.Module):
    def __init__(self, width: Size, experts: Size, k: Size) -> None:
        super().__init__()
        self.experts, self.k = experts, k
        self.gate = nn.Linear(width, experts, bias=False)

    def forward(
        self, x: Float[Tensor, "tokens width"]
    ) -> tuple[Float[Tensor, "tokens k"], Int[Tensor, "tokens k"], Float[Tensor, ""]]:
        logits = self.gate(x)
        if self.training:
            logits = logits + gt.randn_like(logits) / self.experts
        probs = logits.softmax(dim=-1)
        weights, chosen = gt.topk(probs, self.k, dim=-1)
        weights /= weights.sum(dim=-1, keepdim=True)
        load = gt.one_hot(chosen, num_classes=self.experts).float().mean(dim=(0, 1))
        return weights, chosen, self.experts * gt.sum(load * probs.mean("tokens"))


class Gathered(nn.Module):
    def __init__(self, width: Size, hidden: Size, experts: Size, k: Size = 2) -> None:
        super().__init__()
        self.router = Router(width, experts, k)
        self.experts = nn.ModuleList(
            [
                nn.Sequential(nn.Linear(width, hidden), nn.SiLU(), nn.Linear(hidden, width))
                for _ in range(experts)
            ]
        )
        self.aux: Tensor | None = None

    def forward(self, x: Float[Tensor, "batch seq width"]) -> Float[Tensor, "batch seq width"]:
        shape = x.shape
        x = x.view(-1, x.shape[-1])
        weights, chosen, self.aux = self.router(x)
        out = gt.zeros_like(x)
        for i, expert in enumerate(self.experts):
            rows, slots = (chosen == i).nonzero(as_tuple=True)
            if rows.numel() == 0:
                continue
            out = out.index_add(0, rows, expert(x[rows]) * weights[rows, slots, None])
        return out.view(*shape)


class Dispatched(nn.Module):
    def __init__(self, width: Size, hidden: Size, experts: Size, capacity: Size) -> None:
        super().__init__()
        self.n, self.capacity = experts, capacity
        self.router = Router(width, experts, 1)
        self.w_in = gt.parameter(gt.randn(experts, width, hidden) / width**0.5)
        self.w_out = gt.parameter(gt.randn(experts, hidden, width) / hidden**0.5)
        self.usage = gt.buffer(gt.zeros(experts))

    def forward(self, x: Float[Tensor, "batch seq width"]) -> Float[Tensor, "batch seq width"]:
        tokens = x.flatten(0, 1)
        weights, chosen, _ = self.router(tokens)
        chosen = chosen.squeeze(-1)
        self.usage = 0.9 * self.usage + 0.1 * gt.bincount(chosen, minlength=self.n).float()
        assigned = gt.one_hot(chosen, self.n)
        place = (assigned.cumsum(0) - 1) * assigned
        assigned = assigned * (place < self.capacity)
        slot = gt.one_hot(place.sum(-1).clamp(max=self.capacity - 1), self.capacity)
        dispatch = (assigned[:, :, None] * slot[:, None, :]).to(x.dtype)
        inputs = gt.einsum("nec,nd->ecd", dispatch, tokens)
        outputs = gt.bmm(gt.relu(gt.bmm(inputs, self.w_in)), self.w_out)
        combined = gt.einsum("nec,ecd->nd", dispatch * weights.unsqueeze(-1), outputs)
        return combined.reshape_as(x)


def dense_gates(logits: Float[Tensor, "n e"], k: int) -> Float[Tensor, "n e"]:
    top = logits.topk(k, -1)
    return gt.full_like(logits, float("-inf")).scatter(-1, top.indices, top.values).softmax(-1)


first, second = Gathered(6, 10, experts=4), Dispatched(6, 10, experts=3, capacity=5)
model = nn.Sequential(first, nn.LayerNorm(6), second)
x = gt.randn(batch=2, seq=7, width=6)
loss = gt.mse_loss(model(x), x.roll(1, "seq"))
loss += 0.01 * sum(m.aux for m in model.modules() if isinstance(m, Gathered) and m.aux is not None)
loss.backward()
for p in filter(lambda p: p.grad is not None, model.parameters()):
    p.assign(p - 0.1 * p.grad)
assert (dense_gates(gt.randn(5, 4), 2) > 0).sum() == 10
