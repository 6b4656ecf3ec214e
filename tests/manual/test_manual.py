"""The manual is complete. `make docs` builds it, and runs the tutorials."""

import inspect
import json
import re
from importlib import import_module

import pytest
import yaml

import gradten as gt
from gradten import errors
from gradten.mypy import _messages
from manual import operations, reference, surface, tutorials
from typing_tests import harness

DOCS = harness.ROOT / "docs"
TUTORIALS = sorted(DOCS.glob("tutorials/*.ipynb"))


def sections(text, level="##"):
    parts = re.split(rf"^{level} `?([\w.-]+)`?.*\n", text, flags=re.MULTILINE)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def test_the_navigation_has_each_page():
    navigation = yaml.safe_load((harness.ROOT / "mkdocs.yml").read_text("utf-8"))["nav"]
    listed = set(re.findall(r"[\w/-]+\.md", str(navigation)))
    files = [*DOCS.rglob("*.md"), *TUTORIALS]
    assert listed == {
        "index.md",
        "CHANGELOG.md",
        "CONTRIBUTING.md",
        *(f.relative_to(DOCS).with_suffix(".md").as_posix() for f in files),
    }


def test_the_reference_describes_each_public_name():
    pages = reference.pages()
    source = harness.ROOT / "src"
    public = {"gradten": [name for name in dir(gt) if name[0] != "_"]}
    for file in source.rglob("*.py"):
        module = ".".join(file.relative_to(source).with_suffix("").parts).removesuffix(".__init__")
        if not re.search(r"\._|\.backend|\.mypy", module) and "__all__" in file.read_text("utf-8"):
            public.setdefault(module, import_module(module).__all__)
    assert {"sum", "bool", "Float"} <= set(public["gradten"])
    assert "gradten.nn.init" in public
    undescribed = []
    for module, names in public.items():
        entries = sections(pages[f"reference/{module}.md"])
        for name in names:
            prose = re.sub(
                r"```.*?```|###.*|Derives from `\w+`\.", "", entries.get(name, ""), flags=re.DOTALL
            )
            if not prose.strip() and not inspect.ismodule(getattr(import_module(module), name)):
                undescribed.append(f"{module}.{name}")
    assert not undescribed, " ".join(undescribed)


def test_the_reference_has_each_method():
    pages, x, module = reference.pages(), gt.zeros(1, 1).cfloat(), gt.nn.Module()
    methods = {name for name in dir(x) if name[0] != "_" and hasattr(x, name)}
    assert set(sections(pages["reference/gradten.Tensor.md"])) == methods - {"to_numpy"}
    methods = {f"Module.{name}" for name in dir(module) if name[0] != "_" and hasattr(module, name)}
    assert methods <= set(sections(pages["reference/gradten.nn.md"], "###"))


def _functions(owner):
    names = (name for name in dir(owner) if not name.startswith("_"))
    return {name for name in names if inspect.isfunction(getattr(owner, name))}


def test_the_manual_lists_each_operation_once():
    methods = _functions(gt.Tensor) - _functions(gt)
    expected = [
        *_functions(gt),
        *(f"x.{name}" for name in methods),
        *surface.submodule_operations(),
    ]
    assert sorted(re.findall(r"`([^`]+)`", operations.table())) == sorted(expected)
    assert operations.PLACEHOLDER in (DOCS / "operations.md").read_text("utf-8")


@pytest.fixture(scope="module")
def raised():
    """What the page's statements raise, by the heading that they stand under."""
    page = DOCS / "errors.md"
    lines, found = page.read_text("utf-8").splitlines(), {}
    for numbers, error, _ in harness.run_statements(harness.program_of(page)):
        heading = next((line for line in lines[numbers[0] :: -1] if line.startswith("## ")), "")
        found.setdefault(heading[3:], []).append(type(error) if error else None)
    return found


@pytest.mark.parametrize("name", [name for name in errors.__all__ if name != "TensorError"])
def test_each_error_has_an_example_and_then_a_fix(raised, name):
    assert any(kind and issubclass(kind, getattr(errors, name)) for kind in raised[name])
    assert raised[name][-1] is None


def test_each_code_is_explained():
    text = (DOCS / "errors.md").read_text("utf-8")
    codes = set(_messages.CODES)
    shown = {
        own.kind
        for own in harness.expected_in(harness.program_of(DOCS / "errors.md").read_text("utf-8"))
    }
    assert codes - shown == {"tensor-internal"}
    assert "## tensor-internal" in text


def test_the_pre_commit_hook_finds_just_the_tutorials_mistakes():
    (hook,) = yaml.safe_load((harness.ROOT / ".pre-commit-hooks.yaml").read_text("utf-8"))
    _, *arguments = hook["entry"].split()
    run = harness.gradten(*arguments, "--output=json", *TUTORIALS)
    found = {(own["file"], own["cell"]) for own in map(json.loads, run.stdout.splitlines())}
    tagged = {
        (str(path), number)
        for path in TUTORIALS
        for number, cell in enumerate(json.loads(path.read_bytes())["cells"], 1)
        if tutorials.REFUSED in cell["metadata"].get("tags", ())
    }
    assert len(TUTORIALS) >= 2
    assert found == tagged, run.stdout + run.stderr
