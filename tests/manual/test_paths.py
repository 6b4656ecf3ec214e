"""The files and modules that the documentation names exist."""

import re
import tomllib
from fnmatch import fnmatch
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
FOLDERS = ["benchmarks", "docs", "editors", "examples", "manual", "src", "stubs"]
FOLDERS += ["tests", "typing_tests"]

# These stand for the reader's own files, or for a path that the reader fills in.
EXAMPLES = re.compile(r"(my_\w+|model|train)\.py|notes\.txt|notebooks/|build/.*|.*FAMILY/FILE\.py")


@pytest.fixture(scope="module")
def existing():
    """Each file and folder of the project, as "/src/gradten/nn/" or "/tests/ops/table.py"."""
    paths = [ROOT / folder for folder in FOLDERS]
    paths += [path for folder in FOLDERS for path in (ROOT / folder).rglob("*")]
    files = [path for path in paths if path.is_file() and "__pycache__" not in path.parts]
    # A folder counts only if it holds a file, since a moved package leaves its cache behind.
    folders = {parent for file in files for parent in file.relative_to(ROOT).parents}
    return {f"/{file.relative_to(ROOT).as_posix()}" for file in files} | {
        f"/{folder.as_posix()}/" for folder in folders
    }


def missing(text, existing):
    """The paths in code that are not the end of an existing path. They may hold a `*`."""
    code = re.findall(r"```(?:sh|console)\n.*?```|(?<!`)`[^`\n]+`(?!`)", text, re.DOTALL)
    words = {word for span in code for word in span.replace("`", " ").split()}
    named = {
        word for word in words if re.fullmatch(r"\w[\w/*.]*(/|\.(py|cuh|h|cpp|txt))", word)
    } | {word.replace(".", "/") + "[./]*" for word in words if re.fullmatch(r"tests(\.\w+)+", word)}
    return sorted(
        name
        for name in named
        if not EXAMPLES.fullmatch(name) and not any(fnmatch(path, f"*/{name}") for path in existing)
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_named_path_exists(page, existing):
    assert missing(page.read_text("utf-8"), existing) == []


def test_a_stale_path_is_noticed(existing):
    text = "`_ops/dispatch.py`, `_core/dispatch.py`, `_gone/`, `python -m tests.gone`, `nn/*.py`"
    assert missing(text, existing) == ["_gone/", "_ops/dispatch.py", "tests/gone[./]*"]


def test_the_layers_on_the_page_are_those_that_are_enforced():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    enforced = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    shown = re.search(r"## The layers\n.*?```text\n(.*?)```", page, re.DOTALL)[1].splitlines()
    assert [set(line.split(", ")) for line in shown] == [set(row.split(" | ")) for row in enforced]


def test_the_map_of_operations_agrees_with_the_source():
    text = (ROOT / "CONTRIBUTING.md").read_text("utf-8")
    table = re.search(r"\| Family \| Holds \| Files \|\n(\|.*\n)+", text)[0]
    mapped = {
        f"{family}/{file}": re.findall(r"`(\w+)`", notes)
        for family, row in re.findall(r"^\| `(\w+)/` (.*)", table, re.MULTILINE)
        for file, notes in re.findall(r"`(\w+\.py)`( \(.*?\))?", row)
    }
    folder = ROOT / "src" / "gradten" / "_ops"
    sources = {
        path.relative_to(folder).as_posix(): path.read_text("utf-8")
        for path in folder.glob("*/*.py")
    }
    public = {path for path, text in sources.items() if re.search("__all__|class Methods", text)}
    assert public <= mapped.keys() <= sources.keys()
    examples = [(name, path) for path, names in mapped.items() for name in names]
    # The notes also mention the affixes `_like`, `new_` and `_`.
    examples = [(name, path) for name, path in examples if name not in ("_like", "new_", "_")]
    defined = r"^(def |    ){}\b".format
    assert [(n, p) for n, p in examples if not re.search(defined(n), sources[p], re.M)] == []
