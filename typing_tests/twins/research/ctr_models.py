"""Click-through-rate baselines: DeepFM and DCN, behind one registry."""
import logging

import numpy as np

import gradten as gt
from gradten import nn

logging.basicConfig(level=logging.INFO, format="%(message)s")
log = logging.getLogger("ctr")

FIELD_DIMS = [20, 15, 7, 4, 9]
NUM_DENSE = 3
MODELS = {}

EXPERIMENTS = [
    dict(type="deepfm", embed_dim=6, mlp_dims=(16, 8), dropout=0.1),
    dict(type="dcn", embed_dim=4, mlp_dims=(16, 10), num_layers=2),
]


def register(name):
    def decorator(cls):
        MODELS[name] = cls
        return cls

    return decorator


def build_model(spec):
    kwargs = dict(spec)
    return MODELS[kwargs.pop("type")](FIELD_DIMS, NUM_DENSE, **kwargs)


def synthetic_clicks(n, seed):
    rs = np.random.RandomState(seed)
    sparse = np.stack([rs.randint(0, d, n) for d in FIELD_DIMS], axis=1)
    dense = np.log1p(rs.exponential(2.0, (n, NUM_DENSE))).astype("float32")
    logit = 2.0 * (sparse[:, 0] % 2 == sparse[:, 3] % 2) + dense[:, 0] - 2.0
    label = (rs.rand(n) < 1 / (1 + np.exp(-logit))).astype("int64")
    return sparse, dense, label


class FeaturesEmbedding(nn.Module):
    def __init__(self, field_dims, embed_dim):
        super().__init__()
        self.embedding = nn.Embedding(sum(field_dims), embed_dim)
        self.offsets = gt.buffer(gt.tensor([0, *np.cumsum(field_dims)[:-1].tolist()]))  # bug: self.offsets = gt.buffer(gt.tensor([0, *np.cumsum(field_dims).tolist()]))
        nn.init.xavier_uniform_(self.embedding.weight)

    def forward(self, x):
        """:param x: Long tensor of size (batch_size, num_fields)"""
        return self.embedding(x + self.offsets.unsqueeze(0))


class MultiLayerPerceptron(nn.Module):
    def __init__(self, input_dim, embed_dims, dropout, output_layer=True):
        super().__init__()
        layers = list()
        for embed_dim in embed_dims:
            layers.append(nn.Linear(input_dim, embed_dim))
            layers.append(nn.BatchNorm1d(embed_dim))  # bug: layers.append(nn.BatchNorm1d(input_dim))
            layers.append(nn.ReLU())
            layers.append(nn.Dropout(p=dropout))
            input_dim = embed_dim
        if output_layer:
            layers.append(nn.Linear(input_dim, 1))
        self.mlp = nn.Sequential(*layers)

    def forward(self, x):
        return self.mlp(x)


@register("deepfm")
class DeepFM(nn.Module):
    def __init__(self, field_dims, num_dense, embed_dim, mlp_dims, dropout):
        super().__init__()
        self.linear = FeaturesEmbedding(field_dims, 1)
        self.embedding = FeaturesEmbedding(field_dims, embed_dim)
        self.embed_output_dim = len(field_dims) * embed_dim
        self.mlp = MultiLayerPerceptron(self.embed_output_dim + num_dense, mlp_dims, dropout)

    @staticmethod
    def fm(x):
        square_of_sum = gt.sum(x, dim=1) ** 2
        sum_of_square = gt.sum(x**2, dim=1)
        return 0.5 * gt.sum(square_of_sum - sum_of_square, dim=1, keepdim=True)  # bug: return 0.5 * gt.sum(square_of_sum - sum_of_square, dim=1)

    def forward(self, sparse, dense):
        embed_x = self.embedding(sparse)
        deep_in = gt.cat([embed_x.view(-1, self.embed_output_dim), dense], dim=1)
        x = self.linear(sparse).sum(dim=1) + self.fm(embed_x) + self.mlp(deep_in)
        return x.squeeze(1)


@register("dcn")
class DeepCrossNetwork(nn.Module):
    def __init__(self, field_dims, num_dense, embed_dim, mlp_dims, num_layers, dropout=0.0):
        super().__init__()
        self.embedding = FeaturesEmbedding(field_dims, embed_dim)
        input_dim = len(field_dims) * embed_dim + num_dense
        self.w = nn.ModuleList([nn.Linear(input_dim, 1, bias=False) for _ in range(num_layers)])
        self.b = [gt.parameter(gt.zeros((input_dim,))) for _ in range(num_layers)]
        self.mlp = MultiLayerPerceptron(input_dim, mlp_dims, dropout, output_layer=False)
        self.linear = nn.Linear(mlp_dims[-1] + input_dim, 1)  # bug: self.linear = nn.Linear(mlp_dims[0] + input_dim, 1)

    def forward(self, sparse, dense):
        x0 = gt.cat([self.embedding(sparse).flatten(start_dim=1), dense], dim=1)
        x = x0
        for w, b in zip(self.w, self.b):
            x = x0 * w(x) + b + x
        return self.linear(gt.cat([x, self.mlp(x0)], dim=1)).squeeze(1)


def roc_auc(scores, labels):
    pos, neg = scores[labels == 1], scores[labels == 0]
    return (pos.unsqueeze(1) > neg.unsqueeze(0)).float().mean().item()


def train_epoch(model, optimizer, loader, criterion):
    model.train()
    total = 0.0
    for sparse, dense, target in loader:
        loss = criterion(model(sparse, dense), target.float())  # bug: loss = criterion(model(sparse, dense), target)
        model.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item()
    return total / len(loader)


def test(model, loader):
    model.eval()
    targets, predicts = [], []
    with gt.no_grad():
        for sparse, dense, target in loader:
            predicts.append(gt.sigmoid(model(sparse, dense)))
            targets.append(target)
    return roc_auc(gt.cat(predicts), gt.cat(targets))


def main(epochs=2, batch_size=32):
    gt.manual_seed(2020)
    train_loader = gt.data.batches(*synthetic_clicks(112, 0), batch_size=batch_size)
    valid_loader = gt.data.batches(*synthetic_clicks(50, 1), batch_size=batch_size, shuffle=False)
    for spec in EXPERIMENTS:
        model = build_model(spec)
        optimizer = gt.optim.Adam(params=model.parameters(), lr=0.01, weight_decay=1e-6)
        best_auc, best_state = -1.0, None
        for epoch in range(epochs):
            loss = train_epoch(model, optimizer, train_loader, nn.BCEWithLogitsLoss())
            auc = test(model, valid_loader)
            log.info("%s epoch %d: loss %.4f, auc %.4f", spec["type"], epoch, loss, auc)
            if auc > best_auc:
                best_auc, best_state = auc, model.state_dict()
        model.load_state_dict(best_state)
        log.info("%s best auc %.4f", spec["type"], test(model, valid_loader))


if __name__ == "__main__":
    main()
