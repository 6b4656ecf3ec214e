# Momentum contrast, with a weighted kNN monitor.
import copy
import math
import random
from functools import partial

import gradten as gt
from gradten import nn

CONFIG = {
    "data": {"classes": 4, "size": 12, "crop": 10, "n_train": 28, "n_test": 10},
    "model": {"arch": "tiny", "dim": 10, "K": 24, "m": 0.9, "T": 0.2},
    "optim": {"lr": 0.05, "momentum": 0.9, "weight_decay": 5e-4},
    "batch_size": 8,
    "epochs": 2,
    "knn_k": 5,
}


def make_split(prototypes, n):
    labels = gt.randint(0, prototypes.size(0), (n,))
    images = prototypes[labels]
    return (images + 0.1 * gt.randn_like(images)).clamp(0, 1), labels


def normalize(x):
    mean = gt.tensor([0.49, 0.48, 0.45]).view(1, 3, 1, 1)
    std = gt.tensor([0.25, 0.24, 0.26]).view(1, 3, 1, 1)  # bug: std = gt.tensor([0.25, 0.24, 0.26])
    return (x - mean) / std


def augment(x, crop):
    top = random.randint(0, x.size(2) - crop)
    left = random.randint(0, x.size(3) - crop)
    x = x[:, :, top : top + crop, left : left + crop]
    if random.random() < 0.5:
        x = x.flip(3)
    brightness = 0.6 + 0.8 * gt.rand(x.size(0), 1, 1, 1)
    return normalize(x * brightness)


class BasicBlock(nn.Module):
    def __init__(self, inplanes, planes, stride=1):
        super().__init__()
        self.conv1 = nn.Conv2d(inplanes, planes, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(planes)
        self.conv2 = nn.Conv2d(planes, planes, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(planes)
        self.downsample = None
        if stride != 1 or inplanes != planes:
            self.downsample = nn.Conv2d(inplanes, planes, 1, stride, bias=False)  # bug: self.downsample = nn.Conv2d(inplanes, planes, 1, bias=False)

    def forward(self, x):
        identity = x if self.downsample is None else self.downsample(x)
        out = gt.relu(self.bn1(self.conv1(x)))
        return gt.relu(self.bn2(self.conv2(out)) + identity)


class ResNet(nn.Module):
    def __init__(self, widths, num_classes):
        super().__init__()
        self.stem = nn.Conv2d(3, widths[0], 3, padding=1)
        blocks = [BasicBlock(widths[0], widths[0])]
        for w_in, w_out in zip(widths[:-1], widths[1:]):
            blocks.append(BasicBlock(w_in, w_out, stride=2))
        self.layers = nn.Sequential(*blocks)
        self.avgpool = nn.AdaptiveAvgPool2d((1, 1))
        self.fc = nn.Linear(widths[-1], num_classes)

    def forward(self, x):
        x = self.avgpool(self.layers(self.stem(x)))
        return self.fc(gt.flatten(x, 1))


ARCHS = {"tiny": partial(ResNet, [4, 12]), "small": partial(ResNet, [8, 16, 32])}


class MoCo(nn.Module):
    def __init__(self, arch, dim=128, K=4096, m=0.99, T=0.1):
        super().__init__()
        self.K, self.m, self.T = K, m, T
        self.encoder_q = ARCHS[arch](num_classes=dim)
        self.encoder_k = copy.deepcopy(self.encoder_q).freeze()
        self.queue = gt.buffer(gt.normalize(gt.randn(dim, K), dim=0))
        self.ptr = 0

    @gt.no_grad()
    def _momentum_update_key_encoder(self):
        for param_q, param_k in zip(self.encoder_q.parameters(), self.encoder_k.parameters()):
            param_k.data = param_k.data * self.m + param_q.data * (1.0 - self.m)

    @gt.no_grad()
    def _dequeue_and_enqueue(self, keys):
        batch_size = keys.shape[0]
        self.queue[:, self.ptr : self.ptr + batch_size] = keys.t()  # bug: self.queue[:, self.ptr : self.ptr + batch_size] = keys
        self.ptr = (self.ptr + batch_size) % self.K

    def forward(self, im_q, im_k):
        q = gt.normalize(self.encoder_q(im_q), dim=1)
        with gt.no_grad():
            self._momentum_update_key_encoder()
            k = gt.normalize(self.encoder_k(im_k), dim=1)

        l_pos = gt.einsum("nc,nc->n", q, k).unsqueeze(-1)
        l_neg = gt.einsum("nc,ck->nk", q, self.queue.clone().detach())
        logits = gt.cat([l_pos, l_neg], dim=1) / self.T
        labels = gt.zeros(logits.shape[0], dtype=gt.int64)  # bug: labels = gt.zeros(logits.shape[0])
        self._dequeue_and_enqueue(k)
        return logits, labels


def knn_predict(feature, feature_bank, feature_labels, classes, knn_k, knn_t=0.1):
    sim_matrix = gt.mm(feature, feature_bank)
    sim_weight, sim_indices = sim_matrix.topk(k=knn_k, dim=-1)
    sim_labels = gt.gather(feature_labels.expand(feature.size(0), -1), dim=-1, index=sim_indices)
    one_hot = gt.one_hot(sim_labels, classes).float()
    scores = gt.sum(one_hot * (sim_weight / knn_t).exp().unsqueeze(-1), dim=1)
    return scores.argsort(dim=-1, descending=True)


@gt.no_grad()
def test(net, memory, held_out, cfg):
    net.eval()
    bank = []
    for images, _ in gt.data.batches(*memory, batch_size=cfg["batch_size"], shuffle=False):
        bank.append(gt.normalize(net(normalize(images)), dim=1))
    feature_bank = gt.cat(bank, dim=0).t().contiguous()  # bug: feature_bank = gt.cat(bank, dim=0).contiguous()
    images, target = held_out
    feature = gt.normalize(net(normalize(images)), dim=1)
    pred = knn_predict(feature, feature_bank, memory[1], cfg["data"]["classes"], cfg["knn_k"])
    return (pred[:, 0] == target).float().mean().item() * 100


def main(cfg):
    random.seed(0)
    gt.manual_seed(0)
    d = cfg["data"]
    prototypes = gt.rand(d["classes"], 3, d["size"], d["size"])
    train_data, test_data = make_split(prototypes, d["n_train"]), make_split(prototypes, d["n_test"])
    loader = gt.data.batches(*train_data, batch_size=cfg["batch_size"], drop_last=True)

    model = MoCo(**cfg["model"])
    criterion = nn.CrossEntropyLoss(dim=1)
    optimizer = gt.optim.SGD(model.encoder_q.parameters(), **cfg["optim"])

    for epoch in range(cfg["epochs"]):
        model.train()
        for group in optimizer.param_groups:
            group["lr"] = cfg["optim"]["lr"] * 0.5 * (1 + math.cos(math.pi * epoch / cfg["epochs"]))
        for images, _ in loader:
            loss = criterion(*model(augment(images, d["crop"]), augment(images, d["crop"])))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"[{epoch}] loss {loss.item():.3f} Acc@1 {test(model.encoder_q, train_data, test_data, cfg):.1f}")


if __name__ == "__main__":
    main(CONFIG)
