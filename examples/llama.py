"""Chat with a Llama. Without a prompt, each line of the standard input is a turn."""

import math
from argparse import Namespace
from dataclasses import dataclass
from typing import Literal

import pretrained
import text
from pretrained import Checkpoint

import gradten as gt
from gradten import Float, Int64, Size, Tensor, nn

Hidden = Float[Tensor, "batch seq hidden_size"]
Angles = Float[Tensor, "2 seq head_dim//2"]  # The cosines and sines that rotate each token.
# One layer's keys and values, before and after it has read `seq` more tokens.
Past = Float[Tensor, "batch num_key_value_heads past head_dim"]
Present = Float[Tensor, "batch num_key_value_heads past+seq head_dim"]


@dataclass
class Rope:
    """Llama 3 slows the slowest rotations down by `factor`, to reach a longer context."""

    rope_type: Literal["default", "llama3"]
    rope_theta: float | None = None
    factor: float = 1.0
    low_freq_factor: float = 1.0
    high_freq_factor: float = 4.0
    original_max_position_embeddings: int = 8192


@dataclass
class Config(pretrained.Record):
    model_type: Literal["llama"]
    vocab_size: Size
    hidden_size: Size
    intermediate_size: Size
    num_hidden_layers: Size
    max_position_embeddings: Size
    num_attention_heads: Size
    num_key_value_heads: Size = 0
    head_dim: Size = 0
    rms_norm_eps: float = 1e-6
    rope_theta: float = 10_000.0
    rope_scaling: Rope | None = None
    rope_parameters: Rope | None = None
    tie_word_embeddings: bool = False
    eos_token_id: int | list[int] | None = 2
    hidden_act: Literal["silu"] = "silu"
    attention_bias: Literal[False] = False
    mlp_bias: Literal[False] = False
    rope_interleaved: Literal[False] = False
    quantization_config: None = None

    def __post_init__(self) -> None:
        heads = max(self.num_attention_heads, 1)
        self.num_key_value_heads = self.num_key_value_heads or heads
        self.head_dim = self.head_dim or self.hidden_size // heads
        if heads % self.num_key_value_heads or self.head_dim % 2:
            raise ValueError("the heads must form equal groups, and head_dim must be even")


class Rotations(nn.Module):
    def __init__(self, config: Config) -> None:
        self.rope = config.rope_parameters or config.rope_scaling or Rope("default")
        self.theta = self.rope.rope_theta or config.rope_theta
        self.head_dim = config.head_dim

    def forward(self, x: Hidden, past: Size) -> Angles:
        """The angles are computed in float32: bfloat16 cannot tell position 256 from 257."""
        pairs = gt.arange(self.head_dim // 2, dtype=gt.float32, device=x.device)
        rates = 1 / self.theta ** (2 * pairs / self.head_dim)
        if self.rope.rope_type == "llama3":
            low, high = self.rope.low_freq_factor, self.rope.high_freq_factor
            rounds = rates * (self.rope.original_max_position_embeddings / math.tau)
            kept = ((rounds - low) / (high - low)).clamp(0, 1)
            rates = rates * (kept + (1 - kept) / self.rope.factor)
        places = past + gt.arange(x.size("seq"), dtype=gt.float32, device=x.device)
        angles = gt.outer(places, rates)
        return gt.stack([angles.cos(), angles.sin()]).to(x.dtype)


class Attention(nn.Module):
    def __init__(self, config: Config) -> None:
        width, self.head_dim = config.hidden_size, config.head_dim
        queries = config.num_attention_heads * config.head_dim
        keys = config.num_key_value_heads * config.head_dim
        self.q_proj = nn.Linear(width, queries, bias=False)
        self.k_proj = nn.Linear(width, keys, bias=False)
        self.v_proj = nn.Linear(width, keys, bias=False)
        self.o_proj = nn.Linear(queries, width, bias=False)

    def rotate(
        self, x: Float[Tensor, "batch heads seq head_dim"], angles: Angles
    ) -> Float[Tensor, "batch heads seq head_dim"]:
        """Rotate pairs of features by `angles`. A pair has one feature from each half."""
        (cos, sin), (a, b) = angles.unbind(0), x.chunk(2, -1)
        return gt.cat([a * cos - b * sin, b * cos + a * sin], -1)

    def forward(
        self, x: Hidden, angles: Angles, cache: tuple[Past, Past] | None
    ) -> tuple[Hidden, tuple[Present, Present]]:
        q = gt.rearrange(self.q_proj(x), "b t (h c) -> b h t c", c=self.head_dim)
        k = gt.rearrange(self.k_proj(x), "b t (h c) -> b h t c", c=self.head_dim)
        v = gt.rearrange(self.v_proj(x), "b t (h c) -> b h t c", c=self.head_dim)
        q, k = self.rotate(q, angles), self.rotate(k, angles)
        mask = None
        if cache is not None:
            k, v = gt.cat([cache[0], k], 2), gt.cat([cache[1], v], 2)
            if (seq := x.size("seq")) > 1:
                mask = gt.ones(seq, k.size(2), dtype=gt.bool, device=x.device).tril(k.size(2) - seq)
        y = gt.scaled_dot_product_attention(q, k, v, mask, is_causal=cache is None, enable_gqa=True)
        return self.o_proj(gt.rearrange(y, "b h t c -> b t (h c)")), (k, v)


class Layer(nn.Module):
    def __init__(self, config: Config) -> None:
        width, inner = config.hidden_size, config.intermediate_size
        self.input_layernorm = nn.RMSNorm(width, config.rms_norm_eps)
        self.self_attn = Attention(config)
        self.post_attention_layernorm = nn.RMSNorm(width, config.rms_norm_eps)
        self.gate_proj = nn.Linear(width, inner, bias=False)
        self.up_proj = nn.Linear(width, inner, bias=False)
        self.down_proj = nn.Linear(inner, width, bias=False)

    def forward(
        self, x: Hidden, angles: Angles, cache: tuple[Past, Past] | None
    ) -> tuple[Hidden, tuple[Present, Present]]:
        attended, present = self.self_attn(self.input_layernorm(x), angles, cache)
        x = x + attended
        y = self.post_attention_layernorm(x)
        return x + self.down_proj(gt.silu(self.gate_proj(y)) * self.up_proj(y)), present


class Llama(nn.Module):
    def __init__(self, config: Config) -> None:
        width, vocab = config.hidden_size, config.vocab_size
        self.config = config
        self.embed_tokens = nn.Embedding(vocab, width)
        self.rotations = Rotations(config)
        self.layers = nn.ModuleList([Layer(config) for _ in range(config.num_hidden_layers)])
        self.norm = nn.RMSNorm(width, config.rms_norm_eps)
        tied = config.tie_word_embeddings
        self.lm_head = None if tied else nn.Linear(width, vocab, bias=False)

    def forward(
        self, ids: Int64[Tensor, "batch seq"], caches: list[tuple[Past, Past]] | None = None
    ) -> tuple[Hidden, list[tuple[Present, Present]]]:
        """The hidden state at each token, and the caches for the next call."""
        x = self.embed_tokens(ids)
        angles = self.rotations(x, 0 if caches is None else caches[0][0].size("past"))
        presents = []
        for index, layer in enumerate(self.layers):
            x, present = layer(x, angles, None if caches is None else caches[index])
            presents.append(present)
        return self.norm(x), presents

    def logits(
        self, x: Float[Tensor, "*batch hidden_size"]
    ) -> Float[Tensor, "*batch vocab=vocab_size"]:
        return gt.linear(x, self.embed_tokens.weight) if self.lm_head is None else self.lm_head(x)

    def generate(self, prompt: list[int], tokens: int, stops: set[int]) -> list[int]:
        """Pick the likeliest next token, `tokens` times or until it is one of `stops`."""
        written: list[int] = []
        unread, caches = prompt, None
        while len(written) < tokens:
            ids = gt.tensor([unread], device=self.norm.weight.device).checked("1 unread")
            states, caches = self(ids, caches)
            unread = [int(self.logits(states[0, -1]).argmax("vocab"))]
            if stops.intersection(unread):
                break
            written += unread
        return written


def load(name: str, device: str = "cpu", dtype: gt.DType = gt.float32) -> Llama:
    checkpoint = Checkpoint(name)
    with nn.skip_init():
        model = Llama(Config.read(checkpoint.path("config.json")))
    unused = r"\.inv_freq$" + ("" if model.lm_head else "|^lm_head")
    checkpoint.load_into(model, device, dtype, renames={r"^model\.|mlp\.": ""}, unused=unused)
    return model


def main(options: Namespace) -> None:
    dtype = gt.bfloat16 if options.dtype == "bfloat16" else gt.float32
    is_chat = options.prompt is None and options.file is None
    given = None if is_chat else pretrained.prompt_of(options)
    model = load(options.model, options.device, dtype)
    checkpoint = Checkpoint(options.model)
    chat = pretrained.Chat(checkpoint)
    stops = chat.stops | checkpoint.stops(model.config.eos_token_id)
    if options.system:
        chat.say("system", options.system)
    for turn in pretrained.input_lines(options.encoding) if given is None else [given]:
        chat.say("user", turn)
        prompt = chat.prompt()
        pretrained.check_length(len(prompt), options.tokens, model.config.max_position_embeddings)
        answer = chat.tokenizer.decode(model.generate(prompt, options.tokens, stops))
        chat.say("assistant", answer)
        text.show(answer)


if __name__ == "__main__":
    parser = pretrained.parser(__doc__, "HuggingFaceTB/SmolLM2-135M-Instruct")
    pretrained.add_prompt(parser, None, tokens=128)
    parser.add_argument("--system", type=pretrained.utf8, metavar="TEXT", help="a system message")
    parser.add_argument("--dtype", choices=["float32", "bfloat16"], default="float32")
    pretrained.run(main, parser)
