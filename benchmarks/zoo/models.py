"""The models of the zoo. This file is loaded once with `lib` as gradten, and once as PyTorch.

Each function takes a seeded `Sizes`, and gives a model and its batch as NumPy arrays. Calling the
model on the batch gives the loss.
"""

import numpy as np

lib = globals()["lib"]  # The loader has put the library there.
nn, F = lib.nn, lib.nn.functional


def _cross_entropy(logits, labels):
    """gradten needs to be told the dim of the classes, and PyTorch cannot be told."""
    return F.cross_entropy(logits, labels, *[1] * (lib.__name__ == "gradten"))


class Classifier(nn.Sequential):
    def forward(self, x, labels):
        logits = super().forward(x)
        return _cross_entropy(logits.flatten(0, -2).float(), labels.flatten())


class Residual(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )
        projection = nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
        self.skip = nn.Sequential(*projection) if stride > 1 else nn.Identity()

    def forward(self, x):
        return F.relu(self.body(x) + self.skip(x))


def resnet(sizes):
    width, side, batch = sizes.pick(16, 40, 8), sizes.pick(24, 48, 4), sizes.batch(12, 32)
    model = Classifier(
        nn.Conv2d(3, width, 3, 1, 1, bias=False),
        nn.BatchNorm2d(width),
        nn.ReLU(),
        Residual(width, width, 1),
        Residual(width, 2 * width, 2),
        Residual(2 * width, 4 * width, 2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(4 * width, 10),
    )
    return model, (sizes.normal(batch, 3, side, side), sizes.labels(10, batch))


class ConvNextBlock(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.spatial = nn.Conv2d(width, width, 7, padding=3, groups=width)
        self.mixing = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.scale = nn.Parameter(lib.full((width,), 0.1))

    def forward(self, x):
        return x + (self.scale * self.mixing(self.spatial(x).permute(0, 2, 3, 1))).permute(
            0, 3, 1, 2
        )


def convnext(sizes):
    width, side, batch = sizes.pick(32, 80, 8), sizes.pick(56, 112, 8), sizes.batch(6, 16)
    model = Classifier(
        nn.Conv2d(3, width, 4, 4),
        ConvNextBlock(width),
        ConvNextBlock(width),
        nn.Conv2d(width, 2 * width, 2, 2),
        ConvNextBlock(2 * width),
        ConvNextBlock(2 * width),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(2 * width, 10),
    )
    return model, (sizes.normal(batch, 3, side, side), sizes.labels(10, batch))


def _stage(inputs, outputs):
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=1),
        nn.GroupNorm(8, outputs),
        nn.SiLU(),
        nn.Conv2d(outputs, outputs, 3, padding=1),
        nn.GroupNorm(8, outputs),
        nn.SiLU(),
    )


class UNet(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.top, self.middle = _stage(3, width), _stage(width, 2 * width)
        self.bottom = _stage(2 * width, 2 * width)
        self.middle_up, self.top_up = _stage(4 * width, width), _stage(2 * width, width)
        self.out = nn.Conv2d(width, 3, 1)

    def forward(self, x, noise):
        top = self.top(x + noise)
        middle = self.middle(F.max_pool2d(top, 2))
        y = F.interpolate(self.bottom(F.avg_pool2d(middle, 2)), scale_factor=2)
        y = F.interpolate(self.middle_up(lib.cat([y, middle], 1)), scale_factor=2, mode="bilinear")
        return F.mse_loss(self.out(self.top_up(lib.cat([y, top], 1))), noise)


def unet(sizes):
    width, side, batch = sizes.pick(16, 32, 8), sizes.pick(32, 64, 4), sizes.batch(3, 8)
    return UNet(width), (sizes.normal(batch, 3, side, side), sizes.normal(batch, 3, side, side))


class Outputs(nn.Module):
    """A recurrent layer without its last state."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer(x)[0]


def _recurrent(kind, sizes):
    width, steps, batch = sizes.pick(96, 256, 4), sizes.pick(32, 96), sizes.batch(12, 40)
    model = Classifier(
        nn.Embedding(100, width // 2),
        Outputs(kind(width // 2, width, 2, batch_first=True)),
        nn.Linear(width, 100),
    )
    return model, (sizes.labels(100, batch, steps), sizes.labels(100, batch, steps))


def lstm(sizes):
    return _recurrent(nn.LSTM, sizes)


def gru(sizes):
    return _recurrent(nn.GRU, sizes)


def _transformer(sizes, dropout):
    width, length, batch = sizes.pick(96, 256, 32), sizes.pick(48, 160), sizes.batch(6, 16)
    layer = nn.TransformerEncoderLayer(width, 4, 4 * width, dropout, batch_first=True)
    model = Classifier(
        nn.Embedding(500, width), nn.TransformerEncoder(layer, 2), nn.Linear(width, 500)
    )
    return model, (sizes.labels(500, batch, length), sizes.labels(500, batch, length))


def transformer_dropout(sizes):
    return _transformer(sizes, 0.1)


def transformer_bfloat16(sizes):
    model, batch = _transformer(sizes, 0.0)
    return model.to(lib.bfloat16), batch


class MessagePassing(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.messages = nn.ModuleList(nn.Linear(2 * width, width) for _ in range(3))
        self.updates = nn.ModuleList(nn.Linear(2 * width, width) for _ in range(3))
        self.out = nn.Linear(width, 7)

    def forward(self, x, sources, targets, labels):
        degrees = lib.bincount(targets, minlength=len(x)).clamp(min=1).float()[:, None]
        for message, update in zip(self.messages, self.updates, strict=True):
            sent = F.relu(message(lib.cat([x[sources], x.index_select(0, targets)], 1)))
            totals = lib.zeros_like(x).scatter_add(0, targets[:, None].expand_as(sent), sent)
            x = x + F.relu(update(lib.cat([x, totals / degrees], 1)))
        return _cross_entropy(self.out(x), labels)


def message_passing(sizes):
    width, nodes = sizes.pick(32, 96, 8), sizes.batch(1500, 4000)
    edges = sizes.labels(nodes, 2, nodes * sizes.pick(4, 10))
    return MessagePassing(width), (sizes.normal(nodes, width), *edges, sizes.labels(7, nodes))


class Experts(nn.Module):
    """Each token goes to the two experts that the router scores highest."""

    def __init__(self, width, count):
        super().__init__()
        self.router = nn.Linear(width, count)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(width, 2 * width), nn.SiLU(), nn.Linear(2 * width, width))
            for _ in range(count)
        )

    def forward(self, x):
        weights, chosen = self.router(x).softmax(-1).topk(2, -1)
        y = x.clone()
        for number, expert in enumerate(self.experts):
            tokens, ranks = lib.where(chosen == number)
            y.index_add_(0, tokens, expert(x[tokens]) * weights[tokens, ranks, None])
        return y


def mixture_of_experts(sizes):
    width, count, tokens = sizes.pick(96, 256, 8), sizes.pick(4, 12), sizes.batch(800, 2500)
    model = Classifier(
        Experts(width, count), nn.LayerNorm(width), Experts(width, count), nn.Linear(width, 50)
    )
    return model, (sizes.normal(tokens, width), sizes.labels(50, tokens))


class Burgers(nn.Sequential):
    """The loss is the residual of Burgers' equation, which has a second derivative."""

    def forward(self, points):
        points = points.detach().requires_grad_()
        u = super().forward(points)[:, 0]
        (first,) = lib.autograd.grad(u.sum(), points, create_graph=True)
        (second,) = lib.autograd.grad(first[:, 0].sum(), points, create_graph=True)
        residual = first[:, 1] + u * first[:, 0] - 0.01 * second[:, 0]
        return residual.square().mean() + (u - lib.sin(np.pi * points[:, 0])).square().mean()


def physics_informed(sizes):
    width, points = sizes.pick(32, 96, 4), sizes.batch(1500, 5000)
    hidden = [layer for _ in range(3) for layer in (nn.Linear(width, width), nn.Tanh())]
    model = Burgers(nn.Linear(2, width), nn.Tanh(), *hidden, nn.Linear(width, 1))
    return model, (sizes.normal(points, 2),)
