"""Contrastive audio-text pre-training (CLAP style) with retrieval and zero-shot evaluation."""
import argparse
import math
from collections import defaultdict

import numpy as np

import gradten as gt
from gradten import Tensor, nn


class AverageMeter:
    def __init__(self) -> None:
        self.sum, self.count = 0.0, 0

    def update(self, value: float, n: int = 1) -> None:
        self.sum += value * n
        self.count += n

    @property
    def avg(self) -> float:
        return self.sum / max(self.count, 1)


def synthesize(n: int, opt: argparse.Namespace, seed: int) -> dict[str, Tensor]:
    """Log-mel clips [n, frames, mels] with one active band, and captions that start with the event's word."""
    rng = np.random.default_rng(seed)
    events = rng.integers(0, opt.n_events, size=n)
    mels = rng.normal(size=(n, opt.frames, opt.n_mels)).astype("float32")
    captions = rng.integers(1 + opt.n_events, opt.vocab, size=(n, opt.context))
    for i, event in enumerate(events):
        mels[i, :, 2 * event : 2 * event + 2] += 3.0
        captions[i, 0] = 1 + event
        captions[i, rng.integers(3, opt.context + 1) :] = 0
    return {"mel": gt.from_numpy(mels), "text": gt.from_numpy(captions), "event": gt.from_numpy(events)}


def time_mask(mel: Tensor, p: float = 0.1) -> Tensor:
    keep = gt.rand(mel.size(0), mel.size(1), 1) > p
    return mel * keep


class AudioEncoder(nn.Module):
    def __init__(self, n_mels: int, width: int, embed_dim: int) -> None:
        super().__init__()
        self.conv = nn.Sequential(
            nn.Conv1d(n_mels, width, 5, stride=2, padding=2),
            nn.BatchNorm1d(width),
            nn.GELU(),
            nn.Conv1d(width, width, 3, padding=1),
            nn.GELU(),
        )
        self.attention = nn.Conv1d(width, 1, 1)
        self.proj = nn.Linear(2 * width, embed_dim)

    def forward(self, mel: Tensor) -> Tensor:
        h = self.conv(mel.transpose(1, 2))  # bug: h = self.conv(mel)
        w = gt.softmax(self.attention(h), dim=2)
        mu = (h * w).sum(dim=2)
        sigma = ((h**2 * w).sum(dim=2) - mu**2).clamp(min=1e-5).sqrt()
        return self.proj(gt.cat([mu, sigma], dim=1))


class TextEncoder(nn.Module):
    def __init__(self, vocab: int, context: int, width: int, embed_dim: int) -> None:
        super().__init__()
        self.token_embedding = nn.Embedding(vocab, width)
        self.positional_embedding = gt.parameter(0.01 * gt.randn(context, width))
        self.attn = nn.MultiheadAttention(width, 2, batch_first=True)  # bug: self.attn = nn.MultiheadAttention(width, 2)
        self.ln_final = nn.LayerNorm(width)
        self.text_projection = gt.parameter(width**-0.5 * gt.randn(width, embed_dim))

    def forward(self, text: Tensor) -> Tensor:
        padding = text == 0
        x = self.token_embedding(text) + self.positional_embedding[: text.size(1)]
        x = self.ln_final(x + self.attn(x, x, x, key_padding_mask=padding, need_weights=False)[0])
        weights = (~padding).float().unsqueeze(-1)
        pooled = (x * weights).sum(1) / weights.sum(1)
        return pooled @ self.text_projection


class CLAP(nn.Module):
    def __init__(self, opt: argparse.Namespace) -> None:
        super().__init__()
        self.audio = AudioEncoder(opt.n_mels, opt.audio_width, opt.embed_dim)
        self.text = TextEncoder(opt.vocab, opt.context, opt.text_width, opt.embed_dim)
        self.logit_scale = gt.parameter(gt.ones(()) * math.log(1 / 0.07))

    def encode_audio(self, mel: Tensor) -> Tensor:
        return gt.normalize(self.audio(mel), dim=-1)

    def encode_text(self, text: Tensor) -> Tensor:
        return gt.normalize(self.text(text), dim=-1)

    def forward(self, mel: Tensor, text: Tensor) -> Tensor:
        return self.logit_scale.exp() * self.encode_audio(mel) @ self.encode_text(text).t()


def train_one_epoch(model: CLAP, data: dict[str, Tensor], optimizer, opt: argparse.Namespace) -> float:
    model.train()
    meter = AverageMeter()
    for mel, text in gt.data.batches(data["mel"], data["text"], batch_size=opt.batch_size):
        logits = model(time_mask(mel), text)
        labels = gt.arange(mel.size(0))  # bug: labels = gt.arange(opt.batch_size)
        loss = (gt.cross_entropy(logits, labels, 1) + gt.cross_entropy(logits.t(), labels, 1)) / 2
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        model.logit_scale.data.clamp_(0, math.log(100))  # bug: model.logit_scale.clamp_(0, math.log(100))
        meter.update(loss.item(), mel.size(0))
    return meter.avg


@gt.no_grad()
def evaluate(model: CLAP, data: dict[str, Tensor], opt: argparse.Namespace) -> dict[str, float]:
    model.eval()
    metrics: dict[str, float] = defaultdict(float)
    audio, text = model.encode_audio(data["mel"]), model.encode_text(data["text"])
    truth = gt.arange(len(audio)).view(-1, 1)
    for name, scores in {"a2t": audio @ text.t(), "t2a": text @ audio.t()}.items():
        for k in (1, 5):
            hits = scores.topk(k, dim=1).indices == truth
            metrics[f"{name}_R@{k}"] = hits.any(dim=1).float().mean().item()

    prompts = gt.arange(1, opt.n_events + 1).unsqueeze(1)
    classifier = model.encode_text(prompts)
    pred = (audio @ classifier.t()).argmax(dim=1)  # bug: pred = (classifier @ audio.t()).argmax(dim=1)
    metrics["zeroshot"] = pred.eq(data["event"]).float().mean().item()
    return dict(metrics)


def parse_option() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("--n-mels", type=int, default=14)
    parser.add_argument("--frames", type=int, default=22)
    parser.add_argument("--n-events", type=int, default=5)
    parser.add_argument("--vocab", type=int, default=30)
    parser.add_argument("--context", type=int, default=7)
    parser.add_argument("--audio-width", type=int, default=16)
    parser.add_argument("--text-width", type=int, default=20)
    parser.add_argument("--embed-dim", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=12)
    parser.add_argument("--epochs", type=int, default=2)
    return parser.parse_args()


def main() -> None:
    opt = parse_option()
    gt.manual_seed(0)
    train_set, test_set = synthesize(32, opt, seed=0), synthesize(13, opt, seed=1)
    model = CLAP(opt)
    optimizer = gt.optim.AdamW(model.parameters(), lr=5e-3)
    for epoch in range(opt.epochs):
        print(f"epoch {epoch} loss {train_one_epoch(model, train_set, optimizer, opt):.3f}")
    print(evaluate(model, test_set, opt))


if __name__ == "__main__":
    main()
