"""What the server gives across files, and for notebooks."""

import pytest
from lsprotocol import types

from tests.lsp.editing import HEADER, Tab

pytestmark = pytest.mark.asyncio(loop_scope="session")

MODEL = HEADER + "def project(x):\n    y = x @ gt.ones(8, 4)\n    return y\n"
TRAIN = HEADER + "from model import project\nout = project(gt.ones(2, 8))\n"


async def test_a_function_has_the_types_of_its_callers_in_closed_files(editor):
    editor.write("parts/__init__.py", "from .model import (\n    project,\n)\n")
    editor.write("train.py", TRAIN.replace("from model", "from parts"))
    editor.write("parts/model.py", "")
    assert await editor.open(MODEL, "parts/model.py").hints() == ["y: float32[2, 4]"]


async def test_an_unsaved_edit_reaches_the_other_open_files(editor):
    editor.write("model.py", MODEL)
    model, train = editor.open(MODEL, "model.py"), editor.open(TRAIN, "train.py")
    assert await train.hints() == ["out: float32[2, 4]"]
    model.replace("8, 4", "8, 6")
    assert await train.hints() == ["out: float32[2, 6]"]
    train.replace("2, 8", "3, 8")
    assert await model.hints() == ["y: float32[3, 6]"]
    editor.tabs.remove(model)
    model.close()
    assert await train.hints() == ["out: float32[3, 4]"]
    assert list(editor.client.diagnostics[model.uri]) == []


async def test_an_error_across_files_shows_in_both(editor):
    model = editor.write("model.py", MODEL)
    train = editor.open(TRAIN.replace("2, 8", "2, 9"), "train.py")
    (error,) = await train.diagnostics()
    assert train.under(error.range) == "project(gt.ones(2, 9))"
    (failing,) = error.related_information
    assert failing.location == types.Location(model.uri, model.span("x @ gt.ones(8, 4)"))

    (error,) = await editor.open(MODEL, "model.py").diagnostics()
    assert error.range == failing.location.range
    (call,) = error.related_information
    assert call.location == types.Location(train.uri, train.span("project(gt.ones(2, 9))"))


async def test_files_that_come_and_change_on_disk(editor):
    train = editor.open(TRAIN, "train.py")
    assert await train.hints() == []
    editor.write("model.py", MODEL)
    assert await train.hints() == ["out: float32[2, 4]"]
    editor.write("model.py", MODEL.replace("8, 4", "8, 16") + "half = (\n")
    assert await train.hints() == ["out: float32[2, 16]"]
    (editor.folder / "model.py").write_bytes(b"import train\n\xff")
    train.replace("out", "result")
    assert await train.hints() == []


async def test_a_code_action_writes_the_shapes_of_one_function(editor):
    editor.write("train.py", TRAIN.replace("2, 8", "batch=2, feature=8") + "half = (")
    text = "import gradten as gt\r\ndef project(é):  # 😀\r\n\treturn é.sum(1)\r\n"
    model = editor.open(text + "def unused(x):\r\n\treturn x\r\n", "model.py")
    for other in ("unused", "return é", "import"):
        assert list(await model.actions(model.span(other))) == []
    assert list(await model.actions(model.span("project"), only=["quickfix"])) == []
    (action,) = await model.actions(model.span("project"), only=["refactor"])
    action = await editor.client.code_action_resolve_async(action)
    shapes = '(é: Float[Tensor, "batch feature"]) -> Float[Tensor, "batch"]'
    expected = model.text.replace("(é)", shapes)
    expected = expected.replace("def", "from gradten import Float, Tensor\r\ndef", 1)
    assert model.edited(action.edit.changes[model.uri]) == expected
    model.replace(model.text, expected)
    assert list(await model.actions(model.span("project"))) == []


async def test_a_notebook(editor):
    client, uri = editor.client, (editor.folder / "my notes.ipynb").as_uri()
    editor.write("model.py", MODEL)
    texts = [
        "%matplotlib inline\n!echo it's\nfrom model import *\nx = gt.ones(batch=2, feature=8)",
        "# A heading",
        "half = x.view(\n%time y = project(x)\r\n",
        "  y @ x\n  y.sum('')",
    ]
    first, heading, second, third = tabs = [
        Tab(client, f"vscode-notebook-cell:/my%20notes.ipynb#{n}", text)
        for n, text in enumerate(texts)
    ]
    kinds = types.NotebookCellKind
    cells = [types.NotebookCell(kinds.Markup if t is heading else kinds.Code, t.uri) for t in tabs]
    notebook = types.NotebookDocument(uri, "jupyter-notebook", 1, cells)
    items = [tab.item("markdown" if tab is heading else "python") for tab in tabs]
    client.notebook_document_did_open(types.DidOpenNotebookDocumentParams(notebook, items))

    def change(**how):
        event = types.NotebookDocumentChangeEvent(cells=types.NotebookDocumentCellChanges(**how))
        versioned = types.VersionedNotebookDocumentIdentifier(2, uri)
        client.notebook_document_did_change(types.DidChangeNotebookDocumentParams(versioned, event))

    assert await first.hints() == ["x: float32[batch=2, feature=8]"]
    assert await second.hints() == ["y: float32[batch=2, 4]"]
    assert await second.errors() == []
    assert await third.errors() == [("tensor-shape", "y @ x"), ("tensor-shape", "y.sum('')")]
    assert await third.hover("@ |x") == ["float32[batch=2, feature=8]"]
    assert list(await third.completions("sum('|')")) == ["batch"]

    change(text_content=[types.NotebookDocumentCellContentChanges(*first.change("=2", "=5"))])
    assert await second.hints() == ["y: float32[batch=5, 4]"]

    new = Tab(client, "vscode-notebook-cell:/my%20notes.ipynb#new", "y = x.T")
    array = types.NotebookCellArrayChange(2, 1, [types.NotebookCell(kinds.Code, new.uri)])
    change(structure=types.NotebookDocumentCellChangeStructure(array, [new.item()], [second.id]))
    assert await third.errors() == [("tensor-shape", "y.sum('')")]

    closed = [tab.id for tab in (first, heading, new, third)]
    identifier = types.NotebookDocumentIdentifier(uri)
    client.notebook_document_did_close(types.DidCloseNotebookDocumentParams(identifier, closed))
    assert await third.errors() == []
