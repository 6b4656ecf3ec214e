"""Which file the checker takes for an import.

Each module defines `x`, a tensor whose size tells the modules apart.
"""

import json
import sys

import pytest

from gradten._checker import Project, analyse

UNKNOWN = "Any"
MAIN = "\nif __name__ == '__main__':\n    pass\n"


def holding(size):
    return f"import gradten as gt\nx = gt.zeros({size})\n"


def asking(module):
    return f"from {module} import x\nreveal_type(x)\n"


@pytest.fixture
def revealed(tmp_path, monkeypatch):
    """Writes some files, and gives the type that the first one reveals."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")

    def revealed(files, path=()):
        for name, text in files.items():
            (file := tmp_path / "work" / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "path", [str(tmp_path / folder) for folder in path])
            project = Project()
        (finding,) = analyse(project, [project.source(next(iter(files)))]).findings
        return finding.message.split('"')[1].removeprefix("float32")

    return revealed


LAYOUTS = {
    "a sibling before the root": {"a/train.py": asking("m"), "a/m.py": holding(1), "m.py": ""},
    "a src layout": {"tests/t.py": asking("lib.m"), "src/lib/m.py": holding(1)},
    "no __init__.py at any depth": {"t.py": asking("lib.a.b.m"), "lib/a/b/m.py": holding(1)},
    "a project within the folder": {
        "one/scripts/t.py": asking("lib.m"),
        "one/src/lib/__init__.py": "",
        "one/src/lib/m.py": holding(1),
    },
    "a repository elsewhere": {
        "../far/scripts/t.py": asking("m"),
        "../far/pyproject.toml": "",
        "../far/m.py": holding(1),
    },
    "the script's folder before the importer's": {
        "app/t.py": asking("lib.user"),
        "app/lib/user.py": "from m import x",
        "app/lib/m.py": holding(2),
        "app/m.py": holding(1),
    },
    "the root for a module of a package": {
        "lib/t.py": "from .other import *\n" + asking("m"),
        "lib/other.py": "",
        "lib/m.py": holding(2),
        "m.py": holding(1),
    },
    "a sibling for a script within a package": {
        "lib/t.py": asking("m") + MAIN,
        "lib/__init__.py": "",
        "lib/m.py": holding(1),
        "m.py": holding(2),
    },
    "a module before a folder of its name": {
        "a/t.py": asking("m"),
        "a/m/tool.py": "",
        "m.py": holding(1),
    },
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout(revealed, name):
    assert revealed(LAYOUTS[name]) == "[1]"


@pytest.mark.parametrize("others", [{}, {"m.py": "def ("}, {"m/notes.txt": ""}])
def test_an_absent_or_broken_module_is_unknown(revealed, others):
    assert revealed({"t.py": asking("m"), **others}) == UNKNOWN


def test_a_file_is_not_taken_for_the_library_that_it_wraps(revealed):
    assert revealed({"loggers/board.py": asking("board")}) == UNKNOWN


SITE = "../site-packages"


def distribution(name, requirement, files, editable=False):
    """The files that pip leaves."""
    info = f"{SITE}/{name}-1.0.dist-info"
    description = "Requires-Dist: gradten"
    left = {
        f"{info}/METADATA": f"Name: {name}\nRequires-Dist: {requirement}\n\n{description}\n",
        f"{info}/RECORD": "".join(f"{file},sha256=0,1\n" for file in files),
        f"{info}/direct_url.json": json.dumps({"dir_info": {"editable": editable}}),
    }
    return left | {f"{SITE}/{file}": text for file, text in files.items()}


def installed(style, requirement, home):
    """A package `zoo`, installed in one of several ways, and the folders on `sys.path`."""
    if style in ("zoo", "model_garden"):
        return distribution(style, requirement, {"zoo/__init__.py": holding(1)}), []
    if style == "one file":
        return distribution("garden", requirement, {"zoo.py": holding(1)}), []
    folder = str(home / "checkout" / "zoo")
    files = {
        "path file": {"_garden.pth": f"{home / 'checkout'}\n"},
        "setuptools": {"__editable___garden_finder.py": f"MAPPING: dict = {{'zoo': {folder!r}}}"},
        "hatchling": {"_garden.py": f"F.map_module('zoo', {folder + '/__init__.py'!r})"},
    }[style]
    code = {"../checkout/zoo/__init__.py": holding(1)}
    added = ["checkout"] if style == "path file" else []
    return distribution("garden", requirement, files, editable=True) | code, added


@pytest.mark.parametrize(
    "style", ["zoo", "model_garden", "one file", "path file", "setuptools", "hatchling"]
)
@pytest.mark.parametrize(
    ("requirement", "expected"),
    [("Gradten[cuda12]>=0.1", "[1]"), ("torch", UNKNOWN), ("gradten-like", UNKNOWN)],
)
def test_an_installed_package_is_read_if_it_depends_on_gradten(
    revealed, tmp_path, style, requirement, expected
):
    files, added = installed(style, requirement, tmp_path)
    assert revealed({"t.py": asking("zoo"), **files}, ["site-packages", *added]) == expected


def test_a_folder_on_the_python_path_is_read(revealed):
    assert revealed({"t.py": asking("m"), "../mine/m.py": holding(1)}, ["mine"]) == "[1]"


@pytest.mark.parametrize(("ending", "expected"), [("", UNKNOWN), (MAIN, "[2]")])
def test_a_neighbour_hides_an_installed_package_only_from_a_script(revealed, ending, expected):
    files = {"models/t.py": asking("zoo") + ending, "models/zoo.py": holding(2)}
    files |= distribution("zoo", "torch", {"zoo/__init__.py": holding(1)})
    assert revealed(files, ["site-packages"]) == expected
