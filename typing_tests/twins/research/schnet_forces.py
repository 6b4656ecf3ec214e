"""A continuous-filter network, fitted to energies and forces of Morse clusters."""
from __future__ import annotations

import math
from dataclasses import dataclass

import gradten as gt
from gradten import Float, Int, Size, Tensor, nn


@dataclass
class Molecules:
    z: Tensor
    pos: Tensor
    edge_index: Tensor
    batch: Tensor
    energy: Tensor
    forces: Tensor
    num_graphs: int


def scatter_sum(src: Tensor, index: Tensor, dim_size: int) -> Tensor:
    out = src.new_zeros((dim_size, src.size(1)))
    return out.index_add(0, index, src)  # bug: return out.index_add(0, src, index)


def pair_distances(pos: Float[Tensor, "atoms 3"], edge_index: Int[Tensor, "2 edges"]) -> Float[Tensor, "edges"]:
    row, col = edge_index[0], edge_index[1]
    return (pos[row] - pos[col]).pow(2).sum(-1).sqrt()


def make_molecules(sizes: list[int], n_species: int) -> Molecules:
    edges, owner, offset = [], [], 0
    for g, n in enumerate(sizes):
        edges += [(offset + i, offset + j) for i in range(n) for j in range(n) if i != j]
        owner += [g] * n
        offset += n
    edge_index = gt.tensor(edges).t().contiguous()  # bug: edge_index = gt.tensor(edges)
    batch = gt.tensor(owner)
    z = gt.randint(0, n_species, (offset,))
    pos = (1.5 * gt.randn(offset, 3)).requires_grad_()

    depth = 0.1 + 0.05 * (z[edge_index[0]] + z[edge_index[1]]).float()
    pair = depth * ((1 - gt.exp(1.2 - pair_distances(pos, edge_index))) ** 2 - 1)
    energy = 0.5 * scatter_sum(pair[:, None], batch[edge_index[0]], len(sizes)).squeeze(1)
    forces = -gt.grad(energy.sum(), pos)
    return Molecules(z, pos.detach(), edge_index, batch, energy.detach(), forces, len(sizes))


class GaussianSmearing(nn.Module):
    def __init__(self, stop: float, n_rbf: Size) -> None:
        super().__init__()
        self.offset = gt.buffer(gt.linspace(0.0, stop, n_rbf))
        self.coeff = -0.5 / (stop / (n_rbf - 1)) ** 2

    def forward(self, dist: Float[Tensor, "edges"]) -> Float[Tensor, "edges n_rbf"]:
        return gt.exp(self.coeff * (dist[:, None] - self.offset[None, :]) ** 2)


class ShiftedSoftplus(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return gt.softplus(x) - math.log(2.0)


class Interaction(nn.Module):
    def __init__(self, hidden: Size, n_rbf: Size, filters: Size, cutoff: float) -> None:
        super().__init__()
        self.cutoff = cutoff
        self.filter_net = nn.Sequential(nn.Linear(n_rbf, filters), ShiftedSoftplus(), nn.Linear(filters, filters))
        self.lin1 = nn.Linear(hidden, filters, bias=False)
        self.lin2 = nn.Sequential(nn.Linear(filters, hidden), ShiftedSoftplus(), nn.Linear(hidden, hidden))

    def forward(
        self,
        h: Float[Tensor, "atoms hidden"],
        edge_index: Int[Tensor, "2 edges"],
        dist: Float[Tensor, "edges"],
        rbf: Float[Tensor, "edges n_rbf"],
    ) -> Float[Tensor, "atoms hidden"]:
        envelope = 0.5 * (gt.cos(dist * math.pi / self.cutoff) + 1.0) * (dist < self.cutoff)
        weight = self.filter_net(rbf) * envelope.unsqueeze(-1)  # bug: weight = self.filter_net(rbf) * envelope
        messages = self.lin1(h)[edge_index[1]] * weight
        return self.lin2(scatter_sum(messages, edge_index[0], h.size(0)))


class SchNet(nn.Module):
    def __init__(self, n_species: int, hidden: int = 16, filters: int = 12, n_rbf: int = 8, layers: int = 2, cutoff: float = 5.0):
        super().__init__()
        self.embedding = nn.Embedding(n_species, hidden)
        self.expansion = GaussianSmearing(cutoff, n_rbf)
        self.interactions = [Interaction(hidden, n_rbf, filters, cutoff) for _ in range(layers)]  # bug: self.interactions = [Interaction(hidden, filters, n_rbf, cutoff) for _ in range(layers)]
        self.readout = nn.Sequential(nn.Linear(hidden, hidden // 2), ShiftedSoftplus(), nn.Linear(hidden // 2, 1))

    def forward(self, data: Molecules) -> tuple[Tensor, Tensor]:
        pos = data.pos.clone().requires_grad_(True)
        dist = pair_distances(pos, data.edge_index)
        rbf = self.expansion(dist)
        h = self.embedding(data.z)
        for block in self.interactions:
            h = h + block(h, data.edge_index, dist, rbf)
        energy = scatter_sum(self.readout(h), data.batch, data.num_graphs).view(-1)
        forces = -gt.grad(energy.sum(), pos, create_graph=self.training)
        return energy, forces


class Trainer:
    def __init__(self, model: SchNet, lr: float = 5e-3, rho: float = 0.1) -> None:
        self.model, self.rho = model, rho
        self.optimizer = gt.optim.AdamW(model.parameters(), lr=lr)
        self.scheduler = gt.optim.lr_scheduler.ReduceLROnPlateau(self.optimizer, factor=0.5, patience=1)

    def fit(self, train: list[Molecules], valid: Molecules, epochs: int) -> None:
        for epoch in range(epochs):
            self.model.train()
            for data in train:
                energy, forces = self.model(data)
                loss = self.rho * gt.mse_loss(energy, data.energy) + gt.mse_loss(forces, data.forces)
                self.optimizer.zero_grad()
                loss.backward()
                self.optimizer.step()
            metrics = self.evaluate(valid)
            self.scheduler.step(metrics["force_mae"])
            print(epoch, metrics)

    def evaluate(self, data: Molecules) -> dict[str, float]:
        self.model.eval()
        with gt.enable_grad():  # bug: with gt.no_grad():
            energy, forces = self.model(data)
        return {
            "energy_mae": (energy - data.energy).abs().mean().item(),
            "force_mae": (forces - data.forces).abs().mean().item(),
            "force_cos": gt.cosine_similarity(forces, data.forces, dim=-1).mean().item(),
        }


if __name__ == "__main__":
    gt.manual_seed(3)
    species = 4
    train_batches = [make_molecules(sizes, species) for sizes in ([3, 5, 4], [6, 4, 4, 3])]
    Trainer(SchNet(species)).fit(train_batches, make_molecules([5, 6], species), epochs=3)
