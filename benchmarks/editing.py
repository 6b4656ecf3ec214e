"""How soon `gradten lsp` answers an edit, beside `pyrefly check`, and whether its memory grows.

    python benchmarks/editing.py

Each edit plants a mistake or takes it out, and is timed until the diagnostics say so. The median
edit is compared with the fastest run of pyrefly. The exit status is 1 if a target is missed.
"""

import asyncio
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import psutil
from checking import EXAMPLES, LINES, RESEARCH, RUNS, make_models, time_check, write_program
from lsprotocol import types
from pygls.lsp.client import LanguageClient

EDITS = 20
MANY_EDITS = 1000
FLAT = 1.05
"""The largest ratio of the memory after all edits to that after a tenth of them."""

RIGHT, WRONG = "check = gt.ones(2) + gt.ones(2)\n", "check = gt.ones(2) + gt.ones(3)\n"


class Editor(LanguageClient):
    def __init__(self) -> None:
        super().__init__("benchmark", "1")
        self.published: asyncio.Queue[types.PublishDiagnosticsParams] = asyncio.Queue()
        self.version = 0

        @self.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def _(params: types.PublishDiagnosticsParams) -> None:
            self.published.put_nowait(params)

    async def open(self, file: Path) -> None:
        self.uri, self.text = file.as_uri(), file.read_text("utf-8")
        item = types.TextDocumentItem(self.uri, "python", 0, self.text)
        self.text_document_did_open(types.DidOpenTextDocumentParams(item))
        await self._finish()

    async def edit(self) -> tuple[float, float]:
        """The seconds until the diagnostics are right, and until the callers are checked too."""
        self.version += 1
        is_wrong = self.version % 2
        # No two texts are the same, so that no cache can answer.
        text = f"{self.text}{WRONG if is_wrong else RIGHT}version = gt.ones({self.version})\n"
        params = types.DidChangeTextDocumentParams(
            types.VersionedTextDocumentIdentifier(self.version, self.uri),
            [types.TextDocumentContentChangeWholeDocument(text)],
        )
        start = time.perf_counter()
        self.text_document_did_change(params)
        found = (await self.published.get()).diagnostics
        first = time.perf_counter() - start
        if [each.code for each in found] != ["tensor-shape"] * is_wrong:
            sys.exit(f"unexpected diagnostics: {found}")
        await self._finish()
        return first, time.perf_counter() - start

    async def _finish(self) -> None:
        """The hints come once all has been checked."""
        everything = types.Range(types.Position(0, 0), types.Position(LINES, 0))
        params = types.InlayHintParams(types.TextDocumentIdentifier(self.uri), everything)
        await self.text_document_inlay_hint_async(params)
        while not self.published.empty():
            self.published.get_nowait()


@asynccontextmanager
async def editing(file: Path) -> AsyncIterator[Editor]:
    editor = Editor()
    await editor.start_io(sys.executable, "-m", "gradten", "lsp")
    params = types.InitializeParams(types.ClientCapabilities(), root_uri=file.parent.as_uri())
    await editor.initialize_async(params)
    await editor.open(file)
    yield editor
    await editor.shutdown_async(None)
    editor.exit(None)
    await editor.stop()


def write_project(folder: Path) -> None:
    """Modules of about 150 lines, and a program that imports and so runs all of them."""
    module = make_models(140)
    names = [f"part{number}" for number in range(-(-LINES // module.count("\n")))]
    write_program(folder, "".join(f"import {name}\n" for name in names))
    for name in (*names, "script"):
        (folder / f"{name}.py").write_text(module, "utf-8")


def report(label: str, ours: float, theirs: float, unit: str, target: float | None) -> bool:
    """Print a comparison, and tell whether it misses its target."""
    ratio = ours / theirs
    is_missed = target is not None and ratio > target
    verdict = f" (target {target}): {'MISSED' if is_missed else 'met'}" if target else ""
    print(f"{label:<58} {ours:7.1f} {unit} {theirs:7.1f} {unit}   ratio: {ratio:5.2f}{verdict}")
    return is_missed


async def measure(file: Path, checked: Path) -> tuple[float, float, float]:
    """In milliseconds: the two times of the median edit, and pyrefly's time."""
    theirs = 1e3 * min(time_check("pyrefly", checked) for _ in range(RUNS))
    async with editing(file) as editor:
        times = [await editor.edit() for _ in range(EDITS)]
    first, whole = (1e3 * statistics.median(each) for each in zip(*times, strict=True))
    return first, whole, theirs


async def compare(label: str, file: Path, checked: Path, target: float) -> bool:
    first, whole, theirs = await measure(file, checked)
    is_missed = report(label, first, theirs, "ms", target)
    report("  until its callers are checked, and the hints have come", whole, theirs, "ms", None)
    return is_missed


async def measure_memory(file: Path) -> bool:
    async with editing(file) as editor:
        (server,) = psutil.Process().children()
        sizes = []
        for _ in range(MANY_EDITS):
            await editor.edit()
            sizes.append(server.memory_info().rss / 2**20)
    label = f"memory after {MANY_EDITS:,} edits, and after {MANY_EDITS // 10}"
    return report(label, sizes[-1], sizes[MANY_EDITS // 10 - 1], "MB", FLAT)


async def main(folder: Path) -> int:
    missed = []
    programs = {"three small models": make_models(140)}
    programs |= {name: (EXAMPLES / name).read_text("utf-8") for name in ("convnet.py", "gpt.py")}
    for label, text in programs.items():
        file = write_program(folder / label, text)
        missed.append(await compare(f"{label}, {text.count(chr(10))} lines", file, file, 0.3))
    files = [write_program(folder / path.stem, path.read_text("utf-8")) for path in RESEARCH]
    times = sorted([await measure(file, file) for file in files], key=lambda own: own[0] / own[2])
    for label, (ours, _, theirs) in (("median", times[len(times) // 2]), ("worst", times[-1])):
        missed.append(report(f"{len(times)} research programs, {label}", ours, theirs, "ms", 0.3))
    write_project(project := folder / "project")
    leaves = {"script": "a script that no file imports", "part0": "a module that imports no file"}
    for name, label in leaves.items():
        file = project / f"{name}.py"
        missed.append(await compare(f"{LINES:,} lines: {label}", file, project, 1))
    missed.append(await measure_memory(folder / "three small models" / "program.py"))
    return int(any(missed))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(asyncio.run(main(Path(temporary))))
