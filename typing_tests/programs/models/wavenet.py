"""Gated dilated convolutions over quantised audio, conditioned on frames and on a speaker."""

import math

import gradten as gt
from gradten import Float, Float32, Int64, Size, Tensor, nn

LEVELS = 16


def compress(audio: Float32[Tensor, "*shape"], mu: int = LEVELS - 1) -> Int64[Tensor, "*shape"]:
    squashed = gt.sign(audio) * gt.log1p(mu * audio.abs()) / math.log1p(mu)
    return ((squashed + 1) / 2 * mu + 0.5).long()


class CausalConv(nn.Conv1d):
    def __init__(self, c_in: Size, c_out: Size, kernel: int, dilation: int = 1) -> None:
        super().__init__(c_in, c_out, kernel, dilation=dilation)
        self.left = (self.kernel_size[0] - 1) * self.dilation[0]

    def forward(self, x: Float[Tensor, "batch c_in time"]) -> Float[Tensor, "batch c_out time"]:
        return super().forward(gt.pad(x, (self.left, 0)))


class Gate(nn.Module):
    def __init__(self, res: Size, skip: Size, cond: Size, dilation: Size) -> None:
        super().__init__()
        self.res, self.dilation = res, dilation
        self.conv = nn.Conv1d(res, 2 * res, kernel_size=2, dilation=dilation)
        self.local = nn.Conv1d(cond, 2 * res, 1)
        self.out = nn.Conv1d(res, res + skip, 1)

    def forward(
        self, x: Float[Tensor, "batch res time"], c: Float[Tensor, "batch cond time"]
    ) -> tuple[Float[Tensor, "batch res time"], Float[Tensor, "batch skip time"]]:
        h = self.conv(gt.pad(x, [self.dilation, 0])) + self.local(c)
        h = self.out(gt.tanh(h[:, : self.res]) * gt.sigmoid(h[:, self.res :]))
        return (x + h[:, : self.res]) * math.sqrt(0.5), h[:, self.res :]


class WaveNet(nn.Module):
    def __init__(self, res: Size, skip: Size, mels: Size, hop: Size, speakers: Size) -> None:
        super().__init__()
        self.upsample = nn.ConvTranspose1d(mels, mels, kernel_size=hop, stride=hop)
        self.speaker = nn.Embedding(speakers, mels)
        self.first = CausalConv(LEVELS, res, 2)
        self.gates = nn.ModuleList(Gate(res, skip, mels, 2 ** (i % 3)) for i in range(4))
        self.last = nn.Sequential(
            nn.ReLU(), nn.Conv1d(skip, skip, 1), nn.ReLU(), nn.Conv1d(skip, LEVELS, 1)
        )

    def forward(
        self,
        codes: Int64[Tensor, "batch frames*hop"],
        mel: Float[Tensor, "batch mels frames"],
        who: Int64[Tensor, "batch"],
    ) -> Float[Tensor, "batch 16 frames*hop"]:
        c = self.upsample(mel) + self.speaker(who)[:, :, None]
        x = self.first(gt.one_hot(codes, LEVELS).float().transpose(1, 2))
        skips = 0
        for gate in self.gates:
            x, s = gate(x, c)
            skips += s
        return self.last(skips)


net = WaveNet(res=4, skip=6, mels=3, hop=4, speakers=2)
t = gt.linspace(0, 1, 21)
codes = compress(gt.sin(2 * math.pi * gt.tensor([[2.0], [3.0]]) * t))
mel, who = gt.randn(2, 3, 5), gt.tensor([0, 1])
loss = gt.cross_entropy(net(codes[:, :-1], mel, who), codes[:, 1:], dim=1)
loss.backward()
for p in net.parameters():
    if p.grad is not None:
        p.assign(p - 0.1 * p.grad)

window = codes[:, -20:]
for _ in range(2):
    drawn = net(window, mel, who)[:, :, -1].softmax(1).multinomial(1)
    window = gt.cat([window[:, 1:], drawn], 1)
