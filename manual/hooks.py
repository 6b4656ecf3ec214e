"""The hooks that MkDocs calls. They add the pages that are not kept in `docs/` as Markdown."""

import sys
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT))

from manual import operations, reference, tutorials  # noqa: E402

# The pages that are kept at the top of the repository, by their paths in the site.
_FROM_THE_ROOT = {
    "index.md": "README.md",
    "CHANGELOG.md": "CHANGELOG.md",
    "CONTRIBUTING.md": "CONTRIBUTING.md",
}


def on_config(config: MkDocsConfig) -> None:
    (pages,) = (section["Reference"] for section in config.nav or () if "Reference" in section)
    api = [{name: path} for name, path in reference.paths().items()]
    pages[pages.index({"API": []})] = {"API": api}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    made = {
        page: (ROOT / name).read_text("utf-8").replace("](docs/", "](").replace(".ipynb)", ".md)")
        for page, name in _FROM_THE_ROOT.items()
    }
    made |= reference.pages()
    for path in sorted((ROOT / "docs" / "tutorials").glob("*.ipynb")):
        made[f"tutorials/{path.stem}.md"] = tutorials.page(path)
    for name, content in made.items():
        files.append(File.generated(config, name, content=content))
    return files


def on_page_markdown(markdown: str, **_: object) -> str:
    markdown = markdown.replace("](../CONTRIBUTING.md", "](CONTRIBUTING.md")
    if operations.PLACEHOLDER in markdown:
        markdown = markdown.replace(operations.PLACEHOLDER, operations.table())
    return markdown
