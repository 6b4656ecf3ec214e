"""Continue a text with GPT-2, greedily, through a KV cache."""

from argparse import Namespace
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import pretrained
import text
from pretrained import Checkpoint

import gradten as gt
from gradten import Float, Int64, Size, Tensor, nn

# One layer's keys and values, before and after it has read `seq` more tokens.
Past = Float[Tensor, "batch n_head past n_embd//n_head"]
Present = Float[Tensor, "batch n_head past+seq n_embd//n_head"]
Hidden = Float[Tensor, "batch seq n_embd"]


@dataclass
class Config(pretrained.Record):
    model_type: Literal["gpt2"]
    vocab_size: Size
    n_positions: Size
    n_embd: Size
    n_head: Size
    n_layer: Size
    n_inner: int | None = None
    layer_norm_epsilon: float = 1e-5
    eos_token_id: int | None = None
    activation_function: Literal["gelu_new", "gelu_pytorch_tanh"] = "gelu_new"
    scale_attn_weights: Literal[True] = True
    scale_attn_by_inverse_layer_idx: Literal[False] = False
    tie_word_embeddings: Literal[True] = True

    def __post_init__(self) -> None:
        if self.n_head > 0 and self.n_embd % self.n_head:
            raise ValueError("n_embd must be a multiple of n_head")


class Attention(nn.Module):
    def __init__(self, config: Config) -> None:
        self.heads = config.n_head
        self.c_attn = nn.Linear(config.n_embd, 3 * config.n_embd)
        self.c_proj = nn.Linear(config.n_embd, config.n_embd)

    def forward(
        self, x: Hidden, cache: tuple[Past, Past] | None
    ) -> tuple[Hidden, tuple[Present, Present]]:
        qkv = gt.rearrange(self.c_attn(x), "b t (n h c) -> n b h t c", n=3, h=self.heads)
        q, k, v = qkv.unbind(0)
        mask = None
        if cache is not None:
            k, v = gt.cat([cache[0], k], 2), gt.cat([cache[1], v], 2)
            if (seq := x.size("seq")) > 1:
                mask = gt.ones(seq, k.size(2), dtype=gt.bool, device=x.device).tril(k.size(2) - seq)
        y = gt.scaled_dot_product_attention(q, k, v, mask, is_causal=cache is None)
        return self.c_proj(gt.rearrange(y, "b h t c -> b t (h c)")), (k, v)


class Block(nn.Module):
    def __init__(self, config: Config) -> None:
        inner: Size = config.n_inner or 4 * config.n_embd
        self.ln_1 = nn.LayerNorm(config.n_embd, config.layer_norm_epsilon)
        self.attn = Attention(config)
        self.ln_2 = nn.LayerNorm(config.n_embd, config.layer_norm_epsilon)
        self.c_fc = nn.Linear(config.n_embd, inner)
        self.c_proj = nn.Linear(inner, config.n_embd)

    def forward(
        self, x: Hidden, cache: tuple[Past, Past] | None
    ) -> tuple[Hidden, tuple[Present, Present]]:
        attended, present = self.attn(self.ln_1(x), cache)
        x = x + attended
        return x + self.c_proj(gt.gelu(self.c_fc(self.ln_2(x)), approximate="tanh")), present


class GPT2(nn.Module):
    def __init__(self, config: Config) -> None:
        self.config = config
        self.wte = nn.Embedding(config.vocab_size, config.n_embd)
        self.wpe = nn.Embedding(config.n_positions, config.n_embd)
        self.h = nn.ModuleList([Block(config) for _ in range(config.n_layer)])
        self.ln_f = nn.LayerNorm(config.n_embd, config.layer_norm_epsilon)

    def forward(
        self, ids: Int64[Tensor, "batch seq"], caches: list[tuple[Past, Past]] | None = None
    ) -> tuple[Hidden, list[tuple[Present, Present]]]:
        """The hidden state at each token, and the caches for the next call."""
        past = 0 if caches is None else caches[0][0].size("past")
        x = self.wte(ids) + self.wpe.weight[past : past + ids.size("seq")]
        presents = []
        for layer, block in enumerate(self.h):
            x, present = block(x, None if caches is None else caches[layer])
            presents.append(present)
        return self.ln_f(x), presents

    def logits(self, x: Float[Tensor, "*batch n_embd"]) -> Float[Tensor, "*batch vocab=vocab_size"]:
        return gt.linear(x, self.wte.weight)

    def generate(self, prompt: list[int], tokens: int, stops: Collection[int] = ()) -> list[int]:
        """Pick up to `tokens` likeliest tokens, until one ends the text or is in `stops`."""
        written: list[int] = []
        unread, caches = prompt, None
        while len(written) < tokens:
            ids = gt.tensor([unread], device=self.wte.weight.device).checked("1 unread")
            states, caches = self(ids, caches)
            unread = [int(self.logits(states[0, -1]).argmax("vocab"))]
            if unread[0] in (self.config.eos_token_id, *stops):
                break
            written += unread
        return written


def load(name: str, device: str = "cpu") -> GPT2:
    checkpoint = Checkpoint(name)
    with nn.skip_init():
        model = GPT2(Config.read(checkpoint.path("config.json")))
    checkpoint.load_into(
        model,
        device,
        # Some files hold the causal masks, and the head although it is the embedding.
        unused=r"\.attn\.(masked_)?bias$|^lm_head\.",
        renames={r"^transformer\.|mlp\.": ""},
        transposed=r"\.c_\w+\.weight$",  # They are stored as [inputs, outputs].
    )
    return model


def main(options: Namespace) -> None:
    model = load(options.model, options.device)
    checkpoint = Checkpoint(options.model)
    tokenizer = checkpoint.tokenizer()
    prompt = tokenizer.encode(pretrained.prompt_of(options)).ids
    pretrained.check_length(len(prompt), options.tokens, model.config.n_positions)
    written = model.generate(prompt, options.tokens, checkpoint.stops(model.config.eos_token_id))
    text.show(tokenizer.decode(prompt + written, skip_special_tokens=False))


if __name__ == "__main__":
    parser = pretrained.parser(__doc__, "distilbert/distilgpt2")
    pretrained.add_prompt(parser, "The capital of France is", tokens=20)
    pretrained.run(main, parser)
