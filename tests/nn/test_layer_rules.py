"""What the checker infers of a layer is what the layer does."""

import inspect

import pytest

import gradten as gt
from gradten import nn
from gradten._rules.common.table import load_rules
from gradten._rules.common.values import UNKNOWN, Unknown
from gradten._spec import dtypes
from gradten._spec.grammar import parse_shape
from gradten._spec.printing import show, show_shape
from gradten._spec.sizes import Var, variable
from gradten._spec.spec import Axis, Group, Loose, Spec
from tests.nn.layers import ROWS, Row, each_row
from tests.ops.running import flat
from tests.ops.table import bools, floats, ints
from tests.ops.weakening import admits, map_specs, weaker_values

RULES = load_rules()
HOLDERS = {"Module", "ModuleDict", "ModuleList", "Sequential", "ParameterDict", "ParameterList"}
LAYERS = {name for name in nn.__all__ if name[0].isupper()} - HOLDERS - {"Buffer", "Parameter"}


def described(value):
    """A value as the checker would pass it."""
    if isinstance(value, tuple | list):
        return tuple(map(described, value))
    return value._meta.spec if isinstance(value, gt.Tensor) else value


def infer(key, arguments):
    rule = RULES[key]
    return rule(**{k: described(v) for k, v in arguments.items() if k in rule.parameters})


def all_unknown(name):
    return dict.fromkeys(inspect.signature(getattr(nn, name)).parameters, UNKNOWN)


def test_every_layer_has_a_rule_and_a_row():
    assert {f"nn.{name}" for name in LAYERS} <= set(RULES)
    assert {row.name for row in ROWS} == LAYERS


@pytest.mark.parametrize("name", sorted(LAYERS))
def test_a_rule_has_the_defaults_of_the_layer(name):
    cls = getattr(nn, name)
    own = inspect.signature(cls).parameters | inspect.signature(cls.forward).parameters
    for key, rule in RULES.items():
        if key.split(".")[:2] == ["nn", name]:
            for label, parameter in inspect.signature(rule.function).parameters.items():
                if label in own:
                    assert (key, label, parameter.default) == (key, label, own[label].default)
                elif parameter.kind is not parameter.VAR_KEYWORD:
                    assert parameter.default is not parameter.empty


@each_row()
def test_the_rule_gives_the_result(row):
    inputs = row.inputs()
    actual = described(row.layer()(**inputs))
    claim = infer(f"nn.{row.name}", row.given() | inputs)
    assert admits(claim, actual), f"{map_specs(show, claim)} for {map_specs(show, actual)}"
    for a, b in zip(flat(claim), flat(actual), strict=True):
        # An embedding's dtype is that of its table alone.
        assert a == b or ("Embedding" in row.name and (a.shape, a.device) == (b.shape, b.device))


@each_row()
def test_a_layer_that_was_made_elsewhere_gives_no_false_claim(row):
    inputs = row.inputs()
    actual = described(row.layer()(**inputs))
    assert admits(infer(f"nn.{row.name}", all_unknown(row.name) | inputs), actual)


@each_row()
def test_less_known_arguments_add_no_error_and_no_false_claim(row):
    known = row.given() | row.inputs()
    for key in (key for key in RULES if key.split(".")[:2] == ["nn", row.name]):
        exact = infer(key, known)
        infer(key, known | all_unknown(row.name))
        for weaker in weaker_values(described(list(known.values()))):
            claim = infer(key, dict(zip(known, weaker, strict=True)))
            assert admits(claim, exact), f"{key}{map_specs(show, weaker)}: {map_specs(show, claim)}"


@each_row()
def test_the_rules_of_attributes(row):
    layer = row.layer()
    for key in RULES:
        owner, _, attribute = key.rpartition(".")
        if owner == f"nn.{row.name}" and attribute != "__init__":
            claim, actual = infer(key, row.given()), described(getattr(layer, attribute))
            assert claim is actual or (claim.shape == actual.shape and admits(claim, actual))


@each_row()
def test_without_a_gradient_on_the_input_the_parameters_decide(row):
    def constant(value):
        if isinstance(value, tuple):
            return tuple(map(constant, value))
        return value.detach() if isinstance(value, gt.Tensor) else value

    layer, inputs = row.layer(), {name: constant(x) for name, x in row.inputs().items()}
    result = flat(layer(**inputs))[0]
    assert result.requires_grad == bool(list(layer.parameters()))
    assert flat(infer(f"nn.{row.name}", row.given() | inputs))[0].gradient == result.requires_grad
    # `return_indices` decides whether the result is a tensor or a pair.
    settings = all_unknown(row.name) | {"return_indices": False}
    unknown = flat(infer(f"nn.{row.name}", settings | inputs))[0]
    assert unknown.gradient in (None, result.requires_grad)


def first_line(action):
    with pytest.raises(gt.TensorError) as caught:
        action()
    return str(caught.value).splitlines()[0]


def attention(options, query, **others):
    return Row(
        f"MultiheadAttention({options})", **{"query": query, "key": query, "value": query} | others
    )


BATCHES, STEPS = floats("batch=2 seq=3 4"), floats("seq=3 batch=2 4")
BAD_CALLS = [
    (Row("Linear(3, 2)", input=floats("feature=4")), "feature=4 and 3"),
    (Row("Linear(3, 2)", input=ints("3")), "float dtype"),
    (Row("Embedding(3, 2)", input=floats("3")), "int64 or int32"),
    (Row("Conv2d(4, 2, 1, groups=2)", input=floats("1 3 5 5")), "3 and 4"),
    (Row("Conv1d(1, 1, 1, padding=3, padding_mode='reflect')", input=floats("1 3")), "too short"),
    (Row("Conv2d(1, 1, 1, padding=1, padding_mode='reflect')", input=floats("3")), "must be"),
    (Row("ConvTranspose1d(1, 1, 2, 2)", input=floats("1 3"), output_size=(8,)), "exceed 6"),
    (Row("LayerNorm(3)", input=floats("3 4")), "last dims"),
    (Row("GroupNorm(1, 3, affine=False)", input=floats("2 4 3")), "num_channels=3"),
    (Row("BatchNorm1d(4)", input=BATCHES), "num_features=4, got seq=3"),
    (Row("BatchNorm2d(3)", input=BATCHES), "height, width"),
    (Row("BatchNorm1d(3, track_running_stats=False)", input=floats("1 3")), "more than 1"),
    (Row("InstanceNorm1d(4)", input=BATCHES), "num_features=4"),
    (Row("PReLU(4)", input=BATCHES), "does not fit"),
    (Row("PixelShuffle(2)", input=floats("3 1 1")), "no multiple of 4"),
    (Row("Softmax('time')", input=BATCHES), "no dim named 'time'"),
    (Row("MSELoss()", input=floats("3 1"), target=floats("3")), "shapes differ"),
    (Row("LSTM(4, 2)", input=BATCHES), "'batch' would be read as the sequence"),
    (Row("GRU(4, 2)", input=floats("batch=2 4")), "'batch' would be read as the sequence"),
    (Row("RNN(4, 2, batch_first=True)", input=floats("time=3 2 4")), "'time' would be read as"),
    (Row("GRU(3, 2)", input=STEPS), "input_size=3"),
    (Row("GRU(4, 2)", input=floats("4")), "must be [seq, batch, feature]"),
    (Row("GRU(4, 2)", input=floats("0 2 4")), "empty"),
    (Row("GRU(4, 5)", input=STEPS, hx=floats("2 1 5")), "hx must be [1, batch=2, 5]"),
    (Row("GRU(4, 5)", input=STEPS, hx=floats("1 2 5", dtype="float64")), "dtypes differ"),
    (Row("GRU(4, 5)", input=STEPS, hx=(floats("1 2 5"),) * 2), "hx must be a tensor"),
    (Row("LSTM(4, 5)", input=STEPS, hx=floats("1 2 5")), "a pair"),
    (Row("LSTMCell(4, 5)", input=floats("2 4"), hx=(floats("2 5"), floats("1 5"))), "hx[1]"),
    (attention("4, 2", BATCHES), "'batch' would be read as the sequence"),
    (attention("4, 2, batch_first=True", STEPS), "'batch' would be read as the sequence"),
    (attention("6, 2", STEPS), "embed_dim=6"),
    (attention("4, 2, kdim=5", STEPS), "kdim=5"),
    (attention("4, 2, kdim=4", STEPS, value=floats("3 2 5")), "embed_dim=4"),
    (attention("4, 2", STEPS, value=floats("5 2 4")), "positions of key and value"),
    (attention("4, 2", STEPS, key=floats("3 1 4")), "batch dims"),
    (attention("4, 2", STEPS, key_padding_mask=bools("3 2")), "[batch=2, seq=3]"),
    (attention("4, 2", STEPS, key_padding_mask=ints("2 3")), "must be bool"),
    (attention("4, 2", STEPS, attn_mask=bools("2 3 3")), "[4, 3, 3]"),
    (attention("4, 2", STEPS, attn_mask=bools("3")), "[3, 3]"),
    (Row("GRU(4, 5)", input=STEPS, lengths=ints("3")), "lengths must be [batch=2]"),
    (Row("LSTM(4, 5)", input=STEPS, lengths=floats("2")), "lengths must have an integer dtype"),
    (Row("TransformerEncoderLayer(4, 2, 4)", src=BATCHES), "'batch' would be read as"),
    (Row("TransformerEncoderLayer(6, 2, 4)", src=STEPS), "src must be d_model=6"),
    (Row("TransformerDecoderLayer(4, 2, 4)", tgt=STEPS, memory=floats("3 1 4")), "tgt and memory"),
    (
        Row(
            "TransformerEncoder(TransformerEncoderLayer(4, 2, 4), 1)", src=STEPS, mask=bools("2 3")
        ),
        "src_mask must be [3, 3]",
    ),
    (
        Row("Transformer(4, 2, 1, 1, 4)", src=floats("5 2 4"), tgt=STEPS, tgt_mask=bools("5 5")),
        "tgt_mask must be [3, 3]",
    ),
]


@pytest.mark.parametrize(("row", "words"), BAD_CALLS, ids=[row.source for row, _ in BAD_CALLS])
def test_a_bad_call_is_refused_in_the_same_words(row, words):
    layer, inputs = row.layer(), row.inputs()
    line = first_line(lambda: layer(**inputs))
    assert words in line
    assert line == first_line(lambda: infer(f"nn.{row.name}", row.given() | inputs))


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("Linear(-1, 2)", "in_features cannot be negative"),
        ("Linear(2, 4.0)", "out_features must be an int"),
        ("Linear(2, 4, 8)", "bias must be True or False"),
        ("Embedding(3, 2, 3)", "out of range"),
        ("Conv2d(3, 4, 1, groups=2)", "in_channels=3 is no multiple of groups=2"),
        ("Conv2d(3, 4, (1, 2, 3))", "3 values for 2 dims"),
        ("Conv2d(3, 4, 3, 2, 'same')", "stride of 1"),
        ("Conv1d(3, 4, 3, padding_mode='reflection')", "padding_mode must be one of"),
        ("ConvTranspose1d(3, 4, 3, output_padding=1)", "output_padding"),
        ("GroupNorm(3, 8)", "num_channels=8 is no multiple of num_groups=3"),
        ("BatchNorm1d(3, momentum=9)", "between 0 and 1"),
        ("LayerNorm(())", "at least one size"),
        ("Dropout(1.5)", "between 0 and 1"),
        ("MaxPool2d(0)", "at least 1"),
        ("Upsample()", "either size or scale_factor"),
        ("MultiheadAttention(64, 5)", "embed_dim=64 is no multiple of num_heads=5"),
        ("TransformerEncoderLayer(64, 5)", "d_model=64 is no multiple of nhead=5"),
        ("Transformer(4, 2, activation='swish')", "activation must be one of"),
        ("TransformerDecoder(Identity(), 0)", "num_layers must be at least 1"),
        ("LSTM(3, 4, proj_size=4)", "below hidden_size=4"),
        ("RNN(3, 4, 1, True)", "nonlinearity must be one of"),
        ("GRUCell(3, 0)", "hidden_size must be at least 1"),
        ("MSELoss(reduction='average')", "reduction must be one of"),
        ("BCELoss([1.0])", "weight must be a tensor"),
        ("Softmax(None)", "a name or an index"),
    ],
)
def test_a_bad_constructor_argument_is_refused_in_the_same_words(source, words):
    row = Row(source)
    line = first_line(row.layer)
    assert line.startswith(f"nn.{row.name}: ")
    assert words in line
    assert line == first_line(lambda: infer(f"nn.{row.name}.__init__", row.given()))


def symbolic(text):
    return Spec(dtype=dtypes.FLOATS, shape=parse_shape(text))


C, D, K = (variable(Var(name)) for name in "cdk")


@pytest.mark.parametrize(
    ("name", "input", "arguments", "shapes"),
    [
        ("Linear", "*b d", {"in_features": D, "out_features": K}, ["[*b, k]"]),
        ("LayerNorm", "*b d", {"normalized_shape": D}, ["[*b, d]"]),
        ("BatchNorm2d", "b c h w", {"num_features": C}, ["[b, c, h, w]"]),
        ("PixelShuffle", "b 4*c h w", {"upscale_factor": 2}, ["[b, c, 2*h, 2*w]"]),
        (
            "Conv1d",
            "b c t",
            {"in_channels": C, "out_channels": D, "kernel_size": 3, "groups": Unknown(int)},
            ["[b, d, t-2]"],
        ),
        (
            "ConvTranspose1d",
            "b c t",
            {"in_channels": C, "out_channels": D, "kernel_size": 2, "stride": 2, "groups": K},
            ["[b, d, 2*t]"],
        ),
        (
            "LSTM",
            "b t c",
            {"input_size": C, "hidden_size": D, "batch_first": True, "bidirectional": True},
            ["[b, t, 2*d]", "[2, b, d]", "[2, b, d]"],
        ),
        (
            "GRU",
            "b t c",
            {"input_size": C, "hidden_size": D, "batch_first": Unknown(bool)},
            ["[b, t, d]", "[1, ?, d]"],
        ),
    ],
)
def test_variables_survive(name, input, arguments, shapes):
    results = RULES[f"nn.{name}"](input=symbolic(input), **arguments)
    assert [show_shape(spec.shape) for spec in flat(results)] == shapes


def test_variables_that_differ_are_refused():
    with pytest.raises(gt.ShapeError, match="d and c"):
        RULES["nn.Conv1d"](
            input=symbolic("b d t"), in_channels=C, out_channels=D, kernel_size=1, groups=UNKNOWN
        )


def test_a_word_of_an_undecorated_signature_shows_a_misplaced_batch():
    x = Spec(shape=(Axis(Loose("batch"), C), Group(), Axis(None, 4)))
    with pytest.raises(gt.ShapeError, match="read as the sequence"):
        RULES["nn.GRU"](input=x, input_size=4, hidden_size=2)


def test_a_buffer_forgets_what_a_module_may_change():
    claim = RULES["buffer"](described(gt.ones(row=2, requires_grad=True)))
    assert claim == Spec(False, gt.Dense, None, dtypes.INEXACT, (Axis("row", 2),))
    assert RULES["buffer"](described(gt.arange(2))).dtype == {gt.int64}
