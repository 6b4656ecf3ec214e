"""`gt.func` and `gt.autograd.functional` beside PyTorch's, on the same source text."""

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_flatten

import gradten as gt

PRELUDE = """
from functools import partial
func, functional, nn = lib.func, lib.autograd.functional, lib.nn
grad, vmap, jacrev, jacfwd = func.grad, func.vmap, func.jacrev, func.jacfwd
layer = lambda w, x: (w @ x).tanh()
both = lambda w, x: (layer(w, x), {"norm": (x * x).sum()})
energy = lambda w, x: layer(w, x).square().sum()
"""

CALLS = [
    "vmap(both, (None, 1), (1, {'norm': 0}))(w, xs.T)",
    "vmap(vmap(layer, (None, 0)), (0, None), chunk_size=2)(ws, xs)",
    "grad(energy, (1, 0))(w, x)",
    "func.grad_and_value(lambda p: (energy(**p), [p['x']]), has_aux=True)({'w': w, 'x': x})",
    "grad(lambda w: vmap(energy, (None, 0))(w, xs).prod())(w)",
    "vmap(grad(energy), (None, 0))(w, xs)",
    "jacrev(both, (0, 1))(w, x)",
    "jacfwd(both, (0, 1))(w, x)",
    "jacfwd(both, 1, has_aux=True)(w, x)",
    "jacrev(lambda p: layer(*p), chunk_size=1)([w, x])",
    "func.hessian(energy, (0, 1))(w, x)",
    "func.hessian(layer, 1)(w, x)",
    "jacfwd(jacrev(jacfwd(energy, 1), 1), 1)(w, x)",
    "func.jvp(both, (w, x), (ws[0], xs[0]))",
    "func.jvp(grad(energy), (w, x), (ws[0], xs[0]))",
    "func.jvp(lambda x: func.jvp(partial(layer, w), (x,), (x,))[1], (x,), (xs[0],))",
    "func.vjp(both, w, x)[1]((w[:, 0], {'norm': x[0]}))",
    "vmap(func.vjp(layer, w, x)[1])(ws[:, :, 0])",
    "functional.jacobian(layer, (w, x))",
    "functional.jacobian(lambda x: (x.sin(), x.sum()), x)",
    "functional.hessian(energy, (w, x))",
    "functional.hessian(lambda x: energy(w, x)[None], x, vectorize=True)",
    "functional.vjp(layer, (w, x), w[:, 0])",
    "functional.vjp(energy, (w, x))",
    "functional.jvp(layer, (w, x), (ws[0], xs[0]))",
    "functional.jvp(lib.sin, x[0])",
    "functional.hvp(energy, (w, x), (ws[0], xs[0]))",
    "functional.vhp(partial(energy, w), x, xs[0])",
]


def arrays(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape) for shape in shapes]


def assert_alike(ours, theirs):
    (actual, structure), (expected, wanted) = tree_flatten(ours), tree_flatten(theirs)
    assert structure == wanted
    for a, b in zip(actual, expected, strict=True):
        assert (a.shape, a.requires_grad) == (b.shape, b.requires_grad)
        np.testing.assert_allclose(a.detach().numpy(), b.detach().numpy(), 1e-8, 1e-10)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_calls(call):
    values = dict(zip(("w", "x", "ws", "xs"), arrays((2, 3), 3, (5, 2, 3), (4, 3)), strict=True))
    found = []
    for lib in (gt, torch):
        scope = {"lib": lib, **{name: lib.tensor(each) for name, each in values.items()}}
        exec(PRELUDE, scope)
        found.append(eval(call, scope))
    assert_alike(*found)


MODELS = {
    "nn.Conv2d(2, 4, 3, 2, 1, groups=2), nn.GroupNorm(2, 4), nn.MaxPool2d(2)": (1, 2, 8, 8),
    "nn.ConvTranspose1d(2, 3, 3, 2), nn.InstanceNorm1d(3, affine=True), nn.PReLU()": (2, 2, 5),
    "nn.Conv3d(1, 2, 2), nn.AvgPool3d(2)": (1, 1, 4, 4, 4),
    "nn.TransformerEncoderLayer(4, 2, 8, 0.0, batch_first=True), nn.RMSNorm(4)": (2, 3, 4),
    "nn.Linear(3, 3), nn.BatchNorm1d(3, track_running_stats=False), nn.GELU()": (4, 3),
}


@pytest.mark.parametrize("layers", MODELS)
@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_per_sample_gradients_and_ensembles(layers):
    torch.manual_seed(0)
    models = {lib: eval(f"nn.Sequential({layers}).double()", {"nn": lib.nn}) for lib in (gt, torch)}
    state = {name: p.detach().numpy() for name, p in models[torch].named_parameters()}
    (inputs,), found = arrays((3, *MODELS[layers])), []
    for lib, model in models.items():
        x, parameters = lib.tensor(inputs), {name: lib.tensor(p) for name, p in state.items()}

        def loss(parameters, x, lib=lib, model=model):
            return lib.func.functional_call(model, parameters, x).sin().sum()

        stacked = {name: lib.stack([p, -p, 2 * p]) for name, p in parameters.items()}
        found.append(
            [
                lib.vmap(lib.func.grad(loss), (None, 0))(parameters, x),
                lib.vmap(lib.func.grad(loss), (0, None))(stacked, x[0]),
                lib.func.grad(lambda p, x=x, lib=lib, f=loss: lib.vmap(f)(p, x).sum())(stacked),
            ]
        )
    assert_alike(*found)
