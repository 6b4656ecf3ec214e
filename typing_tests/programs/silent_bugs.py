"""Kinds of bug that people report from real projects: the right line, then the wrong one."""

import numpy as np

import gradten as gt
from gradten import (
    CUDA,
    Bool,
    Float,
    Float32,
    Int,
    Size,
    Sparse,
    Tensor,
    UInt8,
    Unchecked,
    WithGradient,
    WithoutGradient,
    nn,
)


# A helper tensor stays on the CPU.
def shift_right(tokens: Int[Tensor[Unchecked, Unchecked, CUDA], "b t"]) -> None:
    gt.cat([tokens.new_zeros(tokens.size(0), 1), tokens[:, :-1]], 1)
    gt.cat([gt.zeros(tokens.size(0), 1, dtype=gt.int64), tokens[:, :-1]], 1)  # static tensor-device: cat: devices differ: cpu and cuda


# Batch-first data meets a sequence-first layer.
frames = gt.randn(batch=5, time=5, mel=6)
nn.GRU(6, 4, batch_first=True)(frames)
nn.GRU(6, 4)(frames)  # tensor-shape: nn.GRU: the dim named 'batch' would be read as the sequence


# A target keeps its gradient.
@gt.checked
def distil(student: Float[Tensor[WithGradient], "n k"], teacher: Float[Tensor[WithoutGradient], "n k"]) -> Tensor:
    return -(teacher.softmax(1) * student.log_softmax(1)).sum()


small, large, inputs = nn.Linear(3, 4), nn.Linear(3, 4), gt.randn(2, 3)
distil(small(inputs), large(inputs).detach())
distil(small(inputs), large(inputs))  # tensor-gradient: distil: teacher does not fit: expected a tensor without a gradient, got one with

# A mask is used as a number.
q_values, illegal = gt.randn(2, 9), gt.rand(2, 9) < 0.3
gt.where(illegal, -1e9, q_values).argmax(1)
(q_values - illegal).argmax(1)  # tensor-dtype: sub: a bool tensor takes part in no arithmetic but multiplying a tensor and dividing


# The classes are not where the loss looks for them.
def pixel_loss(scores: Float[Tensor, "b k h w"], truth: Int[Tensor, "b h w"]) -> None:
    gt.nll_loss(scores.log_softmax(1), truth, 1)
    gt.nll_loss(scores.log_softmax(1), truth, -1)  # static tensor-shape: nll_loss: target must have the input's dims without the class dim, [b, k, h], got [b, h, w]


# Channels come last.
class Leads(nn.Module):
    def __init__(self, leads: Size) -> None:
        self.filter = nn.Conv1d(leads, 8, 5)

    def forward(self, signal: Float[Tensor, "batch time leads"]) -> None:
        self.filter(signal.mT)
        self.filter(signal)  # static tensor-shape: conv1d: the channels of input and weight differ: time and leads


# One term of a loss is cut from the graph. Only a signature that asks for its gradient finds that.
@gt.checked
def weighted(task: Float[Tensor[WithGradient], ""], balance: Float[Tensor[WithGradient], ""]) -> Tensor:
    return task + 0.01 * balance


load = large(inputs).softmax(1).mean(0).var()
weighted(small(inputs).sum(), load)
weighted(small(inputs).sum(), gt.tensor(load.item()))  # tensor-gradient: weighted: balance does not fit: expected a tensor with a gradient, got one without

# The head's width is not what the convolutions leave.
torso = nn.Sequential(nn.Conv2d(2, 4, 8, stride=4), nn.ReLU(), nn.Conv2d(4, 6, 3, stride=2), nn.Flatten())
screens = gt.zeros(1, 2, 36, 36)
nn.Linear(6 * 3 * 3, 5)(torso(screens))
nn.Linear(6 * 4 * 4, 5)(torso(screens))  # tensor-shape: linear: the features of input and weight differ: 54 and 96

# NumPy's float64 meets float32.
position, drift = gt.zeros(3), gt.from_numpy(np.linspace(0, 1, 3))
position + drift.float()
position + drift  # tensor-dtype: add: dtypes differ: float32 and float64


# An index stands for a slice. Broadcasting would hide it, so it takes a signature to find it.
def latest(history: Float[Tensor, "b t d"], n: Size, slip: bool) -> Float[Tensor, "b n d"]:
    if slip:
        return history[:, -n]  # static tensor-shape: latest: result does not fit: expected 3 dims, got 2
    return history[:, -n:]


# A loss compares a column with a vector.
verdict, real = nn.Linear(3, 1)(inputs), gt.ones(2)
gt.binary_cross_entropy_with_logits(verdict[:, 0], real)
gt.binary_cross_entropy_with_logits(verdict, real)  # tensor-shape: binary_cross_entropy_with_logits: shapes differ: [2, 1] and [2]


# A reduction loses its dim.
def transitions(counts: Float[Tensor, "s s"]) -> None:
    counts / counts.sum(1, keepdim=True)
    counts / counts.sum(1)  # static tensor-shape: div: it is unclear which of two dims s lines up with


# A default axis is taken.
maps = gt.randn(2, 4, 3, 3)
gt.cosine_similarity(maps, maps.flip(0), dim=1)
gt.cosine_similarity(maps, maps.flip(0))  # static call-arg: Missing positional argument "dim" in call to "cosine_similarity"


# A padding mask lies along the wrong dim.
@gt.checked
def align(match: Float[Tensor, "batch premise claim"], words: Bool[Tensor, "batch claim"]) -> None:
    match * words.unsqueeze(1)
    match * words.unsqueeze(2)  # static tensor-shape: mul: sizes differ: premise and claim


# A parameter is converted after it was marked, which does no harm.
class Temperature(nn.Module):
    def __init__(self) -> None:
        self.log_tau = gt.parameter(gt.zeros(())).to("cpu").double()


assert [name for name, _ in Temperature().named_parameters()] == ["log_tau"]


# Positions run along the batch.
class Clip(nn.Module):
    def __init__(self, d: Size) -> None:
        self.when = nn.Embedding(32, d)

    def forward(self, video: Float[Tensor, "batch frame d"]) -> None:
        video + self.when(gt.arange(video.size(1)))
        video + self.when(gt.arange(len(video)))[None]  # static tensor-shape: add: sizes differ: frame and batch


# A column times a vector makes a table.
def td_errors(q: Float[Tensor, "n a"], taken: Int[Tensor, "n 1"], returns: Float[Tensor, "n"]) -> None:
    returns[:, None] - q.gather(1, taken)
    returns - q.gather(1, taken)  # static tensor-shape: sub: it is unclear which of two dims n lines up with


# A softmax runs over the wrong dim. Any index is a fair choice, but a name must be there.
@gt.checked
def route(affinity: Float[Tensor, "token expert"]) -> None:
    affinity.softmax("expert")
    affinity.mean("expert").softmax("expert")  # static tensor-shape: softmax: no dim named 'expert' in [token]


# A sparse tensor meets a dense operation.
def running_counts(counts: Float32[Tensor[Unchecked, Sparse], "docs terms"]) -> None:
    counts.to_dense().cumsum(1)
    counts.cumsum(1)  # static tensor-layout: cumsum: expected a dense tensor, got a sparse one


# A reshape stands for a transpose.
def to_tokens(features: Float[Tensor, "b c h w"]) -> None:
    b, c, h, w = features.shape
    features.view(b, c, h * w).mT
    features.view(b, h * w, c)  # static tensor-shape: view: [b, h*w, c] would move c, and mix its elements


# A squeeze takes the batch too.
last_batch = nn.Linear(3, 1)(gt.randn(1, 3))
last_batch.squeeze(-1)
last_batch.squeeze()  # static call-arg: Missing positional argument "dim" in call to "squeeze" of "Tensor"

# A hard decision ends the graph.
ratings, stars = large(inputs), gt.tensor([1.0, 3.0])
gt.l1_loss(ratings.softmax(1) @ gt.arange(4.0), stars).backward()
gt.l1_loss(ratings.argmax(1).float(), stars).backward()  # tensor-gradient: backward: the tensor has no gradient


# Bytes wrap around.
def brighten(photo: UInt8[Tensor, "h w 3"]) -> None:
    (photo.int() + 40).clamp(max=255)
    (photo + 40).clamp(max=255)  # static tensor-dtype: add: uint8 arithmetic would wrap around
