"""A sparse GCN, a dense GAT, and message passing over a list of edges."""

import gradten as gt
from gradten import Bool, Float, Int64, Size, Sparse, Tensor, Unchecked, nn


def normalised(edges: Int64[Tensor, "2 e"], n: Size) -> Float[Tensor[Unchecked, Sparse], "n n"]:
    loops = gt.arange(n).unsqueeze(0).repeat(2, 1)
    edges = gt.cat([edges, edges.flip(0), loops], dim=1)
    row, col = edges
    degree = gt.zeros(n).scatter_add(0, row, gt.ones(row.size(0)))
    scale = degree.pow(-0.5)
    scale = scale.masked_fill(scale.isinf(), 0)
    return gt.sparse_coo_tensor(edges, scale[row] * scale[col], (n, n))


class GraphConvolution(nn.Module):
    def __init__(self, d_in: Size, d_out: Size) -> None:
        super().__init__()
        self.weight = gt.parameter(gt.empty(d_in, d_out))
        self.bias = gt.parameter(gt.zeros(d_out))
        nn.init.xavier_uniform_(self.weight)

    def forward(self, x: Float[Tensor, "n d_in"], adj: Float[Tensor[Unchecked, Sparse], "n n"]) -> Float[Tensor, "n d_out"]:
        return adj @ gt.mm(x, self.weight) + self.bias


class GraphAttention(nn.Module):
    def __init__(self, d_in: Size, d_out: Size) -> None:
        super().__init__()
        self.d_out = d_out
        self.W = nn.Linear(d_in, d_out, bias=False)
        self.a = gt.parameter(gt.randn(2 * d_out, 1))

    def forward(self, h: Float[Tensor, "nodes d_in"], linked: Bool[Tensor, "nodes nodes"]) -> Float[Tensor, "nodes d_out"]:
        Wh = self.W(h)
        e = gt.leaky_relu(Wh @ self.a[: self.d_out, :] + (Wh @ self.a[self.d_out :, :]).T, 0.2)
        attention = gt.softmax(gt.where(linked, e, -9e15 * gt.ones_like(e)), dim=1)
        return gt.elu(gt.dropout(attention, 0.2, training=self.training) @ Wh)


class EdgeAttention(nn.Module):
    def __init__(self, d: Size, heads: Size) -> None:
        super().__init__()
        self.heads = heads
        self.message = nn.Linear(2 * d + 1, d)
        self.score = gt.parameter(gt.randn(1, heads, d // heads))
        self.update = nn.GRUCell(d, d)

    def forward(self, x: Float[Tensor, "nodes d"], edge_index: Int64[Tensor, "2 edges"], length: Float[Tensor, "edges"]) -> Float[Tensor, "nodes d"]:
        src, dst = edge_index[0], edge_index[1]
        n = x.size(0)
        m = self.message(gt.cat([x[src], x.index_select(0, dst), length[:, None]], -1)).unflatten(-1, (self.heads, -1))
        logit = (m * self.score).sum(-1)
        weight = (logit - logit.amax(0).detach()).exp()
        weight = weight / gt.zeros(n, self.heads).index_add(0, dst, weight)[dst]
        return self.update(gt.zeros_like(x).index_add(0, dst, (m * weight.unsqueeze(-1)).flatten(1)), x)


def mean_pool(x: Float[Tensor, "nodes d"], graph: Int64[Tensor, "nodes"]) -> Float[Tensor, "graphs d"]:
    count = int(graph.max()) + 1
    total = x.new_zeros((count, x.size(1))).index_add(0, graph, x)
    return total / gt.bincount(graph, minlength=count).clamp(min=1).unsqueeze(1)


edges = gt.tensor([[0, 1, 2, 3, 4], [1, 2, 0, 4, 5]])
x, y = gt.randn(6, 5), gt.tensor([0, 0, 0, 1, 1, 1])
train = gt.tensor([True, False, True, True, False, True])
adj = normalised(edges, 6)
layers = nn.ModuleDict({"gcn": GraphConvolution(5, 4), "edge": EdgeAttention(4, 2)})
heads = nn.ModuleList(GraphAttention(4, 1) for _ in range(2))
h = layers["edge"](layers["gcn"](x, adj).relu(), edges, (x[edges[0]] - x[edges[1]]).norm(dim=-1))
out = gt.log_softmax(gt.cat([head(h, adj.to_dense() > 0) for head in heads], dim=1), dim=1)
loss = gt.nll_loss(out[train], y[train], 1) + gt.cross_entropy(mean_pool(out, y), gt.arange(2), 1)
loss.backward()
for p in [*layers.parameters(), *heads.parameters()]:
    p.assign(p - 0.01 * p.grad)
accuracy = (out.max(1)[1] == y)[~train].float().sum() / (~train).sum()
assert 0 <= accuracy <= 1
assert adj.to_dense().nonzero().t().shape == (2, 16)
