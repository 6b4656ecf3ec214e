"""The hooks that MkDocs calls. They add the pages that are not kept in `docs/` as Markdown."""

import sys
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT))

from manual import reference, tutorials  # noqa: E402


def on_config(config: MkDocsConfig) -> None:
    (pages,) = (section["Reference"] for section in config.nav or () if "Reference" in section)
    api = [{name: path} for name, path in reference.paths().items()]
    pages[pages.index({"API": []})] = {"API": api}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    made = {
        page: (ROOT / name).read_text("utf-8").replace("](docs/", "](").replace(".ipynb)", ".md)")
        for page, name in [("index.md", "README.md"), ("CHANGELOG.md", "CHANGELOG.md")]
    }
    made |= reference.pages()
    for path in sorted((ROOT / "docs" / "tutorials").glob("*.ipynb")):
        made[f"tutorials/{path.stem}.md"] = tutorials.page(path)
    for name, content in made.items():
        files.append(File.generated(config, name, content=content))
    return files
