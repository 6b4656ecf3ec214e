"""Inverted residuals, squeeze and excitation, and channel shuffling, without annotations."""

import gradten as gt
from gradten import nn


def make_divisible(v, divisor=4):
    return max(divisor, int(v + divisor / 2) // divisor * divisor)


def channel_shuffle(x, groups):
    n, c, h, w = x.size()
    x = x.view(n, groups, c // groups, h, w)
    x = gt.transpose(x, 1, 2).contiguous()
    return x.view(n, -1, h, w)


def drop_path(x, p, training):
    if p == 0.0 or not training:
        return x
    shape = (x.shape[0],) + (1,) * (x.ndim - 1)
    keep = gt.bernoulli(x.new_full(shape, 1 - p))
    return x.div(1 - p) * keep


class ConvBNAct(nn.Sequential):
    def __init__(self, inp, oup, k=3, stride=1, groups=1, act=nn.ReLU6):
        super().__init__(nn.Conv2d(inp, oup, k, stride, (k - 1) // 2, groups=groups, bias=False), nn.BatchNorm2d(oup), act())


class SE(nn.Module):
    def __init__(self, channels, reduction=4):
        super().__init__()
        self.pool = nn.AdaptiveAvgPool2d(1)
        self.fc = nn.Sequential(nn.Linear(channels, channels // reduction), nn.ReLU(), nn.Linear(channels // reduction, channels), nn.Hardsigmoid())

    def forward(self, x):
        b, c, _, _ = x.size()
        y = self.fc(self.pool(x).view(b, c)).view(b, c, 1, 1)
        return x * y.expand_as(x)


class InvertedResidual(nn.Module):
    def __init__(self, inp, oup, stride, expand):
        super().__init__()
        hidden = round(inp * expand)
        self.residual = stride == 1 and inp == oup
        layers = []
        if expand != 1:
            layers.append(ConvBNAct(inp, hidden, k=1))
        layers += [ConvBNAct(hidden, hidden, stride=stride, groups=hidden, act=nn.Hardswish), SE(hidden)]
        layers.extend([nn.Conv2d(hidden, oup, 1, bias=False), nn.BatchNorm2d(oup)])
        self.conv = nn.Sequential(*layers)

    def forward(self, x):
        y = channel_shuffle(self.conv(x), 2)
        return x + drop_path(y, 0.1, self.training) if self.residual else y


class MobileNet(nn.Module):
    def __init__(self, classes=5, mult=1.0):
        super().__init__()
        c_in = make_divisible(4 * mult)
        features = [ConvBNAct(3, c_in, stride=2)]
        for t, c, n, s in [[1, 4, 1, 1], [2, 8, 2, 2]]:
            c_out = make_divisible(c * mult)
            for i in range(n):
                features.append(InvertedResidual(c_in, c_out, s if i == 0 else 1, t))
                c_in = c_out
        self.features = nn.Sequential(*features)
        self.classifier = nn.Sequential(nn.Dropout(0.2), nn.Linear(c_in, classes))

    def forward(self, x):
        return self.classifier(self.features(x).mean([2, 3]))


net = MobileNet()
print(sum(p.numel() for p in net.parameters() if p.requires_grad))
x, y = gt.randn(4, 3, 12, 12), gt.tensor([0, 3, 1, 4])
lam, order = 0.7, gt.randperm(x.size(0))
x = lam * x + (1 - lam) * x[order, :]
out = net(x)
loss = lam * gt.cross_entropy(out, y, 1) + (1 - lam) * gt.cross_entropy(out, y[order], 1)
loss.backward()
total = gt.stack([p.grad.norm() for p in net.parameters()]).norm()
scale = gt.clamp(1.0 / (total + 1e-6), max=1.0)
for p in net.parameters():
    p.assign(p - 0.05 * scale * p.grad)
early = net.features[:2](x)
assert early.shape == (4, 4, 6, 6)
