"""Hooks, `autograd.Function`, checkpoints and normalized weights behave as PyTorch's do.

Each scenario is one function, which runs on either library and gives values to compare.
"""

import copy
import warnings

import numpy as np
import pytest
import torch
import torch.utils.checkpoint

import gradten as gt


def _random(lib, *shape, seed=0):
    return lib.tensor(np.random.default_rng(seed).normal(size=shape), dtype=lib.float64)


def _seeded(lib, module):
    """The module in float64, with values that depend only on the keys of its state."""
    module = module.double()
    state = {
        key: _random(lib, *x.shape, seed=sum(key.encode())) if x.dtype == lib.float64 else x
        for key, x in module.state_dict().items()
    }
    module.load_state_dict({k: x.abs() if "var" in k else x for k, x in state.items()})
    return module


def _net(lib):
    nn = lib.nn
    return _seeded(lib, nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)))


def _grads(module):
    return {name: p.grad for name, p in module.named_parameters()}


def forward_hooks(lib):
    net, x, log = _net(lib), _random(lib, 5, 3), []
    net[0].register_forward_pre_hook(lambda m, args: args[0] * 2)
    net[0].register_forward_hook(lambda m, args, y: y + 1)
    net[0].register_forward_hook(lambda m, args, y: y * 3, prepend=True)
    net[2].register_forward_hook(lambda m, a, k, y: log.append((a, k, y)), with_kwargs=True)
    net[1].register_forward_pre_hook(lambda m, a, k: ((), {"input": -a[0]}), with_kwargs=True)
    with net.register_forward_hook(lambda m, args, y: y.sum()):
        first = net(x)
    return first, net(x), copy.deepcopy(net)(x), log, len(net[0]._forward_hooks)


def hooks_of_a_failing_call(lib):
    net, log = _net(lib), []
    net.register_forward_hook(lambda m, a, y: log.append(("always", y)), always_call=True)
    net.register_forward_hook(lambda m, a, y: log.append("usually"))
    with pytest.raises(Exception, match=r"(?i)shapes|differ"):
        net(_random(lib, 5, 7))
    return log


def hooks_within_a_transformer(lib):
    layer = _seeded(lib, lib.nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0))
    seen = {}
    for name, child in layer.named_children():
        child.register_forward_hook(lambda m, a, y, name=name: seen.update({name: y}))
    layer.linear1.register_forward_hook(lambda m, a, y: y * 0.5)
    return layer(_random(lib, 3, 2, 4)), seen


def backward_hooks(lib):
    net, log = _net(lib), []
    for layer in net:
        layer.register_full_backward_hook(lambda m, gi, go: log.append((gi, go)))
    net[1].register_full_backward_hook(lambda m, gi, go: (gi[0].clamp(min=0),))
    net[2].register_full_backward_pre_hook(lambda m, go: (go[0] * 2,))
    net(_random(lib, 5, 3)).square().sum().backward()
    return log, _grads(net)


def backward_hooks_of_several_values(lib):
    class Mix(lib.nn.Module):
        def forward(self, a, scale, b, c):
            return a * b * scale, c + a, a.exp()

    mix, log = Mix(), []
    mix.register_full_backward_hook(lambda m, gi, go: log.append((gi, go)))
    a, c = (_random(lib, 2, seed=seed).requires_grad_() for seed in (1, 2))
    first, second, _ = mix(a, 2.0, _random(lib, 2), c)
    (first * second).sum().backward()
    return log, a.grad, c.grad


def tensor_hooks(lib):
    w, log = _random(lib, 3).requires_grad_(), []
    w.register_hook(lambda g: g * 2)
    w.register_post_accumulate_grad_hook(lambda x: log.append(x.grad.clone()))
    for _ in range(2):
        y = w.sin()
        y.retain_grad()
        y.register_hook(lambda g: g.clamp(max=0.1))
        y.register_hook(log.append)
        y.register_hook(lambda g: g + 100).remove()
        (y * y + y[:1]).sum().backward()
    (slope,) = lib.autograd.grad((w**3).sum(), w, create_graph=True)
    return log, w.grad, y.grad, slope, lib.autograd.grad(slope.sum(), w)


def backward_to_some_inputs(lib):
    a, b = (_random(lib, 2, seed=seed).requires_grad_() for seed in (1, 2))
    (a * b).sum().backward(inputs=[a])
    first = a.grad.clone(), b.grad
    lib.autograd.backward([a * b, b.exp().sum()], [_random(lib, 2), None])
    return first, a.grad, b.grad


def _twice(lib, function, *inputs):
    """The results, and their first and second derivatives."""
    results = function(*inputs)
    loss = sum(y.sin().sum() for y in results if y.requires_grad)
    first = lib.autograd.grad(loss, inputs, create_graph=True)
    return results, first, lib.autograd.grad(sum((g * g).sum() for g in first), inputs)


def a_function_of_several_results(lib):
    log = []

    class Split(lib.autograd.Function):
        @staticmethod
        def forward(ctx, x, power, bias, unused):
            grown, order = x.exp(), x.argsort(-1)
            mask = (x > 0).double()
            ctx.power = power
            ctx.save_for_backward(x, None, grown)
            ctx.mark_non_differentiable(mask)
            log.append(ctx.needs_input_grad)
            return grown, x**power + bias, order, mask, x * 0

        @staticmethod
        def backward(ctx, g_grown, g_power, g_order, g_mask, g_zero):
            x, nothing, grown = ctx.saved_tensors
            log.append((nothing, g_order, g_mask, g_zero, x.requires_grad))
            dx = g_grown * grown + g_power * ctx.power * x ** (ctx.power - 1)
            return dx, None, g_power, None

    x, bias = _random(lib, 2, 3).requires_grad_(), _random(lib, 3, seed=1).requires_grad_()
    found = _twice(lib, lambda x, b: Split.apply(x, 3, b, _random(lib, 1))[:4], x, bias)
    return found, log[:2], [y.requires_grad for y in found[0]]


def a_function_with_setup_context(lib):
    class Cube(lib.autograd.Function):
        @staticmethod
        def forward(x, scale=2.0):
            return scale * x**3

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(inputs[0], output)
            ctx.set_materialize_grads(False)

        @staticmethod
        def backward(ctx, g):
            x, y = ctx.saved_tensors
            return None if g is None else 3 * g * y / x, None

    x = _random(lib, 4).requires_grad_()
    return _twice(lib, lambda x: [Cube.apply(x)], x), lib.autograd.gradgradcheck(Cube.apply, x)


def a_function_that_works_in_place(lib):
    class Grow(lib.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mark_dirty(x.exp_())
            ctx.save_for_backward(x)
            return x

        @staticmethod
        def backward(ctx, g):
            return g * ctx.saved_tensors[0]

    def twice_over(x):
        y = x * 0.5
        return Grow.apply(y), y

    return _twice(lib, twice_over, _random(lib, 3).requires_grad_())


def a_function_that_runs_a_pass_of_its_own(lib):
    class Again(lib.autograd.Function):
        @staticmethod
        def forward(ctx, block, x):
            ctx.block = block
            ctx.save_for_backward(x)
            return block(x)

        @staticmethod
        def backward(ctx, g):
            x = ctx.saved_tensors[0].detach().requires_grad_()
            with lib.enable_grad():
                lib.autograd.backward(ctx.block(x), g)
            return None, x.grad

    net, x = _net(lib), _random(lib, 2, 3).requires_grad_()
    Again.apply(net, x).square().sum().backward()
    return x.grad, _grads(net)


def checkpoints(lib):
    net, tools = _net(lib), lib.utils.checkpoint

    def block(x, shift):
        inner = tools.checkpoint_sequential(net, 2, x, use_reentrant=False)
        return {"y": inner * shift}

    def whole(x, weight):
        return tools.checkpoint(block, x, shift=weight.sum(), use_reentrant=False).values()

    results, *gradients = _twice(lib, whole, _random(lib, 5, 3).requires_grad_(), net[0].weight)
    return list(results), gradients


def _trained(lib, layer, x):
    """What a layer gives and holds over two steps of training and one evaluation."""
    layer = _seeded(lib, layer)
    optimizer, found = lib.optim.SGD(layer.parameters(), lr=0.1), [list(layer.state_dict())]
    for _ in range(2):
        optimizer.zero_grad()
        (layer(x) * layer(x).sin()).mean().backward()
        lib.nn.utils.clip_grad_norm_(layer.parameters(), 1.0)
        optimizer.step()
    return [*found, layer.eval()(x), copy.deepcopy(layer.state_dict())]


def older_weight_norm(lib):
    nn, found = lib.nn, []
    for dim in (0, 1, 2, None, -1):
        layer = nn.utils.weight_norm(nn.Conv1d(2, 3, 2), dim=dim)
        found += _trained(lib, layer, _random(lib, 2, 2, 4))
        found.append(nn.utils.remove_weight_norm(layer).state_dict())
    return found


def older_spectral_norm(lib):
    nn, found = lib.nn, []
    for kind in (nn.Conv1d, nn.ConvTranspose1d):
        layer = nn.utils.spectral_norm(kind(2, 3, 2), n_power_iterations=2)
        found += _trained(lib, layer, _random(lib, 2, 2, 4))
        found.append(nn.utils.remove_spectral_norm(layer).state_dict())
    return found


def newer_norms(lib):
    nn, found = lib.nn, []
    for norm in (nn.utils.parametrizations.weight_norm, nn.utils.parametrizations.spectral_norm):
        layer = norm(nn.Linear(3, 4))
        found += [*_trained(lib, layer, _random(lib, 2, 3)), type(layer).__name__]
        found.append(nn.utils.parametrize.remove_parametrizations(layer, "weight").state_dict())
    older = _seeded(lib, nn.utils.weight_norm(nn.Linear(3, 4)))
    newer = nn.utils.parametrizations.weight_norm(nn.Linear(3, 4)).double()
    newer.load_state_dict(older.state_dict())
    return found, newer.weight


def parametrizations(lib):
    nn, tools = lib.nn, lib.nn.utils.parametrize

    class Symmetric(nn.Module):
        def forward(self, x):
            return x.triu() + x.triu(1).mT

        def right_inverse(self, x):
            return x.triu()

    class Positive(nn.Module):
        def forward(self, x):
            return x.exp()

    layer = tools.register_parametrization(_seeded(lib, nn.Linear(3, 3)), "weight", Symmetric())
    found = [layer.weight, layer.parametrizations.weight.original.clone()]
    layer.weight = _random(lib, 3, 3, seed=5)
    found.append(layer.weight)
    tools.register_parametrization(layer, "weight", Positive())
    tools.register_parametrization(layer, "bias", Positive())
    found += _trained(lib, layer, _random(lib, 2, 3))
    tools.remove_parametrizations(layer, "weight", leave_parametrized=False)
    return found, layer.weight, tools.is_parametrized(layer), tools.is_parametrized(layer, "weight")


def parameters_as_a_vector(lib):
    net = _net(lib)
    vector = lib.nn.utils.parameters_to_vector(net.parameters())
    vector.square().sum().backward()
    lib.nn.utils.vector_to_parameters(vector.detach() * 2, net.parameters())
    return vector, _grads(net), net.state_dict()


def orthogonal_weights(lib):
    found = []
    for method in (None, "matrix_exp", "cayley", "householder"):
        for sizes in ((3, 3), (4, 2), (2, 4)):
            layer = _seeded(lib, lib.nn.Linear(*sizes))
            lib.nn.utils.parametrizations.orthogonal(layer, orthogonal_map=method)
            found.append(layer.weight)
            # The columns that complete the base are arbitrary, so both libraries get the same.
            steps = layer.parametrizations.weight
            steps[0].base = lib.eye(max(sizes), dtype=lib.float64)
            steps.original.data += _random(lib, *sizes[::-1]) * (1 - lib.eye(*sizes[::-1]).double())
            layer(_random(lib, 2, sizes[0])).sin().sum().backward()
            found += [layer.weight, _grads(layer), list(layer.state_dict())]
    return found


def packed_sequences(lib):
    rnn, found = lib.nn.utils.rnn, []
    for batch_first in (False, True):
        layer = _seeded(lib, lib.nn.LSTM(2, 3, 2, batch_first=batch_first, bidirectional=True))
        x = _random(lib, *((3, 5) if batch_first else (5, 3)), 2).requires_grad_()
        packed = rnn.pack_padded_sequence(x, lib.tensor([2, 4, 1]), batch_first, False)
        output, state = layer(packed, (_random(lib, 4, 3, 3), _random(lib, 4, 3, 3, seed=1)))
        padded, lengths = rnn.pad_packed_sequence(output, batch_first, -1.0, total_length=6)
        padded.sin().sum().backward()
        found += [packed, output, state, padded, lengths, x.grad, _grads(layer)]
    tokens = rnn.pack_sequence([lib.tensor([1, 2, 3]), lib.tensor([4])])
    return found, tokens, rnn.pad_packed_sequence(rnn.PackedSequence(tokens.data * 2, tokens[1]))


def changed_keys_of_a_load(lib):
    class Renamed(lib.nn.Linear):
        def _load_from_state_dict(self, state_dict, prefix, *rest):
            state_dict[prefix + "weight"] = state_dict.pop(prefix + "kernel").mT
            super()._load_from_state_dict(state_dict, prefix, *rest)

    def rename(state_dict, prefix, *_):
        state_dict[prefix + "bias"] = state_dict.pop(prefix + "shift")

    net = lib.nn.Sequential(Renamed(2, 3)).double()
    net[0]._register_load_state_dict_pre_hook(rename)
    net.load_state_dict(given := {"0.kernel": _random(lib, 2, 3), "0.shift": _random(lib, 3)})
    return net.state_dict(), given


def _assert_same(ours, theirs):
    if isinstance(theirs, torch.Tensor):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours.numpy(), theirs.detach().numpy(), rtol=1e-8, atol=1e-10)
    elif isinstance(theirs, dict):
        assert set(ours) == set(theirs)
        _assert_same([ours[key] for key in theirs], list(theirs.values()))
    elif isinstance(theirs, tuple | list):
        for mine, other in zip(ours, theirs, strict=True):
            _assert_same(mine, other)
    else:
        assert ours == theirs


@pytest.mark.parametrize(
    "scenario",
    [
        *(forward_hooks, hooks_of_a_failing_call, hooks_within_a_transformer),
        *(backward_hooks, backward_hooks_of_several_values, tensor_hooks, backward_to_some_inputs),
        *(a_function_of_several_results, a_function_with_setup_context),
        *(a_function_that_works_in_place, a_function_that_runs_a_pass_of_its_own, checkpoints),
        *(older_weight_norm, older_spectral_norm, newer_norms, parametrizations),
        *(parameters_as_a_vector, orthogonal_weights, packed_sequences, changed_keys_of_a_load),
    ],
)
def test_as_in_pytorch(scenario):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch calls its older `weight_norm` deprecated.
        theirs = scenario(torch)
    _assert_same(scenario(gt), theirs)
