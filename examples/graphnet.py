"""Train a graph network on a sparse adjacency, to find each node's community from a few labels."""

from dataclasses import dataclass

from training import Options, train

import gradten as gt
from gradten import Float, Int64, Size, Sparse, Tensor, Unchecked, nn


@dataclass
class Settings(Options):
    steps: int = 200
    rate: float = 0.01
    communities: Size = 5
    members: Size = 1000
    edges: Size = 30_000
    labelled: Size = 200
    features: Size = 16
    hidden: Size = 32


@gt.checked
def draw_edges(communities: Size, members: Size, edges: Size) -> Int64[Tensor, "2 edges"]:
    """Pairs of nodes, most within one community. Node `i` belongs to `i % communities`."""
    source = gt.randint(0, communities * members, edges)
    neighbour = gt.randint(0, members, edges) * communities + source % communities
    stranger = gt.randint(0, communities * members, edges)
    return gt.stack([source, gt.where(gt.rand(edges) < 0.7, neighbour, stranger)])


@gt.checked
def adjacency_of(
    pairs: Int64[Tensor, "2 edges"], nodes: Size
) -> Float[Tensor[Unchecked, Sparse], "nodes nodes"]:
    """Each edge both ways and a loop at each node, divided by the roots of the ends' degrees."""
    loops = gt.arange(nodes).expand(2, nodes)
    ends = gt.cat([pairs, pairs.flip(0), loops], 1)
    degrees = gt.zeros(nodes).index_add(0, ends[0], gt.ones(ends.size(1)))
    return gt.sparse_coo_tensor(ends, degrees[ends].prod(0).rsqrt(), (nodes, nodes))


class GraphNet(nn.Module):
    def __init__(self, features: Size, hidden: Size, communities: Size) -> None:
        super().__init__()
        self.first = nn.Linear(features, hidden)
        self.dropout = nn.Dropout(0.5)
        self.second = nn.Linear(hidden, communities)

    def forward(
        self,
        adjacency: Float[Tensor[Unchecked, Sparse], "nodes nodes"],
        x: Float[Tensor, "nodes features"],
    ) -> Float[Tensor, "nodes community=communities"]:
        x = self.dropout(gt.relu(adjacency @ self.first(x)))
        return adjacency @ self.second(x)


def main(settings: Settings) -> None:
    settings.start()
    communities, labelled, device = settings.communities, settings.labelled, settings.device
    nodes = communities * settings.members
    if labelled >= nodes:
        raise SystemExit(f"--labelled must be less than the {nodes} nodes")

    pairs = draw_edges(communities, settings.members, settings.edges)
    adjacency = adjacency_of(pairs, nodes).to(device)
    labels = gt.arange(nodes, device=device) % communities
    centres = gt.randn(communities, settings.features, device=device)
    x = centres[labels] + 3 * gt.randn(nodes, settings.features, device=device)
    model = GraphNet(settings.features, settings.hidden, communities).to(device)

    def next_loss() -> Float[Tensor, ""]:
        return gt.cross_entropy(model(adjacency, x)[:labelled], labels[:labelled], "community")

    train(model, next_loss, settings)

    with gt.no_grad():
        logits, truth = model(adjacency, x)[labelled:], labels[labelled:]
        loss = gt.cross_entropy(logits, truth, "community")
        accuracy = (logits.argmax("community") == truth).float().mean()
        # The nearest true centre is the best guess that ignores the edges.
        baseline = (gt.cdist(x[labelled:], centres).argmin(1) == truth).float().mean()
    print(f"held-out loss: {loss:.3f}, accuracy: {accuracy:.1%} (without edges: {baseline:.1%})")


if __name__ == "__main__":
    main(Settings.parse(__doc__))
