"""The sizes, weights and data that every library is given, as NumPy arrays."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
Step = Callable[[], Any]
"""One run of a job. It gives a tensor, a tuple of them, or a list of numbers."""

Sentences = Callable[[int], tuple[NDArray[Any], NDArray[Any]]]

LAYERS, WIDTH, HEADS, VOCAB, CONTEXT = 4, 128, 4, 256, 128
RATE, DECAY = 1e-3, 1e-2
GPT2, MINILM = "distilbert/distilgpt2", "sentence-transformers/all-MiniLM-L6-v2"
RESNET, MINILM_ONNX = "timm/resnet18.a1_in1k", "Xenova/all-MiniLM-L6-v2"
PROMPT, NEW_TOKENS = [464, 3139, 286, 4881, 318], 64  # "The capital of France is"


def _random(*shape: int, seed: int = 0) -> NDArray[Any]:
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def _linear(name: str, inputs: int, outputs: int) -> Arrays:
    seed = int.from_bytes(name.encode())
    weight = _random(outputs, inputs, seed=seed) / (3 * inputs) ** 0.5
    return {f"{name}.weight": weight, f"{name}.bias": 0.02 * _random(outputs, seed=seed)}


def _norm(name: str) -> Arrays:
    return {f"{name}.weight": np.ones(WIDTH, "f4"), f"{name}.bias": np.zeros(WIDTH, "f4")}


def gpt_weights() -> Arrays:
    weights = {"tokens.weight": _random(VOCAB, WIDTH), "positions": 0.1 * _random(CONTEXT, WIDTH)}
    for block in (f"blocks.{layer}" for layer in range(LAYERS)):
        weights |= _norm(f"{block}.first") | _norm(f"{block}.second")
        weights |= _linear(f"{block}.qkv", WIDTH, 3 * WIDTH) | _linear(f"{block}.mix", WIDTH, WIDTH)
        weights |= _linear(f"{block}.up", WIDTH, 4 * WIDTH)
        weights |= _linear(f"{block}.down", 4 * WIDTH, WIDTH)
    return weights | _norm("norm") | _linear("head", WIDTH, VOCAB)


def gpt_batch(scale: int) -> tuple[NDArray[Any], NDArray[Any]]:
    run = np.random.default_rng(0).integers(0, VOCAB, (16 * scale, CONTEXT + 1))
    return run[:, :-1].copy(), run[:, 1:].copy()


def mlp_weights() -> Arrays:
    return _linear("0", 64, 128) | _linear("2", 128, 10)


def mlp_batch(scale: int) -> tuple[NDArray[Any], NDArray[Any]]:
    return _random(32 * scale, 64), np.random.default_rng(0).integers(0, 10, 32 * scale)


def sentences(scale: int, count: int = 32, longest: int = 128) -> tuple[NDArray[Any], NDArray[Any]]:
    """The padded ids of `count` sentences from Python's manual, and their mask."""
    from pydoc_data.topics import topics

    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    found = re.findall(r"[A-Z][a-z ,]{40,140}\.", " ".join(" ".join(topics.values()).split()))
    tokenizer = Tokenizer.from_file(hf_hub_download(MINILM, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(longest)
    rows = tokenizer.encode_batch(found[:count] * scale)
    return np.array([row.ids for row in rows]), np.array([row.attention_mask for row in rows])


def one_sentence(scale: int) -> tuple[NDArray[Any], NDArray[Any]]:
    return sentences(scale, 1, 16)


def images(scale: int) -> NDArray[Any]:
    return _random(8 * scale, 3, 224, 224)


def chain_operands(scale: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The input, and the gradient at the result."""
    return _random(scale << 22), _random(scale << 22, seed=1)
