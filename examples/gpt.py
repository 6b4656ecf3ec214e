"""Train a GPT on the characters of a text, and write more of it through a KV cache."""

from dataclasses import dataclass

import text
from training import Options, train

import gradten as gt
from gradten import Float, Int64, Size, Tensor, distributed, nn

# One layer's keys and values, before and after it has read `seq` more characters.
Cache = tuple[
    Float[Tensor, "batch heads past width//heads"],
    Float[Tensor, "batch heads past width//heads"],
]
Extended = tuple[
    Float[Tensor, "batch heads past+seq width//heads"],
    Float[Tensor, "batch heads past+seq width//heads"],
]


@dataclass
class Settings(Options):
    file: str | None = None
    encoding: str = "utf-8"
    steps: int = 1500
    rate: float = 0.005
    batch: Size = 16
    context: Size = 64
    width: Size = 96
    heads: Size = 4
    layers: int = 3
    sample: int = 400


class Attention(nn.Module):
    def __init__(self, width: Size, heads: Size) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(
        self, x: Float[Tensor, "batch seq width"], cache: Cache | None
    ) -> tuple[Float[Tensor, "batch seq width"], Extended]:
        q, k, v = gt.rearrange(self.qkv(x), "b t (n h c) -> n b h t c", n=3, h=self.heads).unbind(0)
        if cache is not None:
            k = gt.cat([cache[0], k], 2)
            v = gt.cat([cache[1], v], 2)

        scores = (q @ k.mT * q.size(-1) ** -0.5).named("batch", "heads", "query", "key")
        queries, keys = scores.size("query"), scores.size("key")
        future = gt.ones(queries, keys, dtype=gt.bool, device=x.device).triu(keys - queries + 1)
        weights = gt.softmax(scores.masked_fill(future, float("-inf")), "key").unnamed()
        return self.out(gt.rearrange(weights @ v, "b h t c -> b t (h c)")), (k, v)


class Block(nn.Module):
    def __init__(self, width: Size, heads: Size) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = Attention(width, heads)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.GELU(),
            nn.Linear(4 * width, width),
        )

    def forward(
        self, x: Float[Tensor, "batch seq width"], cache: Cache | None
    ) -> tuple[Float[Tensor, "batch seq width"], Extended]:
        attended, extended = self.attention(self.norm(x), cache)
        x = x + attended
        return x + self.mlp(x), extended


class GPT(nn.Module):
    def __init__(self, vocab: Size, context: Size, width: Size, heads: Size, layers: int) -> None:
        super().__init__()
        self.context = context
        self.tokens = gt.parameter(0.05 * gt.randn(vocab, width))
        self.positions = gt.parameter(0.05 * gt.randn(context, width))
        self.blocks = nn.ModuleList([Block(width, heads) for _ in range(layers)])
        self.norm = nn.LayerNorm(width)

    def forward(
        self, ids: Int64[Tensor, "batch seq"], caches: list[Cache] | None = None
    ) -> tuple[Float[Tensor, "batch seq vocab"], list[Extended]]:
        """The logits of what follows each character, and the caches for the next call."""
        past = 0 if caches is None else caches[0][0].size("past")
        x = gt.embedding(self.tokens, ids) + self.positions[past : past + ids.size("seq")]
        extended = []
        for layer, block in enumerate(self.blocks):
            x, cache = block(x, None if caches is None else caches[layer])
            extended.append(cache)
        return self.norm(x) @ self.tokens.mT, extended

    def loss(self, run: Int64[Tensor, "batch context+1"]) -> Float[Tensor, ""]:
        logits, _ = self(run[:, :-1])
        return gt.cross_entropy(logits, run[:, 1:], -1)

    def write(self, prompt: list[int], length: int, cached: bool = True) -> list[int]:
        """Draw characters one by one. With `cached`, the model reads each once per window."""
        written = list(prompt)
        start, seen, caches = 0, 0, None
        for _ in range(length):
            if len(written) - start > self.context:
                # The positions have run out: read the latest half window afresh.
                start, caches = len(written) - (self.context + 1) // 2, None
            unread = written[seen:] if caches else written[start:]
            ids = gt.tensor([unread], device=self.tokens.device).checked("1 unread")
            logits, extended = self(ids, caches)
            seen, caches = len(written), extended if cached else None
            written.append(int(gt.multinomial(gt.softmax(logits[0, -1] / 0.7, 0), 1)))
        return written[len(prompt) :]


def main(settings: Settings) -> None:
    settings.start()
    if settings.width % settings.heads:
        raise SystemExit("--width must be a multiple of --heads")
    if settings.batch % distributed.world_size():
        raise SystemExit("--batch must be a multiple of the number of ranks")
    batch, context = settings.batch, settings.context
    content = text.read(settings.file, context + 1, settings.encoding)
    corpus = text.Corpus(content, settings.device)
    vocab: Size = corpus.vocab
    model = GPT(vocab, context, settings.width, settings.heads, settings.layers).to(settings.device)

    def next_loss() -> Float[Tensor, ""]:
        # Under mpiexec, all ranks draw the same batch, and each takes its part.
        return model.loss(distributed.shard(corpus.windows(batch, context + 1)))

    train(model, next_loss, settings)
    if distributed.rank() > 0:
        return

    with gt.no_grad():
        loss = model.loss(corpus.windows(16 * batch, context + 1, held_out=True))
        print(f"held-out loss: {loss:.3f} (unigram baseline: {corpus.unigram_loss():.3f})\n")
        prompt = corpus.windows(1, context)[0].tolist()
        text.show(corpus.decode(model.write(prompt, settings.sample)))


if __name__ == "__main__":
    main(Settings.parse(__doc__))
