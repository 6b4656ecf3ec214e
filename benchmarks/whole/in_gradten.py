"""The jobs in gradten. The pretrained models are the examples'."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gradten as gt
from gradten import Float, Int64, Size, Tensor, nn
from whole import inputs
from whole.inputs import Step

sys.path.append(str(Path(__file__).parents[2] / "examples"))

set_threads = gt.set_num_threads


class Block(nn.Module):
    def __init__(self, width: Size, heads: Size) -> None:
        self.heads = heads
        self.first, self.second = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Float[Tensor, "batch seq width"]) -> Float[Tensor, "batch seq width"]:
        q, k, v = (
            gt.rearrange(part, "b t (h c) -> b h t c", h=self.heads)
            for part in self.qkv(self.first(x)).chunk(3, -1)
        )
        y = gt.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(gt.rearrange(y, "b h t c -> b t (h c)"))
        return x + self.down(gt.gelu(self.up(self.second(x))))


class GPT(nn.Module):
    def __init__(self, vocab: Size, context: Size, width: Size, heads: Size, layers: int) -> None:
        self.tokens = nn.Embedding(vocab, width)
        self.positions = gt.parameter(gt.zeros(context, width))
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(layers)))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, vocab)

    def forward(self, ids: Int64[Tensor, "batch context"]) -> Float[Tensor, "batch context vocab"]:
        return self.head(self.norm(self.blocks(self.tokens(ids) + self.positions)))


def _bound(function: Callable[..., Any], compiled: bool, *operands: Tensor) -> Step:
    return partial(gt.compile(function) if compiled else function, *operands)


def _training(model: Any, weights: inputs.Arrays, batch: tuple[Any, ...], compiled: bool) -> Step:
    model.load_state_dict({name: gt.from_numpy(array) for name, array in weights.items()})
    optimizer = gt.optim.AdamW(model.parameters(), inputs.RATE, weight_decay=inputs.DECAY)

    def step(x: Tensor, labels: Tensor) -> Tensor:
        optimizer.zero_grad()
        loss = gt.cross_entropy(model(x), labels, -1)
        loss.backward()
        optimizer.step()
        return loss

    return _bound(step, compiled, *map(gt.from_numpy, batch))


def gpt(scale: int, compiled: bool) -> Step:
    model = GPT(inputs.VOCAB, inputs.CONTEXT, inputs.WIDTH, inputs.HEADS, inputs.LAYERS)
    return _training(model, inputs.gpt_weights(), inputs.gpt_batch(scale), compiled)


def mlp(scale: int, compiled: bool) -> Step:
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    return _training(model, inputs.mlp_weights(), inputs.mlp_batch(scale), compiled)


def distilgpt2(scale: int, compiled: bool) -> Step:
    import gpt2

    model = gpt2.load(inputs.GPT2)
    model.config.eos_token_id = None
    return partial(model.generate, inputs.PROMPT, inputs.NEW_TOKENS)


def minilm(scale: int, compiled: bool, sentences: inputs.Sentences = inputs.sentences) -> Step:
    import bert

    ids, mask = map(gt.from_numpy, sentences(scale))
    return _bound(bert.load(inputs.MINILM).embed, compiled, ids, mask == 1)


minilm_one = partial(minilm, sentences=inputs.one_sentence)


def resnet18(scale: int, compiled: bool) -> Step:
    import resnet

    return _bound(resnet.load(inputs.RESNET), compiled, gt.from_numpy(inputs.images(scale)))


def pointwise(scale: int, compiled: bool) -> Step:
    def step(x: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
        y = gt.tanh(gt.gelu(x * 1.5 + 0.25) * x)
        return y, gt.grad(y, x, gradient)

    x, gradient = inputs.chain_operands(scale)
    return _bound(step, compiled, gt.from_numpy(x, requires_grad=True), gt.from_numpy(gradient))


def prime(job: str) -> None:
    """Load Numba, as the first large operation does."""
    gt.relu(gt.ones(1 << 14))


def to_numpy(x: Tensor) -> Any:
    return x.numpy()
