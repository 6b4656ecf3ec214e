"""State dicts of modules, generators and checkpoints."""

import tracemalloc

import numpy as np
import pytest

import gradten as gt
from gradten import nn
from tests.checkpoints.helpers import contents


class Model(nn.Module):
    def __init__(self):
        self.embed = nn.Embedding(6, 4)
        self.norm = nn.BatchNorm1d(4)
        self.blocks = [nn.Linear(4, 4)] * 2
        self.head = nn.Linear(4, 6, bias=False)
        self.head.weight = self.embed.weight
        self.graph = gt.buffer(gt.eye(2).named("a", "b").to_sparse())
        self.table = gt.buffer(gt.ones(2), persistent=False)
        self.plain = gt.arange(1)
        self.norm.parent = self

    def forward(self, tokens):
        x = gt.dropout(self.norm(self.embed(tokens)), 0.2)
        return self.head(self.blocks[1](self.blocks[0](x)))


def _faults(error):
    return dict(error.value.operands)


def test_the_keys_are_each_path_of_the_persistent_state():
    model = Model().to(gt.float64)
    model.table = gt.zeros(2)
    norm = ["weight", "bias", "running_mean", "running_var", "num_batches_tracked"]
    blocks = [f"blocks.{i}.{name}" for i in (0, 1) for name in ("weight", "bias")]
    expected = ["embed.weight", *(f"norm.{name}" for name in norm), *blocks, "head.weight", "graph"]
    assert list(model.state_dict()) == expected
    assert not any(x.requires_grad for x in model.state_dict().values())


def test_two_tensors_under_one_key_are_refused():
    model = nn.Module()
    model.held = {1: gt.parameter(gt.ones(1)), "1": gt.parameter(gt.ones(1))}
    with pytest.raises(gt.StateError, match=r"two tensors have the key 'held\.1'"):
        model.state_dict()


def test_neither_side_sees_later_writes_to_the_other():
    source, target = nn.Linear(2, 2), nn.Linear(2, 2)
    state = source.state_dict()
    before = state["bias"].tolist()
    target.load_state_dict(state)
    for layer in (source, target):
        layer.bias.assign(layer.bias + 1)
    assert state["bias"].tolist() == before
    given = {"weight": gt.ones(2, 2), "bias": gt.ones(2)}
    target.load_state_dict(given)
    given["bias"].assign(gt.zeros(2))
    assert target.bias.tolist() == [1, 1]


def test_tensors_keep_their_identity_and_role():
    source, target = Model(), Model()
    target.norm.freeze()
    target.blocks[0].unfreeze()
    held = list(target.parameters())
    assert target.load_state_dict(source.state_dict()) == ([], [])
    assert contents(target.state_dict()) == contents(source.state_dict())
    assert [*map(id, target.parameters())] == [*map(id, held)]
    target(gt.arange(3)).sum().backward()
    assert (target.norm.weight.grad is None, target.blocks[0].weight.grad is None) == (True, False)


def test_every_fault_is_listed_and_nothing_changes():
    model, state = Model(), Model().state_dict()
    before = contents(model.state_dict())
    del state["norm.bias"]
    state |= {
        "embed.weight": gt.ones(4, 6),
        "norm.weight": gt.ones(4, dtype=gt.float64),
        "norm.running_mean": np.ones(4),
        "norm.running_var": gt.ones(4).to_sparse(),
        "norm.num_batches_tracked": gt.tensor(1.0),
        "blocks.1.bias": gt.ones(4),
        "graph": state["graph"].named("b", "a"),
        "table": gt.ones(2),
    }
    with pytest.raises(gt.StateError, match="does not fit Model: 9 problems") as error:
        model.load_state_dict(state)
    assert _faults(error) == {
        "embed.weight": "expected float32[6, 4], got float32[4, 6]; transpose it with .mT",
        "norm.weight": "expected float32[4], got float64[4]; "
        "to round it, convert it, or give gt.load dtype=gt.float32",
        "norm.bias": "missing",
        "norm.running_mean": "expected a tensor, got a NumPy array; convert it with gt.from_numpy",
        "norm.running_var": "expected float32[4], got float32[4] sparse",
        "norm.num_batches_tracked": "expected int64[], got float32[]",
        "blocks.1.bias": "is tied to blocks.0.bias, but has other values",
        "graph": "expected float32[a=2, b=2] sparse, got float32[b=2, a=2] sparse",
        "table": "unexpected",
    }
    with pytest.raises(gt.StateError, match="7 problems"):
        model.load_state_dict(state, strict=False)
    assert contents(model.state_dict()) == before


def test_a_lenient_load_reports_what_it_passed_over():
    layer = nn.Linear(2, 2)
    result = layer.load_state_dict(
        {"bias": gt.ones(a=2, dtype=gt.bfloat16), "x": gt.ones(1)}, False
    )
    assert (result.missing_keys, result.unexpected_keys) == (["weight"], ["x"])
    assert (layer.bias.tolist(), layer.bias.dtype, layer.bias.names) == (
        [1, 1],
        gt.float32,
        (None,),
    )
    with pytest.raises(gt.ArgumentError, match=r"gt\.load\(path\)"):
        layer.load_state_dict("model.safetensors")


@pytest.mark.parametrize("dropped", ["embed.weight", "head.weight", None])
def test_one_of_tied_keys_is_enough(dropped):
    model, state = Model(), Model().state_dict()
    state |= {key: gt.full((6, 4), np.nan) for key in ("embed.weight", "head.weight")}
    state.pop(dropped, None)
    model.load_state_dict(state)
    assert model.head.weight.isnan().all()
    assert model.head.weight is model.embed.weight


def test_running_out_of_memory_changes_nothing():
    model = nn.Module()
    model.a, model.b = gt.buffer(gt.ones(1)), gt.buffer(gt.ones(1).expand(2**58))
    with pytest.raises(gt.AllocationError):
        model.load_state_dict({"a": gt.zeros(1), "b": gt.ones(1, dtype=gt.float16).expand(2**58)})
    assert model.a.item() == 1


@pytest.mark.parametrize("seed", [None, 0, 2**70])
def test_a_generator_goes_on_where_it_was(seed):
    def draws(generator):
        return [f(3, generator=generator).tolist() for f in (gt.rand, gt.randn)]

    generator, other = gt.Generator(seed), gt.Generator()
    gt.rand(1, generator=generator)  # This leaves half of a 64-bit draw over.
    other.load_state_dict(generator.state_dict())
    assert draws(other) == draws(generator)


@pytest.mark.parametrize(
    "state", [{}, {"pcg64": gt.zeros(6, dtype=gt.int64)}, {"pcg64": gt.ones(6)}]
)
def test_a_generator_refuses_what_is_no_state(state):
    generator = gt.Generator(0)
    with pytest.raises(gt.StateError, match="pcg64"):
        generator.load_state_dict(state)
    assert contents(generator.state_dict()) == contents(gt.Generator(0).state_dict())


def _run(seed):
    gt.manual_seed(seed)
    model, step = Model(), gt.tensor(0)
    return model, step, gt.Checkpoint(model=model, step=step, random=gt.default_generator)


def _train(model, step, until):
    while step.item() < until:
        model.zero_grad()
        tokens = gt.randint(0, 6, 8)
        gt.cross_entropy(model(tokens), tokens, -1).backward()
        for p in model.parameters():
            p.assign(p - 0.1 * p.grad)
        step.assign(step + 1)


def test_a_run_resumes_bit_for_bit(tmp_path):
    model, step, run = _run(0)
    _train(model, step, 3)
    run.save(tmp_path / "run")
    _train(model, step, 7)
    expected = contents(run.state_dict())
    model, step, run = _run(1)
    run.load(tmp_path / "run")
    _train(model, step, 7)
    assert contents(run.state_dict()) == expected


def test_a_model_with_transposed_weights_resumes_bit_for_bit(tmp_path):
    layer, resumed, x = nn.Linear(130, 170), nn.Linear(130, 170), gt.randn(1, 130)
    layer.load_state_dict({"weight": gt.randn(130, 170).mT}, strict=False)
    gt.Checkpoint(layer=layer).save(tmp_path / "run")
    gt.Checkpoint(layer=resumed).load(tmp_path / "run")
    assert resumed(x).tolist() == layer(x).tolist()


def test_a_checkpoint_loads_all_parts_or_none(tmp_path):
    state = _run(0)[2].state_dict()
    del state["random.pcg64"]
    gt.save(state | {"step": gt.ones(1), "step.x": gt.ones(1), "z": gt.ones(1)}, tmp_path / "run")
    model, _, run = _run(1)
    loss = model(gt.arange(3)).sum()
    before = contents(run.state_dict())
    with pytest.raises(gt.StateError) as error:
        run.load(tmp_path / "run")
    assert str(tmp_path / "run") in str(error.value)
    assert list(_faults(error)) == ["step", "step.x", "random.pcg64", "z"]
    assert contents(run.state_dict()) == before
    loss.backward()
    gt.Checkpoint(model=model).load(tmp_path / "run", strict=False)
    assert model.embed.weight.tolist() == state["model.embed.weight"].tolist()


def test_a_part_of_the_users_that_fails_undoes_the_others():
    class Position:
        def state_dict(self):
            return {"at": gt.tensor(0)}

        def load_state_dict(self, state):
            state["at"]

    step = gt.tensor(1)
    with pytest.raises(KeyError):
        gt.Checkpoint(step=step, data=Position()).load_state_dict({"step": gt.tensor(2)})
    assert step.item() == 1


@pytest.mark.parametrize(
    "parts", [{"step": 3}, {"model": {}}, {"model": Model}, {"a.b": gt.ones(1)}]
)
def test_what_is_no_part_is_refused(parts):
    with pytest.raises(gt.ArgumentError, match="Checkpoint"):
        gt.Checkpoint(**parts)


def test_skipped_layers_take_no_memory_and_no_random_numbers():
    nn.Linear(1, 1)
    before = contents(gt.default_generator.state_dict())
    tracemalloc.start()
    try:
        with nn.skip_init():
            model = nn.Sequential(
                nn.Embedding(4096, 1024, padding_idx=0),
                nn.TransformerEncoder(nn.TransformerEncoderLayer(1024, 8), 2),
                nn.LSTM(1024, 1024),
                nn.Conv2d(512, 512, 3),
                nn.PReLU(),
                nn.BatchNorm1d(2),
            )
            for init in (nn.init.trunc_normal_, nn.init.orthogonal_, nn.init.kaiming_normal_):
                init(model[0].weight)
        model.to(gt.bfloat16)
        assert tracemalloc.get_traced_memory()[1] < 3e6
    finally:
        tracemalloc.stop()
    assert contents(gt.default_generator.state_dict()) == before
    assert all(p[(-1,) * p.ndim].isnan() for p in model.parameters())
    assert model[5].running_var.tolist() == [1, 1]
    model[5].reset_parameters()
    model[5].bias.assign(gt.tensor([1, 2], dtype=gt.bfloat16))
    assert (model[5].weight.tolist(), model[5].bias.tolist()) == ([1, 1], [1, 2])


def test_a_dry_run_checks_a_load_and_changes_nothing(tmp_path):
    gt.save(Model().state_dict(), tmp_path / "model")
    model = Model()
    before = contents(model.state_dict())
    with gt.dry_run():
        state = gt.load(tmp_path / "model", device="cuda:3")
        assert str(state["head.weight"].device) == "cuda:3"
        model.load_state_dict(state)
        with pytest.raises(gt.StateError, match="graph  missing"):
            model.load_state_dict({key: x for key, x in state.items() if key != "graph"})
        dry = nn.Linear(2, 2)
    assert contents(model.state_dict()) == before
    with pytest.raises(gt.DryRunError, match="load_state_dict"):
        nn.Linear(2, 2).load_state_dict(dry.state_dict())
    with pytest.raises(gt.DryRunError, match="save"):
        gt.save(dry.state_dict(), tmp_path / "model")
    assert list(gt.load(tmp_path / "model")) == list(state)
    dry.load_state_dict({"weight": gt.eye(2), "bias": gt.ones(2)})
    assert dry(gt.ones(2)).tolist() == [2, 2]
