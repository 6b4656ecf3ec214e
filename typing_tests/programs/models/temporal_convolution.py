"""A temporal convolutional forecaster without annotations, whose sizes come from argparse."""

import argparse

import numpy as np

import gradten as gt
from gradten import nn

parser = argparse.ArgumentParser()
parser.add_argument("--channels", type=int, nargs="+", default=[4, 6, 6])
parser.add_argument("--kernel", type=int, default=3)
parser.add_argument("--window", type=int, default=12)
parser.add_argument("--horizon", type=int, default=2)
parser.add_argument("--device", default="cpu")
args = parser.parse_args([])


class Trim(nn.Module):
    def __init__(self, extra):
        super().__init__()
        self.extra = extra

    def forward(self, x):
        return x[:, :, : -self.extra].contiguous()


class Residual(nn.Module):
    def __init__(self, n_in, n_out, kernel, dilation):
        super().__init__()
        reach = (kernel - 1) * dilation
        layers = []
        for n in (n_in, n_out):
            layers += [nn.Conv1d(n, n_out, kernel, padding=reach, dilation=dilation), Trim(reach)]
            layers += [nn.BatchNorm1d(n_out), nn.ReLU(inplace=True), nn.Dropout1d(0.1)]
        self.net = nn.Sequential(*layers)
        self.skip = nn.Conv1d(n_in, n_out, 1) if n_in != n_out else None

    def forward(self, x):
        return (self.net(x) + (x if self.skip is None else self.skip(x))).relu()


class Forecaster(nn.Module):
    quantiles = (0.1, 0.5, 0.9)

    def __init__(self, series, channels, kernel, horizon):
        super().__init__()
        self.body = nn.Sequential()
        for i, (a, b) in enumerate(zip([series, *channels], channels, strict=False)):
            self.body.add_module(f"level{i}", Residual(a, b, kernel, 2**i))
        self.head = nn.Linear(channels[-1], horizon * len(self.quantiles))

    def forward(self, x):
        mean, std = x.mean(1, keepdim=True), x.std(1, keepdim=True, unbiased=False) + 1e-5
        h = self.body(((x - mean) / std).permute(0, 2, 1))
        y = self.head(h[..., -1]).unflatten(-1, (-1, len(self.quantiles)))
        return y * std[..., :1] + mean[..., :1]


def pinball(prediction, truth, quantiles):
    q = gt.tensor(quantiles)
    error = truth.unsqueeze(-1) - prediction
    return gt.maximum(q * error, (q - 1) * error).mean()


time = np.linspace(0, 12, 40)
series = gt.tensor(np.stack([np.sin(time), np.cos(time)], 1), dtype=gt.float32)
series = gt.cat([series, series.diff(dim=0, prepend=series[:1])], 1)
windows = series.unfold(0, args.window + args.horizon, 2).transpose(1, 2).to(args.device)
X, Y = windows[:, : args.window], windows[:, args.window :, 0]
model = Forecaster(X.shape[-1], args.channels, args.kernel, args.horizon).to(args.device)
device = next(model.parameters()).device
for xb, yb in zip(X.split(7), Y.split(7), strict=True):
    loss = pinball(model(xb.to(device)), yb.to(device), model.quantiles)
    model.zero_grad()
    loss.backward()
    for p in model.parameters():
        p.assign(p - 0.01 * p.grad)
with gt.no_grad():
    errors = (model.eval()(X)[..., 1] - Y).abs()
    summary = errors.mean(0).cpu().numpy(), errors.median(), gt.quantile(errors.flatten(), 0.9, 0)
