"""Properties of the source as a whole, which no single change would show to be broken."""

import ast
import inspect
import pkgutil
import re
from collections import defaultdict
from pathlib import Path

import gradten as gt
from gradten._compile.guards import allowed, observer

PACKAGE = Path(gt.__file__).parent


def _nodes(kind):
    """Each node of this kind in the source, with the path of its file within the package."""
    for path in sorted(PACKAGE.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, kind):
                yield path.relative_to(PACKAGE), node


def _exists(dotted):
    try:
        pkgutil.resolve_name(dotted)
    except (ImportError, AttributeError):
        # A module may be there, and fail to import only because PyTorch is not.
        return PACKAGE.parent.joinpath(*dotted.split(".")).with_suffix(".py").exists()
    return True


def test_each_private_path_in_a_string_exists():
    # A move of a module rewrites its imports, but leaves such a string to match nothing.
    found = {
        (name, str(path))
        for path, node in _nodes(ast.Constant)
        # The CPU kernels name packages that exist only once they are loaded for a dtype.
        if isinstance(node.value, str) and "kernels" not in path.parts
        for name in re.findall(r"\bgradten(?:\.\w+)*\._\w+(?:\.\w+)*", node.value)
    }
    assert ("gradten._compile.tracer", str(Path("_compile/guards/observer.py"))) in found
    assert [each for each in sorted(found) if not _exists(each[0])] == []


def test_the_names_that_the_guards_rely_on_exist():
    parts = [f"gradten.{part}" for part in allowed.TRACEABLE_PARTS if part]
    assert [name for name in parts if not _exists(name)] == []
    defined = {*vars(gt.nn.Module), *vars(inspect.getmodule(gt.nn.Module))}
    assert set(observer.NON_SEARCHING_CODE) <= defined


def test_no_two_classes_have_the_same_name():
    files = defaultdict(list)
    for path, node in _nodes(ast.ClassDef):
        if path.parts[0] not in ("mypy", "_frontends", "_checker"):
            files[node.name].append(str(path))
    # Each module of operations calls its part of `Tensor` by this name.
    files.pop("Methods", None)
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
