"""A stand-in for an editor, over a pytest-lsp client."""

import re
import sys

from lsprotocol import types

COMMAND = [sys.executable, "-m", "gradten", "lsp"]
HEADER = "import gradten as gt\nfrom gradten import Float, Size, Tensor, nn\n"
EVERYTHING = types.Range(types.Position(0, 0), types.Position(10**6, 0))


def units(text):
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def position_at(text, offset):
    lines = re.split("\r\n|\r|\n", text[:offset])
    return types.Position(len(lines) - 1, units(lines[-1]))


def offset_of(text, position):
    """The inverse of `position_at`, by search, so that it shares nothing with the server."""
    return next(at for at in range(len(text), -1, -1) if position_at(text, at) == position)


class Tab:
    """An open file. A request is answered only after the diagnostics have been sent."""

    def __init__(self, client, uri, text):
        self.client, self.uri, self.text, self.version = client, uri, text, 1
        self.id = types.TextDocumentIdentifier(uri)

    def item(self, language="python"):
        return types.TextDocumentItem(self.uri, language, self.version, self.text)

    def open(self):
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(self.item()))
        return self

    def close(self):
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(self.id))

    def span(self, part):
        start = self.text.index(part)
        return types.Range(*(position_at(self.text, at) for at in (start, start + len(part))))

    def under(self, span):
        return self.text[offset_of(self.text, span.start) : offset_of(self.text, span.end)]

    def change(self, old, new):
        """Replace the first `old`, and return how the protocol tells of that."""
        change = types.TextDocumentContentChangePartial(self.span(old), new)
        self.text, self.version = self.text.replace(old, new, 1), self.version + 1
        return types.VersionedTextDocumentIdentifier(self.version, self.uri), [change]

    def replace(self, old, new):
        params = types.DidChangeTextDocumentParams(*self.change(old, new))
        self.client.text_document_did_change(params)

    def at(self, marked):
        """The position of the `|` in a piece of the text."""
        return position_at(self.text, self.text.index(marked.replace("|", "")) + marked.index("|"))

    async def hints(self, span=EVERYTHING):
        """Each hint, after the word that it follows."""
        params = types.InlayHintParams(self.id, span)
        return [
            re.search(r"\S*$", self.text[: offset_of(self.text, hint.position)])[0] + hint.label
            for hint in await self.client.text_document_inlay_hint_async(params)
        ]

    async def diagnostics(self):
        await self.client.text_document_hover_async(
            types.HoverParams(self.id, types.Position(0, 0))
        )
        return list(self.client.diagnostics[self.uri])

    async def errors(self):
        return [(each.code, self.under(each.range)) for each in await self.diagnostics()]

    async def hover(self, marked):
        params = types.HoverParams(self.id, self.at(marked))
        hover = await self.client.text_document_hover_async(params)
        return hover and hover.contents.value.split("\n")[1:-1]

    async def completions(self, marked):
        params = types.CompletionParams(self.id, self.at(marked))
        items = await self.client.text_document_completion_async(params)
        return {item.label: self.edited([item.text_edit]) for item in items or ()}

    async def actions(self, span=EVERYTHING, only=None):
        params = types.CodeActionParams(self.id, span, types.CodeActionContext([], only))
        return await self.client.text_document_code_action_async(params)

    def edited(self, edits):
        text = self.text
        for edit in sorted(edits, key=lambda edit: edit.range.start, reverse=True):
            start, end = (offset_of(self.text, at) for at in (edit.range.start, edit.range.end))
            text = text[:start] + edit.new_text + text[end:]
        return text


async def initialize(client, folder):
    capabilities = types.ClientCapabilities(
        workspace=types.WorkspaceClientCapabilities(
            workspace_edit=types.WorkspaceEditClientCapabilities()
        ),
        text_document=types.TextDocumentClientCapabilities(
            completion=types.CompletionClientCapabilities(),
            code_action=types.CodeActionClientCapabilities(
                resolve_support=types.ClientCodeActionResolveOptions(["edit"])
            ),
        ),
        notebook_document=types.NotebookDocumentClientCapabilities(
            types.NotebookDocumentSyncClientCapabilities()
        ),
    )
    await client.initialize_session(types.InitializeParams(capabilities, root_uri=folder.as_uri()))
