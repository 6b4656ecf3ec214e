"""The jobs of `jobs.py` that have no pretrained model, in JAX under `jit`."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from jax import numpy as jnp
from whole import inputs
from whole.inputs import Step

Weights = dict[str, Array]

to_numpy = np.asarray


def set_threads(count: int) -> None:
    """JAX has no such setting, and takes a thread for each core that it may use."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:count])


def _linear(weights: Weights, name: str, x: Array) -> Array:
    return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]


def _norm(weights: Weights, name: str, x: Array) -> Array:
    return jax.nn.standardize(x) * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def _gpt(weights: Weights, ids: Array) -> Array:
    linear, norm = partial(_linear, weights), partial(_norm, weights)
    x = weights["tokens.weight"][ids] + weights["positions"]
    for block in (f"blocks.{layer}" for layer in range(inputs.LAYERS)):
        qkv = linear(f"{block}.qkv", norm(f"{block}.first", x))
        q, k, v = (part.reshape(*ids.shape, inputs.HEADS, -1) for part in jnp.split(qkv, 3, -1))
        y = jax.nn.dot_product_attention(q, k, v, is_causal=True)
        x = x + linear(f"{block}.mix", y.reshape(x.shape))
        hidden = linear(f"{block}.up", norm(f"{block}.second", x))
        x = x + linear(f"{block}.down", jax.nn.gelu(hidden, approximate=False))
    return linear("head", norm("norm", x))


def _mlp(weights: Weights, x: Array) -> Array:
    return _linear(weights, "2", jax.nn.relu(_linear(weights, "0", x)))


def _training(model: Callable[..., Array], initial: inputs.Arrays, batch: Any) -> Step:
    def objective(weights: Weights, x: Array, labels: Array) -> Array:
        scores = jax.nn.log_softmax(model(weights, x))
        return -jnp.take_along_axis(scores, labels[..., None], -1).mean()

    @partial(jax.jit, donate_argnums=0)
    def adamw(state: Any, x: Array, labels: Array) -> tuple[Any, Array]:
        count, weights, means, squares = state
        loss, gradients = jax.value_and_grad(objective)(weights, x, labels)
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, gradients)
        squares = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, squares, gradients)

        def moved(weight: Array, mean: Array, square: Array) -> Array:
            size = jnp.sqrt(square / (1 - 0.999**count)) + 1e-8
            return weight - inputs.RATE * (inputs.DECAY * weight + mean / (1 - 0.9**count) / size)

        return (count + 1, jax.tree.map(moved, weights, means, squares), means, squares), loss

    moments = [jax.tree.map(np.zeros_like, initial) for _ in range(2)]
    state, batch = jax.device_put(((np.float32(1), initial, *moments), batch))

    def step() -> Array:
        nonlocal state
        state, loss = adamw(state, *batch)
        return loss.block_until_ready()

    return step


def gpt(scale: int, compiled: bool) -> Step:
    return _training(_gpt, inputs.gpt_weights(), inputs.gpt_batch(scale))


def mlp(scale: int, compiled: bool) -> Step:
    return _training(_mlp, inputs.mlp_weights(), inputs.mlp_batch(scale))


def pointwise(scale: int, compiled: bool) -> Step:
    @jax.jit
    def step(x: Array, gradient: Array) -> tuple[Array, ...]:
        y, pull = jax.vjp(lambda x: jnp.tanh(jax.nn.gelu(x * 1.5 + 0.25, False) * x), x)
        return y, *pull(gradient)

    operands = jax.device_put(inputs.chain_operands(scale))
    return lambda: jax.block_until_ready(step(*operands))
