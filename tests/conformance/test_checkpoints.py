"""Files and state dicts pass between gradten and PyTorch."""

import pytest
import safetensors.torch
import torch

import gradten as gt
from tests.checkpoints.helpers import DTYPES


@pytest.mark.parametrize("dtype", DTYPES)
def test_tensors_pass_both_ways(tmp_path, dtype):
    matrix = (torch.arange(12).reshape(3, 4) * 1.5).to(getattr(torch, dtype))
    theirs = {"matrix": matrix, "0-d": matrix[1, 1].clone(), "empty": matrix[:0].clone()}
    safetensors.torch.save_file(theirs, tmp_path / "theirs")
    ours = gt.load(tmp_path / "theirs")
    assert {key: (x.dtype.__name__, x.tolist()) for key, x in ours.items()} == {
        key: (dtype, x.tolist()) for key, x in theirs.items()
    }
    gt.save(ours | {"matrix": ours["matrix"].named("a", "b").mT}, tmp_path / "ours")
    back = safetensors.torch.load_file(tmp_path / "ours")
    torch.testing.assert_close(back, theirs | {"matrix": matrix.mT}, rtol=0, atol=0)


def _tied(nn):
    model = nn.Sequential(nn.Embedding(5, 3), nn.Linear(3, 5))
    model[1].weight = model[0].weight
    return model


MODELS = {
    "tied": _tied,
    "repeated": lambda nn: nn.Sequential(*[nn.Linear(2, 2)] * 2),
    "convolution": lambda nn: nn.Sequential(nn.Conv2d(2, 3, 3), nn.BatchNorm2d(3), nn.PReLU()),
    "lstm": lambda nn: nn.LSTM(2, 3, 2, bidirectional=True),
    "attention": lambda nn: nn.MultiheadAttention(4, 2, kdim=3, vdim=5),
    "transformer": lambda nn: nn.TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 8), 2),
    "instance": lambda nn: nn.InstanceNorm1d(3, affine=True, track_running_stats=True),
}


@pytest.mark.parametrize("name", MODELS)
def test_state_dicts_pass_both_ways(tmp_path, name):
    ours, theirs, again = (MODELS[name](nn) for nn in (gt.nn, torch.nn, gt.nn))
    gt.save(ours.state_dict(), tmp_path / "ours")
    theirs.load_state_dict(safetensors.torch.load_file(tmp_path / "ours"))
    safetensors.torch.save_model(theirs, tmp_path / "theirs")
    again.load_state_dict(gt.load(tmp_path / "theirs"))
    values = [{k: x.tolist() for k, x in m.state_dict().items()} for m in (ours, theirs, again)]
    assert values[0] == values[1] == values[2]


@pytest.mark.parametrize("kind", ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"])
def test_every_8_bit_float_loads_exactly(tmp_path, kind):
    theirs = torch.arange(256, dtype=torch.uint8).view(getattr(torch, f"float8_{kind}"))
    safetensors.torch.save_file({"x": theirs}, tmp_path / "x")
    ours = torch.tensor(gt.load(tmp_path / "x")["x"].tolist(), dtype=torch.float64)
    torch.testing.assert_close(ours, theirs.double(), rtol=0, atol=0, equal_nan=True)


def test_the_shards_that_transformers_saves_load(tmp_path):
    import transformers

    config = transformers.BertConfig(
        vocab_size=9, hidden_size=8, num_hidden_layers=2, num_attention_heads=2
    )
    model = transformers.BertModel(config)
    model.save_pretrained(tmp_path, max_shard_size="100KB")
    assert len([*tmp_path.glob("*.safetensors")]) > 2
    assert {key: x.tolist() for key, x in gt.load(tmp_path).items()} == {
        key: x.tolist() for key, x in model.state_dict().items()
    }
