"""An encoder-decoder of library layers, with sinusoidal positions and a batched beam search."""

import math

import gradten as gt
from gradten import Float, Int, Size, Tensor, nn

PAD, BOS, EOS = 0, 1, 2


class Positions(nn.Module):
    def __init__(self, width: Size, limit: int = 20) -> None:
        super().__init__()
        place = gt.arange(limit, dtype=gt.float32).unsqueeze(1)
        rate = gt.exp(gt.arange(0, width, 2).float() * (-math.log(10000.0) / width))
        waves = gt.stack([gt.sin(place * rate), gt.cos(place * rate)], dim=-1).flatten(1)
        self.waves = gt.buffer(waves.unsqueeze(0))

    def forward(self, x: Float[Tensor, "batch seq width"]) -> Float[Tensor, "batch seq width"]:
        return x + self.waves[:, : x.size(1)]


class Translator(nn.Module):
    def __init__(self, vocab: Size, width: Size, heads: int) -> None:
        super().__init__()
        self.vocab = vocab
        self.embed = nn.Sequential(nn.Embedding(vocab, width), Positions(width))
        layer = nn.TransformerEncoderLayer(width, heads, 2 * width, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, num_layers=2)
        self.decoder = nn.TransformerDecoder(
            nn.TransformerDecoderLayer(width, heads, 2 * width, batch_first=True, norm_first=True),
            num_layers=1,
            norm=nn.LayerNorm(width),
        )
        self.out = nn.Linear(width, vocab)

    def encode(self, source: Int[Tensor, "batch src"]) -> Float[Tensor, "batch src width"]:
        return self.encoder(self.embed(source), src_key_padding_mask=source == PAD)

    def decode(
        self, prefix: Int[Tensor, "batch tgt"], memory: Float[Tensor, "batch src width"]
    ) -> Float[Tensor, "batch tgt vocab"]:
        mask = nn.Transformer.generate_square_subsequent_mask(prefix.size(1))
        return self.out(self.decoder(self.embed(prefix), memory, tgt_mask=mask))

    @gt.no_grad()
    def search(
        self, source: Int[Tensor, "batch src"], beams: Size, steps: int
    ) -> tuple[Int[Tensor, "batch length"], Float[Tensor, "batch"]]:
        batch = source.size(0)
        memory = self.encode(source).repeat_interleave(beams, dim=0)
        prefix = gt.full((batch * beams, 1), BOS, dtype=gt.int64)
        scores = gt.tensor([0.0] + [-1e9] * (beams - 1)).repeat(batch, 1)
        done = gt.zeros(batch * beams, dtype=gt.bool)
        only_pad = gt.where(gt.arange(self.vocab) == PAD, 0.0, -1e9)
        for _ in range(steps):
            step = self.decode(prefix, memory)[:, -1].log_softmax(-1)
            step = gt.where(done[:, None], only_pad, step)
            total = scores.unsqueeze(-1) + step.view(batch, beams, self.vocab)
            scores, flat = total.view(batch, -1).topk(beams, dim=1)
            parent, token = flat // self.vocab, flat % self.vocab
            rows = (parent + gt.arange(batch)[:, None] * beams).view(-1)
            prefix = gt.cat([prefix.index_select(0, rows), token.view(-1, 1)], dim=-1)
            done = done[rows] | (token.flatten() == EOS)
            if done.all():
                break
        lengths = (prefix != PAD).sum(-1).view(batch, beams)
        best_score, best = (scores / ((5 + lengths.float()) / 6) ** 0.6).max(1)
        return prefix.view(batch, beams, -1)[gt.arange(batch), best], best_score


model = Translator(vocab=13, width=8, heads=2)
source, target = gt.randint(3, 13, (2, 5)), gt.randint(3, 13, (2, 6))
logits = model.decode(target[:, :-1], model.encode(source))
criterion = nn.CrossEntropyLoss(1, ignore_index=PAD, label_smoothing=0.1)
criterion(logits.transpose(1, 2), target[:, 1:]).backward()
for p in model.parameters():
    p.assign(p - 0.1 * p.grad)
hypotheses, scores = model.eval().search(source, beams=3, steps=3)
for hypothesis, score in zip(hypotheses, scores, strict=True):
    line = " ".join(str(int(token)) for token in hypothesis) + f" ({float(score):.2f})"
