"""The messages of the language server protocol, on pygls."""

from __future__ import annotations

import gc
import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from functools import partial
from operator import attrgetter

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from gradten import __version__
from gradten._frontends import user_rules
from gradten._frontends.lsp import completion, fixes, hints, signatures
from gradten._frontends.lsp.buffers import Buffer, BufferProtocol, Part, path_of
from gradten._frontends.lsp.diagnostics import SOURCE, Shown
from gradten._frontends.lsp.files import Analysis, Files
from gradten._frontends.lsp.scheduling import Scheduler

_NOTEBOOKS = types.NotebookDocumentSyncOptions(
    # The other cells are asked for too, since messages count all cells, as `gradten check` does.
    [types.NotebookDocumentFilterWithNotebook("*")]
)
_ACTION_KINDS = ["quickfix", "refactor.rewrite"]


class ShapeServer(LanguageServer):
    def __init__(self) -> None:
        super().__init__(
            SOURCE, __version__, notebook_document_sync=_NOTEBOOKS, protocol_cls=BufferProtocol
        )
        self.scheduler: Scheduler
        self.rules: Sequence[str] = ()
        self.paths: dict[str, str] = {}
        """The path of each open file, and of each open cell's notebook, by the URI."""

    def can(self, capability: str) -> bool:
        with suppress(AttributeError):
            return bool(attrgetter(capability)(self.client_capabilities))
        return False

    async def analysis_of(self, document: types.TextDocumentIdentifier) -> Analysis | None:
        return await self.scheduler.analysis(self.paths.get(document.uri, ""))

    def text_of(self, uri: str) -> str:
        return self.workspace.get_text_document(uri).source if uri in self.paths else ""

    def put_file(self, uri: str) -> None:
        self.paths[uri] = path_of(uri)
        self.scheduler.put(Buffer(self.paths[uri], (Part(uri, self.text_of(uri)),)))

    def put_notebook(self, uri: str) -> None:
        notebook, path = self.workspace.get_notebook_document(notebook_uri=uri), path_of(uri)
        parts = []
        for number, cell in enumerate(notebook.cells if notebook else (), 1):
            if self.workspace.get_text_document(cell.document).language_id == "python":
                self.paths[cell.document] = path
                parts.append(Part(cell.document, self.text_of(cell.document), number))
        self.scheduler.put(Buffer(path, tuple(parts), is_notebook=True))

    def forget(self, documents: Sequence[types.TextDocumentIdentifier]) -> None:
        for document in documents:
            self.paths.pop(document.uri, None)
            self._publish(document.uri, [])

    def _publish(self, uri: str, diagnostics: list[types.Diagnostic]) -> None:
        self.text_document_publish_diagnostics(types.PublishDiagnosticsParams(uri, diagnostics))

    def show_diagnostics(self, buffer: Buffer, shown: list[Shown]) -> None:
        for part in buffer.parts:
            self._publish(part.uri, [own.diagnostic for own in shown if own.uri == part.uri])

    def show_fault(self, buffer: Buffer, error: Exception) -> None:
        """The checker reports most of its own faults as findings. This one has escaped it."""
        trace = "".join(traceback.format_exception(error))
        self.window_log_message(types.LogMessageParams(types.MessageType.Error, trace))
        fault = types.Diagnostic(
            types.Range(types.Position(0, 0), types.Position(1, 0)),
            f"the checker failed, and this file is unchecked: {type(error).__name__}: {error}",
            types.DiagnosticSeverity.Error,
            code="tensor-internal",
            source=SOURCE,
        )
        for place, part in enumerate(buffer.parts):
            self._publish(part.uri, [] if place else [fault])

    def refresh_hints(self) -> None:
        if self.can("workspace.inlay_hint.refresh_support"):
            self.workspace_inlay_hint_refresh(None)


server = ShapeServer()


def serve(rules: Sequence[str]) -> int:
    """Answer the editor on the standard streams until it says to stop."""
    server.rules = rules
    gc.freeze()  # What has been loaded stays, and need not be searched for garbage.
    gc.enable()
    answers = sys.stdout.buffer
    # A module of rules may print, and the editor would take that for a message.
    with redirect_stdout(sys.stderr):
        server.start_io(sys.stdin.buffer, answers)
    if hasattr(server, "scheduler"):  # An editor that has crashed has not said to stop.
        server.scheduler.stop()
    return 0


@server.feature(types.INITIALIZE)
def _initialize(params: types.InitializeParams) -> None:
    uris = [folder.uri for folder in params.workspace_folders or ()] or [params.root_uri or ""]
    folders = [path_of(uri) for uri in uris if uri and os.path.isdir(path_of(uri))]
    with suppress(IndexError, OSError):
        os.chdir(folders[0])
    server.scheduler = Scheduler(Files(folders, server.workspace.position_codec), server)
    try:
        user_rules.load_user_rules(given=server.rules)
    except user_rules.RulesError as error:
        server.window_show_message(
            types.ShowMessageParams(types.MessageType.Error, f"gradten: {error}")
        )


@server.feature(types.INITIALIZED)
def _watch_files(params: types.InitializedParams) -> None:
    if server.can("workspace.did_change_watched_files.dynamic_registration"):
        options = types.DidChangeWatchedFilesRegistrationOptions(
            [types.FileSystemWatcher("**/*.py")]
        )
        watching = types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
        server.client_register_capability(types.RegistrationParams([watching]))


@server.feature(types.SHUTDOWN)
def _shut_down(params: None) -> None:
    server.scheduler.stop()


@server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
def _files_changed(params: types.DidChangeWatchedFilesParams) -> None:
    kinds = {change.type for change in params.changes}
    server.scheduler.check_again(is_relisted=kinds != {types.FileChangeType.Changed})


@server.feature(types.TEXT_DOCUMENT_DID_SAVE)
def _saved(params: types.DidSaveTextDocumentParams) -> None:
    if not server.can("workspace.did_change_watched_files.dynamic_registration"):
        server.scheduler.check_again(is_relisted=True)


@server.feature(types.TEXT_DOCUMENT_DID_OPEN)
def _opened(params: types.DidOpenTextDocumentParams) -> None:
    server.put_file(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
def _changed(params: types.DidChangeTextDocumentParams) -> None:
    server.put_file(params.text_document.uri)


@server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
def _closed(params: types.DidCloseTextDocumentParams) -> None:
    server.scheduler.remove(path_of(params.text_document.uri))
    server.forget([params.text_document])


@server.feature(types.NOTEBOOK_DOCUMENT_DID_OPEN)
def _notebook_opened(params: types.DidOpenNotebookDocumentParams) -> None:
    server.put_notebook(params.notebook_document.uri)


@server.feature(types.NOTEBOOK_DOCUMENT_DID_CHANGE)
def _notebook_changed(params: types.DidChangeNotebookDocumentParams) -> None:
    if (cells := params.change.cells) and cells.structure:
        server.forget(cells.structure.did_close or ())
    server.put_notebook(params.notebook_document.uri)


@server.feature(types.NOTEBOOK_DOCUMENT_DID_CLOSE)
def _notebook_closed(params: types.DidCloseNotebookDocumentParams) -> None:
    server.scheduler.remove(path_of(params.notebook_document.uri))
    server.forget(params.cell_text_documents)


@server.feature(types.TEXT_DOCUMENT_INLAY_HINT)
async def _inlay_hints(params: types.InlayHintParams) -> list[types.InlayHint]:
    analysis = await server.analysis_of(document := params.text_document)
    return hints.inlay_hints(analysis, document.uri, params.range) if analysis else []


@server.feature(types.TEXT_DOCUMENT_HOVER)
async def _hover(params: types.HoverParams) -> types.Hover | None:
    analysis = await server.analysis_of(document := params.text_document)
    return hints.hover(analysis, document.uri, params.position) if analysis else None


@server.feature(types.TEXT_DOCUMENT_COMPLETION, types.CompletionOptions(list(completion.QUOTES)))
async def _complete(params: types.CompletionParams) -> list[types.CompletionItem]:
    document = params.text_document
    # The editor waits for all its servers, so most requests must not wait for an analysis.
    text, codec = server.text_of(document.uri), server.workspace.position_codec
    if not completion.may_select_dim(text, params.position, codec):
        return []
    analysis = await server.analysis_of(document)
    return completion.complete(analysis, document.uri, params.position) if analysis else []


@server.feature(
    types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions(_ACTION_KINDS, resolve_provider=True)
)
async def _code_actions(params: types.CodeActionParams) -> list[types.CodeAction]:
    if not (analysis := await server.analysis_of(document := params.text_document)):
        return []
    offered = signatures.offer(analysis, document.uri, params.range.start)
    actions = [*fixes.quick_fixes(analysis, document.uri, params.range), *filter(None, [offered])]
    wanted = tuple(f"{_name(kind)}." for kind in params.context.only or _ACTION_KINDS)
    actions = [action for action in actions if f"{_name(action.kind)}.".startswith(wanted)]
    if server.can("text_document.code_action.resolve_support"):
        return actions
    return [action for action in actions if (await _with_edits(action)).edit]


def _name(kind: types.CodeActionKind | str | None) -> str | None:
    return kind.value if isinstance(kind, types.CodeActionKind) else kind


@server.feature(types.CODE_ACTION_RESOLVE)
async def _resolve(action: types.CodeAction) -> types.CodeAction:
    if not (await _with_edits(action)).edit:
        message = "gradten: no shapes are sure to fit all calls of this function"
        server.window_show_message(types.ShowMessageParams(types.MessageType.Info, message))
    return action


async def _with_edits(action: types.CodeAction) -> types.CodeAction:
    match action.data:
        case [str(uri), int(line)] if uri in server.paths and not action.edit:
            text, work = (
                server.text_of(uri),
                partial(signatures.edits, path=path_of(uri), line=line),
            )
            edits = await server.scheduler.in_worker(work)
            if edits and server.text_of(uri) == text:
                action.edit = types.WorkspaceEdit({uri: edits})
    return action
