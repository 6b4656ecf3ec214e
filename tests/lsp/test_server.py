"""What the server gives for one file."""

import pytest
from lsprotocol import types

from tests.lsp.editing import HEADER

pytestmark = pytest.mark.asyncio(loop_scope="session")

X = HEADER + "x = gt.randn(batch=32, feature=8)\n"
X_HINT = "x: float32[batch=32, feature=8]"
MODEL = (
    HEADER
    + """
class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first = nn.Linear(8, width, bias=False)
        self.scale = gt.buffer(gt.ones(width))

    def forward(self, x):
        hidden = self.first(x)
        hidden += self.scale
        count = 3
        return hidden.sum(-1)


net = Net(16)
a, b = net(gt.randn(2, 8)), net(gt.randn(5, 7, 8))
"""
)


async def test_an_error_comes_and_goes_with_the_edits(editor):
    tab = editor.open(X + "y = gt.relu(x @ gt.randn(8, 4))\n")
    assert await tab.errors() == []
    tab.replace("(8, 4)", "(9, 4)")
    (error,) = await tab.diagnostics()
    assert (error.code, tab.under(error.range)) == ("tensor-shape", "x @ gt.randn(9, 4)")
    assert error.message.startswith("matmul: inner dims differ: feature=8 and 9\n  left ")
    assert error.severity == types.DiagnosticSeverity.Error
    tab.replace("(9, 4)", "(8, 4)")
    assert await tab.errors() == []


async def test_the_calls_that_lead_to_an_error_are_related_locations(editor):
    tab = editor.open(X + "def f(a):\n    return a @ a\ndef g(a):\n    return f(a) + 1\ng(x)\n")
    (error,) = await tab.diagnostics()
    assert tab.under(error.range) == "a @ a"
    assert [tab.under(each.location.range) for each in error.related_information] == [
        "f(a)",
        "g(x)",
    ]
    assert "called from" not in error.message


async def test_a_chain_over_several_lines_is_underlined_from_the_failing_method(editor):
    tab = editor.open(X + 'y = (\n    x.relu()\n    .sum("time")\n    .exp()\n)\n')
    assert await tab.errors() == [("tensor-shape", '.sum("time")')]


async def test_what_pyright_reports_and_what_is_ignored_are_left_out(editor):
    tab = editor.open(X + "print(nothing)\nx @ x  # type: ignore[tensor-shape]\nreveal_type(x)\n")
    (note,) = await tab.diagnostics()
    assert note.message == 'Revealed type is "float32[batch=32, feature=8]"'
    assert note.severity == types.DiagnosticSeverity.Information


async def test_each_assigned_tensor_has_a_hint(editor):
    tab = editor.open(MODEL)
    assert await tab.hints() == [
        "self.scale: float32[16]",
        "hidden: float32[2, 16] with gradient | float32[5, 7, 16] with gradient",
        "hidden.sum(-1)-> float32[2] with gradient | float32[5, 7] with gradient",
        "a: float32[2] with gradient",
        "b: float32[5, 7] with gradient",
    ]
    assert await tab.hints(tab.span("self.scale = ")) == ["self.scale: float32[16]"]


async def test_a_hint_is_in_the_words_of_a_signature_unless_those_leave_gaps(editor):
    code = 'def f(a: Float[Tensor, "n _"]):\n    b = a.sum(1)\n    c = a.T\nf(gt.ones(2, 3))'
    assert await editor.open(HEADER + code).hints() == ["b: Float[n]", "c: float32[3, 2]"]


async def test_hover_lists_each_type_of_an_expression(editor):
    tab = editor.open(MODEL)
    inputs = ["float32[2, 8]", "float32[5, 7, 8]"]
    assert await tab.hover("self.first(|x)") == inputs
    assert await tab.hover("(self, |x)") == inputs
    assert await tab.hover("gt.o|nes") == ["float32[16]"]
    assert await tab.hover("|b = net") == ["float32[5, 7] with gradient"]
    assert await tab.hover("hidden.s|um") == [
        "float32[2] with gradient",
        "float32[5, 7] with gradient",
    ]
    for other in ("|count", "Net(|16)", "|class", "|gt.ones", "net = Net(16)|"):
        assert await tab.hover(other) is None


async def test_hover_on_a_layer(editor):
    tab = editor.open(MODEL)
    layer = "Linear(in_features=8, out_features=16, bias=False)"
    assert await tab.hover("self.|first =") == [layer]
    assert await tab.hover("self.|first(x)") == [
        layer,
        "takes float32[2, 8]",
        "      float32[5, 7, 8]",
        "gives float32[2, 16] with gradient",
        "      float32[5, 7, 16] with gradient",
    ]


async def test_hover_gives_a_proved_type_before_those_of_the_calls(editor):
    tab = editor.open(
        HEADER + 'def f(a: Float[Tensor, "n 3"]):\n    return a @ a.T\nf(gt.ones(2, 3))'
    )
    assert await tab.hover("a |@") == ["Float[n, n]", "float32[2, 2]"]


@pytest.mark.parametrize(
    ("line", "completed"),
    [
        ('x.softmax("|")', 'x.softmax("batch")'),
        ("gt.softmax(x, 'fe|a')", "gt.softmax(x, 'batch')"),
        ('x.relu().sum(dim="b|", keepdim=True)', 'x.relu().sum(dim="batch", keepdim=True)'),
        ('x.sum(("feature", "|"))', 'x.sum(("feature", "batch"))'),
        ('x.permute("feature", "|")', 'x.permute("feature", "batch")'),
        ('gt.cat([x, x], "|")', 'gt.cat([x, x], "batch")'),
        ('y = gt.relu(x.softmax("b|', 'y = gt.relu(x.softmax("batch'),
        ('y = x.softmax("|)', 'y = x.softmax("batch)'),
        ('print("😀", x.mean("|"))', 'print("😀", x.mean("batch"))'),
    ],
)
async def test_the_names_of_dims_are_completed(editor, line, completed):
    found = await editor.open(X + line.replace("|", "") + "\nz = x\n").completions(line)
    assert list(found) == ["batch", "feature"]
    assert found["batch"] == X + completed + "\nz = x\n"


@pytest.mark.parametrize(
    "line", ['x.to("|")', 'print("|", x)', 'gt.mse_loss(x, x, reduction="|")', 'x.sum("batch"|)']
)
async def test_no_other_string_is_completed(editor, line):
    assert await editor.open(X + line.replace("|", "")).completions(line) == {}


@pytest.mark.parametrize(
    ("code", "wrong", "right"),
    [
        ('bacth = x.sum("{}"); print("bacth")', "bacth", "batch"),
        ('x.sum(("batch", "{}"))', "featur", "feature"),
        ('print("😀é", x.{}(0))', "sofmax", "softmax"),
        ("gt.{}(x)", "rellu", "relu"),
        ('gt.mse_loss(x, x, reduction="{}")', "maen", "mean"),
        ('gt.einsum("rows cols -> {}", x)', "rosw", "rows"),
        ("from gradten import {}", "sofmax", "softmax"),
        (
            "class A(nn.Module):\n    def __init__(self, hidden: Size):\n"
            "        super().__init__()\n"
            '    def forward(self, x: Float[Tensor, "b {}"]):\n        return x',
            "hiden",
            "hidden",
        ),
    ],
)
async def test_a_misspelt_word_has_a_quick_fix(editor, code, wrong, right):
    tab = editor.open(X + code.format(wrong))
    (action,) = await tab.actions(only=[types.CodeActionKind.QuickFix])
    assert action.title == f"Change '{wrong}' to '{right}'"
    assert tab.edited(action.edit.changes[tab.uri]) == X + code.format(right)
    tab.replace(tab.text, X + code.format(right))
    assert await tab.errors() == []


@pytest.mark.parametrize("code", ["x @ x", 'name = "bacth"\nx.sum(name)', 'x.sum("time")'])
async def test_there_is_no_quick_fix_without_a_sure_remedy(editor, code):
    tab = editor.open(X + code)
    assert len(await tab.errors()) == 1
    assert list(await tab.actions()) == []


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
async def test_positions_with_emoji_tabs_and_any_line_end(editor, end):
    text = X + "# \f \u2028 \0\nif True:\n\tprint('😀é'); größe = x.T; z = größe + x  # 😀\n"
    tab = editor.open("\ufeff" + text.replace("\n", end))
    assert await tab.errors() == [("tensor-shape", "größe + x")]
    assert await tab.hints() == [X_HINT, "größe: float32[feature=8, batch=32]"]
    assert await tab.hover("+ |x") == ["float32[batch=32, feature=8]"]
    tab.replace("größe + x", "größe @ x")
    assert (await tab.hints())[-1] == "z: float32[feature=8, feature=8]"


@pytest.mark.parametrize(
    "half",
    ["y = x.view(3, ", "y = x.", "if x.sum(", "def f(a,", "for", "y = '''", "y = x +", "  1"],
)
async def test_half_typed_code_keeps_the_hints_and_errors_of_the_rest(editor, half):
    tab = editor.open(X + f"y = x\n{half}\nz = x.sum(0)\nx @ x\n")
    hints = await tab.hints()
    assert (hints[0], hints[-1]) == (X_HINT, "z: float32[feature=8]")
    assert await tab.errors() == [("tensor-shape", "x @ x")]


async def test_a_half_typed_assignment_causes_no_error_later(editor):
    tab = editor.open(X + "x = x.view(16, \nx @ gt.ones(16, 2)\n")
    assert await tab.errors() == []


async def test_a_text_without_a_file(editor):
    tab = editor.open("")
    tab.close()
    tab.uri = tab.id.uri = "untitled:Untitled-1"
    tab.text = X
    assert await tab.open().hints() == [X_HINT]
