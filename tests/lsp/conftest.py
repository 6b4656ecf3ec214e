import shutil

import pytest
import pytest_lsp
from lsprotocol import types
from pytest_lsp import ClientServerConfig, LanguageClient

from tests.lsp.editing import COMMAND, Tab, initialize


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    """A link, as a home folder often is. The server must keep to the editor's paths."""
    link = tmp_path_factory.mktemp("links") / "my project 😀"
    link.symlink_to(tmp_path_factory.mktemp("project"))
    return link


@pytest_lsp.fixture(config=ClientServerConfig(COMMAND), scope="session", loop_scope="session")
async def client(lsp_client: LanguageClient, root):
    """One server for all tests, since starting one takes longer than a test."""
    await initialize(lsp_client, root)
    yield
    await lsp_client.shutdown_session()


class Editor:
    def __init__(self, client, folder):
        self.client, self.folder, self.tabs = client, folder, []

    def open(self, text, name="my model.py"):
        """Open a text that is not saved."""
        self.tabs.append(Tab(self.client, (self.folder / name).as_uri(), text).open())
        return self.tabs[-1]

    def write(self, name, text):
        """Change a file behind the editor's back, as `git checkout` does."""
        path = self.folder / name
        kind = types.FileChangeType.Changed if path.exists() else types.FileChangeType.Created
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, "utf-8", newline="")
        self.announce(path, kind)
        return Tab(self.client, path.as_uri(), text)

    def announce(self, path, kind):
        params = types.DidChangeWatchedFilesParams([types.FileEvent(path.as_uri(), kind)])
        self.client.workspace_did_change_watched_files(params)


@pytest.fixture
def editor(client, root):
    (folder := root / "src").mkdir()
    yield (editor := Editor(client, folder))
    for tab in editor.tabs:
        tab.close()
    shutil.rmtree(folder)
    editor.announce(folder, types.FileChangeType.Deleted)
    assert client.messages == []
