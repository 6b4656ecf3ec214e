"""Edits that overtake an analysis, faults of the checker, and what is checked again."""

import asyncio
import json
import subprocess
import sys
import threading

import pytest
from pygls.workspace import PositionCodec

from gradten._checker import Cancelled, Project, analyse, statements
from gradten._frontends.lsp import files, scheduling
from gradten._frontends.lsp.buffers import Buffer, Part
from gradten._frontends.lsp.server import ShapeServer
from tests.lsp.editing import COMMAND, HEADER

MODEL = HEADER + "def project(x):\n    return x @ gt.ones(8, 4)\n"
TRAIN = HEADER + "from model import project\nproject(gt.ones(2, 9))\n"


class Recorder(ShapeServer):
    """A server whose messages go to lists."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.published, self.logged = folder, [], []
        self.scheduler = scheduling.Scheduler(files.Files([str(folder)], PositionCodec()), self)

    def text_document_publish_diagnostics(self, params):
        found = [(each.code, each.range.start.line) for each in params.diagnostics]
        self.published.append((params.uri, found))

    def window_log_message(self, params):
        self.logged.append(params.message)

    def can(self, capability):
        return False

    def type(self, name, text):
        self.scheduler.put(Buffer(str(self.folder / name), (Part(name, text),)))

    async def settle(self, *names):
        for name in names:
            await self.scheduler.analysis(str(self.folder / name))
        published, self.published = self.published, []
        return published


@pytest.fixture
def server(tmp_path):
    return Recorder(tmp_path)


def test_a_cancelled_analysis_stops_within_a_statement(monkeypatch):
    cancel, assigned, assign = threading.Event(), [], statements.assign

    def cancelling(run, target, value):
        assigned.append(value)
        if value == 2:
            cancel.set()
        assign(run, target, value)

    monkeypatch.setattr(statements, "assign", cancelling)
    project = Project(texts={"/a.py": "for i in (1, 2, 3):\n    pass\nj = 4"})
    with pytest.raises(Cancelled):
        analyse(project, [project.source("/a.py")], cancel=cancel)
    assert assigned == [1, 2]


@pytest.mark.asyncio
async def test_a_newer_edit_cancels_the_older_analysis(server, monkeypatch):
    started, outcomes = threading.Event(), []

    def slow_at_first(project, sources, focus, cancel):
        if not started.is_set():
            started.set()
            outcomes.append(cancel.wait(60))
        return analyse(project, sources, focus=focus, cancel=cancel)

    monkeypatch.setattr(files, "analyse", slow_at_first)
    server.type("a.py", HEADER + "gt.ones(2) + gt.ones(3)")
    await asyncio.to_thread(started.wait, 60)
    server.type("a.py", HEADER + "\ngt.ones(2) + gt.ones(3)")
    assert await server.settle("a.py") == [("a.py", [("tensor-shape", 3)])]
    assert outcomes == [True]


@pytest.mark.asyncio
@pytest.mark.parametrize(
    ("owner", "name", "line"), [(files, "analyse", 0), (statements, "assign", 2)]
)
async def test_a_fault_is_shown_and_the_server_lives(server, monkeypatch, owner, name, line):
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, lambda *_, **__: 1 / 0)
        server.type("a.py", HEADER + "x = 1")
        assert await server.settle("a.py") == [("a.py", [("tensor-internal", line)])]
    assert ["ZeroDivisionError" in text for text in server.logged] == [True] * (owner is files)
    server.type("a.py", HEADER + "x = 2")
    assert await server.settle("a.py") == [("a.py", [])]


@pytest.mark.asyncio
async def test_an_edit_checks_only_the_documents_that_it_may_change(server):
    names = {"model.py": MODEL, "train.py": TRAIN, "other.py": MODEL}
    for name, text in names.items():
        server.type(name, text)
    await server.settle(*names)
    server.type("model.py", MODEL.replace("8", "9"))
    assert dict(await server.settle(*names)) == {"model.py": [], "train.py": []}
    server.type("other.py", MODEL + "\n")
    assert await server.settle(*names) == [("other.py", [])]


@pytest.mark.asyncio
async def test_slow_callers_are_checked_second_and_their_errors_stay(server, monkeypatch):
    monkeypatch.setattr(scheduling, "_QUICK_SECONDS", 0)
    (server.folder / "train.py").write_text(TRAIN)
    server.type("model.py", MODEL)
    first, second = await server.settle("model.py")
    assert (first[1], second[1]) == ([], [("tensor-shape", 3)])
    server.type("model.py", MODEL.replace("def", "gt.ones(2).sum(3)\ndef"))
    first, second = await server.settle("model.py")
    assert first[1] == second[1] == [("tensor-shape", 2), ("tensor-shape", 4)]


def test_the_command_without_pygls_says_what_to_install():
    code = "import sys; sys.modules['pygls'] = None; from gradten._frontends.cli import main"
    command = [sys.executable, "-c", f"{code}; sys.exit(main(['lsp']))"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == "gradten: the language server needs pygls; install gradten[lsp]\n"


def test_the_server_ends_quietly_when_the_editor_says_to_exit():
    messages = [
        {"id": 1, "method": "initialize", "params": {"processId": None, "capabilities": {}}},
        {"id": 2, "method": "shutdown"},
        {"method": "exit"},
    ]
    bodies = (json.dumps({"jsonrpc": "2.0", **message}) for message in messages)
    sent = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies)
    done = subprocess.run(COMMAND, input=sent.encode(), capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
