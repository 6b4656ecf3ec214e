"""`gt.summary`, against counts made by hand."""

from html.parser import HTMLParser

import pytest

import gradten as gt
from gradten import nn


def test_the_table_of_a_small_network():
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(288, 10))
    found = gt.summary(model, gt.zeros(batch=2, channel=3, row=8, column=8))
    assert [(x.name, x.type, x.parameters, x.flops, x.memory) for x in found.layers[2:]] == [
        ("1", "ReLU", 0, 0, 2 * 288 * 4),
        ("2", "Flatten", 0, 0, 0),
        ("3", "Linear", 2890, 2 * 2 * 288 * 10, 2 * 10 * 4),
    ]
    assert found.layers[1].flops == 2 * (2 * 8 * 6 * 6) * (3 * 3 * 3)
    assert found.layers[1].outputs == ("float32[batch=2, 8, row=6, column=6] with gradient",)
    assert found.flops == found.layers[0].flops == 31104 + 11520
    assert (found.parameters, found.state_memory) == (3114, 4 * 3114)
    lines = str(found).splitlines()
    row = "3 Linear float32[batch=2, 288] float32[batch=2, 10] 2,890 11.5 k 80 B"
    assert " ".join(lines[6].split()) == row
    assert lines[-1].startswith("3,114 parameters; 12.2 KiB with buffers. Forward: 42.6 k FLOPs")


def test_the_flops_of_a_transformer_layer():
    batch, seq, width, hidden = 2, 16, 32, 128
    layer = nn.TransformerEncoderLayer(width, 4, hidden, 0.0, batch_first=True)
    per_token = 2 * 4 * width**2 + 4 * seq * width + 2 * 2 * width * hidden
    assert gt.summary(layer, gt.zeros(batch, seq, width)).flops == batch * seq * per_token


class Tied(nn.Module):
    def __init__(self):
        self.embed, self.head = nn.Embedding(10, 4), nn.Linear(4, 10, bias=False)
        self.cell = nn.Sequential(nn.Linear(4, 4)).freeze()
        self.head.weight = self.embed.weight

    def forward(self, tokens, steps=1):
        x = self.embed(tokens)
        for _ in range(steps):
            x = self.cell(x)
        return {"logits": self.head(x)}


def test_shared_parameters_count_once_and_repeated_calls_each_time():
    found = gt.summary(Tied(), gt.tensor([1, 2]), steps=3)
    assert [(x.name, x.calls, x.parameters, x.shared, x.flops) for x in found.layers] == [
        ("", 1, 60, False, 192 + 160),
        ("embed", 1, 40, False, 0),
        ("cell", 3, 20, False, 192),
        ("cell.0", 3, 20, False, 192),
        ("head", 1, 40, True, 160),
    ]
    assert (found.parameters, found.trainable) == (60, 40)
    assert found.layers[0].outputs == ("float32[2, 10] with gradient",)
    assert [x.depth for x in gt.summary(Tied(), gt.tensor([1]), depth=1).layers] == [0, 1, 1, 1]


def test_a_dry_model_has_a_summary_afterwards():
    with gt.dry_run():
        model, x = nn.Linear(2**20, 2**20).cuda(), gt.zeros(2**20, device="cuda")
    assert "4.0 TiB" in str(gt.summary(model, x))


def test_names_stay_text():
    name, tags, texts = '<img src=x onerror="a()">\n\x1b[2J', [], []
    model = nn.Sequential()
    model.add_module(name, type("<script>", (nn.Identity,), {})())
    found = gt.summary(model, gt.zeros(1))
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.handle_data = texts.append
    parser.feed(found._repr_html_())
    assert not {"img", "script"} & set(tags)
    assert {f"  {name}", "<script>"} <= set(texts)
    assert "\x1b" not in str(found)


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (nn.ReLU, {}, "got a class"),
        (gt.relu, {}, "got function"),
        (nn.ReLU(), {"depth": -1}, "depth must be"),
        (nn.ReLU(), {"depth": True}, "depth must be"),
    ],
)
def test_bad_arguments(model, options, words):
    with pytest.raises(gt.ArgumentError, match=words):
        gt.summary(model, gt.zeros(1), **options)


def test_an_input_that_does_not_fit_is_the_layers_own_error():
    with pytest.raises(gt.ShapeError, match="features of input and weight differ"):
        gt.summary(nn.Linear(3, 2), gt.zeros(4))
    assert gt.ones(1).item() == 1
