"""Translate with T5, greedily or by beam search. The prompt begins with the task."""

import math
from argparse import Namespace
from dataclasses import dataclass
from typing import Literal

import pretrained
import text
from pretrained import Checkpoint, InputError

import gradten as gt
from gradten import Float, Int64, Size, Tensor, nn

Hidden = Float[Tensor, "batch seq d_model"]
# Keys or values: of the encoded source, and of the output before and after `seq` more tokens.
Memory = Float[Tensor, "1 num_heads source d_kv"]
Past = Float[Tensor, "batch num_heads past d_kv"]
Present = Float[Tensor, "batch num_heads past+seq d_kv"]
Inherited = Float[Tensor, "beam num_heads past d_kv"]

LONGEST = 4096  # T5 has no limit of its own, but the position bias grows with the square.
RENAMES = {
    r"^(\w+)\.block\.0\..*\.relative_attention_bias": r"\1_bias.table",
    r"(^encoder.*layer\.)1": r"\g<1>2",  # The encoder has no attention to a source.
    r"^(\w+)\.block": r"\1",
    r"\.final_layer_norm": "_norm",
    r"layer\.0\.(SelfAttention\.)?": "attention.",
    r"layer\.1\.(EncDecAttention\.)?": "cross.",
    r"layer\.2\.(DenseReluDense\.)?": "mlp.",
    r"wi_0": "wi",
    r"wi_1": "gate",
}


@dataclass
class Config(pretrained.Record):
    model_type: Literal["t5"]
    vocab_size: Size
    d_model: Size
    d_kv: Size
    d_ff: Size
    num_heads: Size
    num_layers: Size
    num_decoder_layers: int | None = None
    relative_attention_num_buckets: Size = 32
    relative_attention_max_distance: Size = 128
    layer_norm_epsilon: float = 1e-6
    feed_forward_proj: Literal["relu", "gated-gelu"] = "relu"
    tie_word_embeddings: bool = True
    scale_decoder_outputs: bool = True
    decoder_start_token_id: int = 0
    eos_token_id: int = 1

    def __post_init__(self) -> None:
        if not 2 <= self.relative_attention_num_buckets // 2 < self.relative_attention_max_distance:
            raise ValueError("the relative attention has too few buckets, or too short a distance")


class PositionBias(nn.Module):
    """What each head adds to a score, by the distance from the query to the key."""

    def __init__(self, config: Config, causal: bool) -> None:
        self.causal = causal
        self.buckets = config.relative_attention_num_buckets // (1 if causal else 2)
        self.horizon = config.relative_attention_max_distance
        self.table = nn.Embedding(config.relative_attention_num_buckets, config.num_heads)

    def forward(self, queries: Size, keys: Size) -> Float[Tensor, "num_heads queries keys"]:
        places = gt.arange(keys, device=self.table.weight.device)
        ahead = places[None, :] - places[keys - queries :, None]
        # Half the buckets hold one distance each. The others grow wider, up to the horizon.
        distance, exact = ahead.abs(), self.buckets // 2
        scaled = (distance.clamp(min=exact).float() / exact).log() / math.log(self.horizon / exact)
        far = (exact + (scaled * (self.buckets - exact)).long()).clamp(max=self.buckets - 1)
        bucket = gt.where(distance < exact, distance, far)
        if self.causal:
            return self.table(bucket).permute(2, 0, 1).masked_fill(ahead > 0, -math.inf)
        return self.table(bucket + (ahead > 0).long() * self.buckets).permute(2, 0, 1)


class Attention(nn.Module):
    def __init__(self, config: Config) -> None:
        inner = config.num_heads * config.d_kv
        self.heads = config.num_heads
        self.layer_norm = nn.RMSNorm(config.d_model, config.layer_norm_epsilon)
        self.q = nn.Linear(config.d_model, inner, bias=False)
        self.k = nn.Linear(config.d_model, inner, bias=False)
        self.v = nn.Linear(config.d_model, inner, bias=False)
        self.o = nn.Linear(inner, config.d_model, bias=False)

    def split(
        self, x: Float[Tensor, "batch seq num_heads*d_kv"]
    ) -> Float[Tensor, "batch num_heads seq d_kv"]:
        return gt.rearrange(x, "b t (h c) -> b h t c", h=self.heads)

    def merge(self, x: Float[Tensor, "batch num_heads seq d_kv"]) -> Hidden:
        return self.o(gt.rearrange(x, "b h t c -> b t (h c)"))


class SelfAttention(Attention):
    def forward(
        self,
        x: Hidden,
        bias: Float[Tensor, "num_heads seq past+seq"],
        cache: tuple[Past, Past] | None = None,
    ) -> tuple[Hidden, tuple[Present, Present]]:
        y = self.layer_norm(x)
        q, k, v = self.split(self.q(y)), self.split(self.k(y)), self.split(self.v(y))
        if cache is not None:
            k, v = gt.cat([cache[0], k], 2), gt.cat([cache[1], v], 2)
        return x + self.merge(gt.scaled_dot_product_attention(q, k, v, bias, scale=1.0)), (k, v)


class CrossAttention(Attention):
    def remember(self, source: Float[Tensor, "1 source d_model"]) -> tuple[Memory, Memory]:
        return self.split(self.k(source)), self.split(self.v(source))

    def forward(self, x: Hidden, memory: tuple[Memory, Memory]) -> Hidden:
        q = self.split(self.q(self.layer_norm(x)))
        return x + self.merge(gt.scaled_dot_product_attention(q, *memory, scale=1.0))


class MLP(nn.Module):
    def __init__(self, config: Config) -> None:
        gated = config.feed_forward_proj == "gated-gelu"
        self.layer_norm = nn.RMSNorm(config.d_model, config.layer_norm_epsilon)
        self.wi = nn.Linear(config.d_model, config.d_ff, bias=False)
        self.gate = nn.Linear(config.d_model, config.d_ff, bias=False) if gated else None
        self.wo = nn.Linear(config.d_ff, config.d_model, bias=False)

    def forward(self, x: Hidden) -> Hidden:
        y = self.layer_norm(x)
        if self.gate is None:
            return x + self.wo(gt.relu(self.wi(y)))
        return x + self.wo(gt.gelu(self.wi(y), approximate="tanh") * self.gate(y))


class EncoderBlock(nn.Module):
    def __init__(self, config: Config) -> None:
        self.attention, self.mlp = SelfAttention(config), MLP(config)


class DecoderBlock(nn.Module):
    def __init__(self, config: Config) -> None:
        self.attention = SelfAttention(config)
        self.cross = CrossAttention(config)
        self.mlp = MLP(config)


class T5(nn.Module):
    def __init__(self, config: Config) -> None:
        self.config = config
        self.shared = nn.Embedding(config.vocab_size, config.d_model)
        self.encoder_bias = PositionBias(config, causal=False)
        self.encoder = nn.ModuleList([EncoderBlock(config) for _ in range(config.num_layers)])
        self.encoder_norm = nn.RMSNorm(config.d_model, config.layer_norm_epsilon)
        self.decoder_bias = PositionBias(config, causal=True)
        layers = config.num_decoder_layers or config.num_layers
        self.decoder = nn.ModuleList([DecoderBlock(config) for _ in range(layers)])
        self.decoder_norm = nn.RMSNorm(config.d_model, config.layer_norm_epsilon)
        tied = config.tie_word_embeddings and config.scale_decoder_outputs
        self.lm_head = None if tied else nn.Linear(config.d_model, config.vocab_size, bias=False)

    def encode(self, ids: Int64[Tensor, "1 source"]) -> list[tuple[Memory, Memory]]:
        """The keys and values by which each layer of the decoder reads the source."""
        x, bias = self.shared(ids), self.encoder_bias(ids.size("source"), ids.size("source"))
        for block in self.encoder:
            x, _ = block.attention(x, bias)
            x = block.mlp(x)
        x = self.encoder_norm(x)
        return [block.cross.remember(x) for block in self.decoder]

    def forward(
        self,
        ids: Int64[Tensor, "batch seq"],
        memories: list[tuple[Memory, Memory]],
        caches: list[tuple[Past, Past]] | None = None,
    ) -> tuple[Float[Tensor, "batch seq vocab=vocab_size"], list[tuple[Present, Present]]]:
        """The logits of what follows each token of the output, and the caches for the next call."""
        past = 0 if caches is None else caches[0][0].size("past")
        x, bias = self.shared(ids), self.decoder_bias(ids.size("seq"), past + ids.size("seq"))
        presents = []
        for layer, block in enumerate(self.decoder):
            x, present = block.attention(x, bias, None if caches is None else caches[layer])
            x = block.mlp(block.cross(x, memories[layer]))
            presents.append(present)
        x = self.decoder_norm(x)
        if self.lm_head is None:
            return gt.linear(x * self.config.d_model**-0.5, self.shared.weight), presents
        return self.lm_head(x), presents

    def inherit(
        self, caches: list[tuple[Past, Past]], parents: Int64[Tensor, "beam"]
    ) -> list[tuple[Inherited, Inherited]]:
        """Give each new beam the cached keys and values of the beam that it continues."""
        return [(k[parents], v[parents]) for k, v in caches]

    def generate(self, prompt: list[int], tokens: int, beams: int = 1) -> list[int]:
        """The output with the best mean log probability found. With one beam this is greedy."""
        device, vocab = self.shared.weight.device, self.config.vocab_size
        memories = self.encode(gt.tensor([prompt], device=device).checked("1 source"))
        # A running beam is its log probability, its tokens, and its parent's place in the caches.
        running = [(0.0, [self.config.decoder_start_token_id], 0)]
        finished: list[tuple[float, list[int]]] = []
        caches = None
        for length in range(1, tokens + 1):
            sums = gt.tensor([[score] for score, _, _ in running], device=device).checked("beam 1")
            links = [[path[-1], parent] for _, path, parent in running]
            ids, parents = gt.tensor(links, device=device).checked("beam 2").unbind(1)
            inherited = None if caches is None else self.inherit(caches, parents)
            logits, caches = self(ids[:, None], memories, inherited)
            totals = (sums + gt.log_softmax(logits[:, 0], "vocab")).flatten()
            # Each beam may end here, so twice as many candidates leave enough that go on.
            count: Size = min(2 * beams, len(totals))
            scores, picks = totals.topk(count, 0)
            longer = []
            for rank, (score, pick) in enumerate(zip(scores.tolist(), picks.tolist(), strict=True)):
                parent, token = divmod(pick, vocab)
                path = [*running[parent][1], token]
                if token != self.config.eos_token_id and length < tokens:
                    longer.append((score, path, parent))
                elif rank < beams:
                    finished.append((score / length, path))
            running, finished = longer[:beams], sorted(finished, reverse=True)[:beams]
            to_beat = finished[-1][0] if len(finished) == beams else -math.inf
            if not running or running[0][0] / length <= to_beat:
                break
        return finished[0][1][1:]


def load(name: str, device: str = "cpu") -> T5:
    checkpoint = Checkpoint(name)
    with nn.skip_init():
        model = T5(Config.read(checkpoint.path("config.json")))
    # Some files repeat the embedding, and hold a bias for the source that was never used.
    unused = r"embed_tokens|EncDecAttention\.relative" + ("" if model.lm_head else "|lm_head")
    if len(stops := checkpoint.stops(model.config.eos_token_id)) > 1:
        reason = f"several tokens that end a text are not supported: {sorted(stops)}"
        raise pretrained.InputError(f"{name}: with generation_config.json, {reason}")
    checkpoint.load_into(model, device, renames=RENAMES, unused=unused)
    return model


def main(options: Namespace) -> None:
    if not (source := pretrained.prompt_of(options)).strip():
        raise InputError("the prompt is empty")
    model = load(options.model, options.device)
    tokenizer = Checkpoint(options.model).tokenizer()
    prompt = tokenizer.encode(source).ids
    pretrained.check_length(len(prompt), options.tokens, LONGEST)
    text.show(tokenizer.decode(model.generate(prompt, options.tokens, options.beams)))


if __name__ == "__main__":
    parser = pretrained.parser(__doc__, "google-t5/t5-small")
    pretrained.add_prompt(parser, "translate English to German: The house is old.", tokens=64)
    parser.add_argument("--beams", type=pretrained.positive, default=1, help="default: 1, greedy")
    pretrained.run(main, parser)
