"""What layers and initialisers do, beyond their types. PyTorch checks the values elsewhere."""

import copy
import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import gradten as gt
from gradten import nn
from tests.emulator.fixtures import gpu as gpu
from tests.nn.layers import each_row
from tests.ops.running import flat


def assert_close(actual, expected, tolerance=1e-5):
    a, b = (x.to(gt.float64).numpy() for x in (actual, expected))
    np.testing.assert_allclose(a, b, tolerance, tolerance, equal_nan=False, strict=True)


@each_row()
def test_each_parameter_gets_a_gradient_and_a_copy_computes_the_same(row):
    layer = row.layer().eval()
    results = [y for y in flat(layer(**row.inputs())) if y is not None]
    sum(y.sum() for y in results if y.requires_grad).backward()
    assert all(x.grad.shape == x.shape for x in layer.parameters())
    assert repr(layer).startswith(f"{row.name}(")
    half = copy.deepcopy(layer).to(gt.float16)
    if "sparse" not in row.source:
        result = flat(half(**row.inputs(dtype="float16")))[0]
        assert result.dtype is gt.float16
        assert_close(result, results[0], 0.02)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: (nn.Dropout(), lambda layer: layer(x)),
        lambda x: (nn.GRU(4, 4, 2, dropout=0.5), lambda layer: layer(x)[0]),
        lambda x: (nn.MultiheadAttention(4, 2, 0.5), lambda layer: layer(x, x, x)[0]),
        lambda x: (nn.MultiheadAttention(4, 2, 0.5), lambda layer: layer(x, x, x, None, False)[0]),
    ],
)
def test_dropout_acts_in_training_only(call):
    gt.manual_seed(0)
    layer, run = call(gt.randn(6, 4))
    assert run(layer).tolist() != run(layer).tolist()
    assert run(layer.eval()).tolist() == run(layer).tolist()


def test_batch_norm_learns_its_statistics_in_training_and_uses_them_in_evaluation():
    norm = nn.BatchNorm1d(1, eps=0, momentum=None)
    assert norm(gt.tensor([[0.0], [2.0]])).tolist() == [[-1], [1]]
    norm(gt.tensor([[2.0], [8.0]]))
    with pytest.raises(gt.ShapeError, match="more than 1 value"):
        norm(gt.ones(1, 1))
    assert_close(norm.eval()(gt.tensor([[4.0]])), gt.tensor([[10**-0.5]]))
    assert [x.tolist() for x in norm.buffers()] == [[3], [10], 2]
    norm.reset_parameters()
    assert [x.tolist() for x in norm.buffers()] == [[0], [1], 0]


def test_the_padding_row_starts_as_zeros_and_gets_no_gradient():
    table = nn.Embedding(3, 1, padding_idx=-1)
    table(gt.tensor([0, 2])).sum().backward()
    assert (table.weight.tolist()[2], table.weight.grad.tolist()) == ([0], [[1], [0], [0]])


def test_a_pretrained_table_is_a_frozen_copy():
    vectors = gt.ones(word=3, feature=2)
    table = nn.Embedding.from_pretrained(vectors)
    with pytest.raises(gt.GradientError, match="no graph"):
        table(gt.tensor(0)).sum().backward()
    nn.init.zeros_(table.weight)
    assert (vectors.sum().item(), table(gt.tensor(0)).names) == (6, (None,))
    with pytest.raises(gt.ShapeError, match="2 dims"):
        nn.Embedding.from_pretrained(gt.ones(3))


@pytest.mark.parametrize("need_weights", [True, False])
@pytest.mark.parametrize("padding", [None, [False, False, True, False]])
def test_causal_attention_sees_only_the_past(need_weights, padding):
    attend, x = nn.MultiheadAttention(4, 2), gt.randn(4, 4)
    mask = padding and gt.tensor(padding)
    output, weights = attend(x, x, x, mask, need_weights, is_causal=True)
    assert_close(output[1:2], attend(x[1:2], x[:2], x[:2])[0])
    assert (weights is not None) == need_weights


@pytest.mark.parametrize("need_weights", [True, False])
def test_a_query_with_no_key_gives_zeros_and_finite_gradients(need_weights):
    attend, x = nn.MultiheadAttention(4, 2, batch_first=True), gt.randn(2, 3, 4)
    padding = gt.tensor([[True] * 3, [False] * 3])
    output, _ = attend(x, x, x, padding, need_weights)
    output.sum().backward()
    assert_close(output[0], gt.zeros(3, 4))
    assert all(gt.isfinite(p.grad).all() for p in attend.parameters())


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
def test_a_recurrent_layer_is_its_cell_in_a_loop_and_can_resume(kind):
    layer, cell = getattr(nn, kind)(3, 4), getattr(nn, f"{kind}Cell")(3, 4)
    for source, target in zip(layer.parameters(), cell.parameters(), strict=True):
        target.assign(source)
    x, state = gt.randn(time=4, batch=2, feature=3), None
    for step in x.unbind("time"):
        state = cell(step, state)
    assert_close(layer(x)[0][-1], flat(state)[0])
    assert_close(layer(x[2:], layer(x[:2])[1])[0][-1], flat(state)[0])


@pytest.mark.parametrize("kind", ["RNN", "GRU", "LSTM"])
@pytest.mark.parametrize("batch_first", [True, False])
def test_with_lengths_each_sequence_runs_as_if_alone(kind, batch_first):
    layer = getattr(nn, kind)(3, 2, 2, batch_first=batch_first, bidirectional=True)
    sequences = [gt.randn(n, 3) for n in (2, 4, 1)]
    padded = gt.pad_sequence(sequences, batch_first, float("nan"))
    output, states = layer(padded, lengths=gt.tensor([2, 4, 1]))
    alone = [layer(x) for x in sequences]
    assert_close(output, gt.pad_sequence([y for y, _ in alone], batch_first))
    for index, state in enumerate(flat(states)):
        assert_close(state, gt.stack([flat(own)[index] for _, own in alone], 1))
    assert_close(
        layer(gt.pad(sequences[0], (0, 0, 0, 1)), lengths=gt.tensor(2))[0][:2], alone[0][0]
    )
    together = gt.grad(output.sum(), [*layer.parameters()])
    apart = gt.grad(sum(y.sum() for y, _ in alone), [*layer.parameters()])
    for a, b in zip(together, apart, strict=True):
        assert_close(a, b)
    with pytest.raises(gt.OutOfRangeError, match="between 0 and 4, got 5"):
        layer(padded, lengths=gt.tensor([2, 5, 1]))


def test_a_transformer_is_causal_by_its_flag_as_by_its_mask():
    model, x = nn.Transformer(4, 2, 1, 1, 4, 0.0, gt.tanh), gt.randn(3, 4)
    mask = model.generate_square_subsequent_mask(3)
    assert mask[1].tolist() == [0, 0, -np.inf]
    assert_close(model(x, x, tgt_is_causal=True), model(x, x, tgt_mask=mask))


def test_a_stack_holds_copies_and_must_keep_the_shape():
    layer = nn.TransformerEncoderLayer(4, 2, 4)
    stack = nn.TransformerEncoder(layer, 2, nn.Linear(4, 3))
    assert len([*stack.layers.parameters()]) == 2 * len([*layer.parameters()])
    with pytest.raises(gt.ShapeError, match="must keep the shape"):
        stack(gt.ones(2, 4))
    with pytest.raises(gt.ArgumentError, match="expected a module, got type"):
        nn.TransformerEncoder(nn.TransformerEncoderLayer, 2)


def test_an_empty_batch():
    x = gt.zeros(3, 0, 4)
    assert nn.LSTM(4, 2, bidirectional=True)(x)[0].shape == (3, 0, 4)
    assert nn.MultiheadAttention(4, 2)(x, x, x)[0].shape == (3, 0, 4)


@pytest.mark.parametrize("layer", [nn.LSTM(1, 1), nn.BatchNorm1d(1), nn.Linear(1, 1)], ids=repr)
def test_an_array_is_no_input(layer):
    with pytest.raises(gt.ArgumentError, match="input must be a tensor, got ndarray"):
        layer(np.ones((2, 1)))


def test_numpy_numbers_serve_as_arguments():
    assert nn.Conv1d(np.int64(2), np.prod([1, 3]), np.int32(1))(gt.ones(2, 1)).shape == (3, 1)
    assert nn.Dropout(np.float32(1))(gt.ones(1)).tolist() == [0]


def test_a_model_learns():
    gt.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 2))
    x, labels = gt.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]]), gt.tensor([0, 1, 1, 0])
    for _ in range(200):
        model.zero_grad()
        nn.CrossEntropyLoss(-1)(model(x), labels).backward()
        for p in model.parameters():
            p.assign(p - p.grad)
    assert model(x).argmax(-1).tolist() == labels.tolist()


def test_a_model_moves_to_a_gpu_and_back(gpu):
    model = nn.Sequential(nn.Linear(2, 2, bias=False), nn.BatchNorm1d(2, affine=False))
    state = [*model.parameters(), *model.buffers()]
    before = [x.tolist() for x in state]
    assert {x.device for x in model.to("cuda").buffers()} == {gt.CUDA(0)}
    with pytest.raises(gt.DeviceError, match="devices differ"):
        model(gt.ones(3, 2))
    assert copy.deepcopy(model)[0](gt.eye(2, device="cuda")).mT.tolist() == before[0]
    model.to(device="cpu")
    assert [(x.device, x.tolist()) for x in state] == [("cpu", values) for values in before]
    model.mask = gt.arange(1)
    with pytest.raises(gt.DeviceError, match="would stay on cpu"):
        model.to("cuda")


RANDOM = [name for name in nn.init.__all__ if re.search("uniform|normal|orthogonal", name)]


@pytest.mark.parametrize("name", RANDOM)
@pytest.mark.parametrize("dtype", [gt.float32, gt.bfloat16])
def test_an_initialiser_writes_in_place_from_its_generator(name, dtype):
    a, b, c = (gt.parameter(gt.zeros(row=3, column=4, dtype=dtype)) for _ in range(3))
    for x, seed in ((a, 1), (b, 1), (c, 2)):
        assert getattr(nn.init, name)(x, generator=gt.Generator(seed)) is x
    assert a.tolist() == b.tolist() != c.tolist()
    assert getattr(nn.init, name)(gt.zeros(0, 0)).shape == (0, 0)


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (4, 2, 2)])
def test_orthogonal(shape):
    matrix = nn.init.orthogonal_(gt.zeros(shape), 2).flatten(1).numpy()
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2, rtol=1e-5)


def test_a_truncated_normal_keeps_to_its_bounds():
    values = nn.init.trunc_normal_(gt.zeros(999), 0, 1, 3, 3.5).numpy()
    assert 3 < values.min() < np.median(values) < 3.25 < values.max() < 3.5


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("zeros_(None)", "must be a tensor"),
        ("constant_(w, '1')", "must be a number"),
        ("normal_(gt.arange(2))", "float dtype"),
        ("normal_(w, std=-1)", "at least 0"),
        ("uniform_(w, 2, 1)", "in order"),
        ("trunc_normal_(w, a=50, b=60)", "no mass"),
        ("xavier_uniform_(w[0])", "at least 2 dims"),
        ("kaiming_normal_(w, mode='fan')", "mode must be one of"),
        ("calculate_gain('gelu')", "nonlinearity must be one of"),
    ],
)
def test_a_refused_initialiser_changes_nothing(call, words):
    w = gt.ones(1, 2)
    with pytest.raises(gt.TensorError, match=rf"^nn\.init\.{call.partition('(')[0]}: .*{words}"):
        eval(call, vars(nn.init) | {"w": w})
    assert w.tolist() == [[1, 1]]


def test_the_manual_runs():
    page = (Path(__file__).parents[2] / "docs" / "modules.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {"__name__": "manual", "reveal_type": id})
    initialisers = [name for name in nn.init.__all__ if f"{name}_" not in nn.init.__all__]
    names = [name for name in nn.__all__ if not inspect.ismodule(getattr(nn, name))]
    assert [name for name in [*names, *initialisers] if f"{name}`" not in page] == []
