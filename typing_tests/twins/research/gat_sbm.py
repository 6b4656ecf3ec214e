"""Semi-supervised node classification on a stochastic block model: GCN against GAT."""
from typing import NamedTuple

import numpy as np

import gradten as gt
from gradten import nn

NUM_NODES = 45
NUM_FEATURES = 14
NUM_CLASSES = 3
HIDDEN = 8
HEADS = 4
EPOCHS = 6


class Graph(NamedTuple):
    x: gt.Tensor
    edge_index: gt.Tensor
    y: gt.Tensor
    train_mask: gt.Tensor
    test_mask: gt.Tensor


def load_sbm(p_in=0.3, p_out=0.03, seed=42):
    rs = np.random.RandomState(seed)
    y = rs.randint(NUM_CLASSES, size=NUM_NODES)
    prob = np.where(y[:, None] == y[None, :], p_in, p_out)
    adj = np.triu(rs.rand(NUM_NODES, NUM_NODES) < prob, 1)
    src, dst = np.nonzero(adj | adj.T)
    centers = rs.randn(NUM_CLASSES, NUM_FEATURES)
    feats = centers[y] + rs.randn(NUM_NODES, NUM_FEATURES)
    train = rs.rand(NUM_NODES) < 0.5
    return Graph(
        x=gt.tensor(feats, dtype=gt.float32),
        edge_index=gt.tensor(np.stack([src, dst]), dtype=gt.int64),  # bug: edge_index=gt.tensor(np.stack([src, dst]), dtype=gt.float32),
        y=gt.tensor(y, dtype=gt.int64),
        train_mask=gt.tensor(train),
        test_mask=gt.tensor(~train),
    )


def add_self_loops(edge_index, num_nodes):
    loops = gt.arange(num_nodes).unsqueeze(0).repeat(2, 1)
    return gt.cat([edge_index, loops], dim=1)  # bug: return gt.cat([edge_index, loops], dim=0)


def scatter_sum(src, index, dim_size):
    out = gt.zeros(dim_size, *src.shape[1:])
    return out.index_add(0, index, src)


def edge_softmax(scores, index, num_nodes):
    scores = (scores - scores.max().detach()).exp()
    return scores / (scatter_sum(scores, index, num_nodes)[index] + 1e-16)


class GCNConv(nn.Module):
    def __init__(self, in_channels, out_channels):
        super().__init__()
        self.weight = gt.parameter(gt.empty(in_channels, out_channels))
        self.bias = gt.parameter(gt.zeros(out_channels))
        nn.init.xavier_uniform_(self.weight)

    def forward(self, x, edge_index):
        n = x.size(0)
        row, col = edge_index[0], edge_index[1]
        deg = scatter_sum(gt.ones(col.size(0)), col, n)
        norm = deg[row].rsqrt() * deg[col].rsqrt()
        x = x @ self.weight
        messages = norm.view(-1, 1) * x[row]  # bug: messages = norm * x[row]
        return scatter_sum(messages, col, n) + self.bias


class GATConv(nn.Module):
    def __init__(self, in_channels, out_channels, heads=1, concat=True, dropout=0.2):
        super().__init__()
        self.heads, self.out_channels, self.concat = heads, out_channels, concat
        self.lin = nn.Linear(in_channels, heads * out_channels, bias=False)
        self.att_src = gt.parameter(0.1 * gt.randn(1, heads, out_channels))
        self.att_dst = gt.parameter(0.1 * gt.randn(1, heads, out_channels))
        self.drop = nn.Dropout(dropout)

    def forward(self, x, edge_index):
        n = x.size(0)
        src, dst = edge_index
        h = self.lin(x).view(-1, self.heads, self.out_channels)
        alpha_src = (h * self.att_src).sum(dim=-1)
        alpha_dst = (h * self.att_dst).sum(dim=-1)
        alpha = gt.leaky_relu(alpha_src[src] + alpha_dst[dst], 0.2)
        alpha = self.drop(edge_softmax(alpha, dst, n))
        out = scatter_sum(h[src] * alpha.unsqueeze(-1), dst, n)
        if self.concat:
            return out.view(-1, self.heads * self.out_channels)
        return out.mean(dim=1)


class GCN(nn.Module):
    def __init__(self, nfeat, nhid, nclass):
        super().__init__()
        self.gc1 = GCNConv(nfeat, nhid)
        self.gc2 = GCNConv(nhid, nclass)

    def forward(self, x, edge_index):
        x = gt.relu(self.gc1(x, edge_index))
        x = gt.dropout(x, 0.3, training=self.training)
        return gt.log_softmax(self.gc2(x, edge_index), dim=1)


class GAT(nn.Module):
    def __init__(self, nfeat, nhid, nclass, heads=HEADS):
        super().__init__()
        self.conv1 = GATConv(nfeat, nhid, heads)
        self.conv2 = GATConv(nhid * heads, nclass, heads=2, concat=False)  # bug: self.conv2 = GATConv(nhid, nclass, heads=2, concat=False)

    def forward(self, x, edge_index):
        x = gt.elu(self.conv1(x, edge_index))
        return gt.log_softmax(self.conv2(x, edge_index), dim=1)


def train(model, data, optimizer):
    model.train()
    optimizer.zero_grad()
    out = model(data.x, data.edge_index)
    loss = gt.nll_loss(out[data.train_mask], data.y[data.train_mask], 1)  # bug: loss = gt.nll_loss(out[data.train_mask], data.y, 1)
    loss.backward()
    optimizer.step()
    return float(loss.item())


@gt.no_grad()
def test(model, data):
    model.eval()
    pred = model(data.x, data.edge_index).argmax(dim=-1)
    accs = []
    for mask in (data.train_mask, data.test_mask):
        accs.append(int((pred[mask] == data.y[mask]).sum()) / int(mask.sum()))
    return accs


gt.manual_seed(42)
data = load_sbm()
data = data._replace(edge_index=add_self_loops(data.edge_index, NUM_NODES))
for name, cls in {"gcn": GCN, "gat": GAT}.items():
    model = cls(NUM_FEATURES, HIDDEN, NUM_CLASSES)
    optimizer = gt.optim.Adam(model.parameters(), lr=0.02, weight_decay=5e-4)
    for epoch in range(1, EPOCHS + 1):
        loss = train(model, data, optimizer)
    train_acc, test_acc = test(model, data)
    print(f"{name}: loss {loss:.4f}, train {train_acc:.3f}, test {test_acc:.3f}")
