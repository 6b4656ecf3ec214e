"""Measure `gradten annotate` on programs: `python -m typing_tests.annotating PROGRAM...`.

A program is a file, or a folder with a `main.py`. A copy of each is run, annotated, checked, run
again and annotated again. The first run tells which functions take tensors.
"""

import ast
import io
import os
import random
import re
import runpy
import shutil
import sys
import tempfile
import warnings
from collections import Counter
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np

import gradten as gt
from gradten._frontends.cli import main


def _holds_tensor(value, depth=0):
    if isinstance(value, tuple | list | dict) and depth < 2:
        items = value.values() if isinstance(value, dict) else value
        return any(_holds_tensor(item, depth + 1) for item, _ in zip(items, range(8), strict=False))
    return isinstance(value, gt.Tensor)


def _run(script):
    """What the script prints, and the file and name of each function that is given tensors."""
    folder, takers = str(script.parent), set()

    def note(frame, event, _):
        code = frame.f_code
        if code.co_filename.startswith(folder) and not code.co_name.startswith("<"):
            names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
            is_start = frame.f_lineno <= code.co_firstlineno + 1 or not code.co_flags & 0x20
            if is_start and any(_holds_tensor(frame.f_locals.get(name)) for name in names):
                takers.add((code.co_filename, code.co_qualname.replace("<locals>.", "")))

    saved, loaded, tracer = (sys.argv, sys.path), set(sys.modules), sys.gettrace()
    sys.argv, sys.path = [str(script)], [folder, *sys.path]
    for seed in (random.seed, np.random.seed, gt.manual_seed):
        seed(0)
    printed = io.StringIO()
    try:
        with chdir(folder), redirect_stdout(printed), redirect_stderr(io.StringIO()):
            sys.settrace(note)
            with warnings.catch_warnings(action="ignore"):
                runpy.run_path(str(script), run_name="__main__")
    except SystemExit as exit:
        if exit.code:
            raise
    finally:
        sys.settrace(tracer)
        sys.argv, sys.path = saved
        for name in set(sys.modules) - loaded:
            if str(getattr(sys.modules[name], "__file__", "")).startswith(folder):
                del sys.modules[name]
    return printed.getvalue().replace(folder, ""), takers


def _functions(node, prefix=""):
    for child in ast.iter_child_nodes(node):
        is_scope = isinstance(child, ast.FunctionDef | ast.ClassDef)
        if isinstance(child, ast.FunctionDef):
            yield prefix + child.name, child
        yield from _functions(child, f"{prefix}{child.name}." if is_scope else prefix)


def _shape_strings(folder):
    """For each function, the shape strings of its parameters and those of its result."""

    def strings(node):
        return re.findall(r"Tensor, '([^']*)'\]", ast.unparse(node)) if node else []

    return {
        (str(file.relative_to(folder)), name): (strings(node.args), strings(node.returns))
        for file in folder.rglob("*.py")
        for name, node in _functions(ast.parse(file.read_bytes()))
    }


def _command(folder, *words):
    with chdir(folder), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        return main([*words, "."])


def _contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*.py")}


def measure(program, scratch):
    """The promises that are broken, the functions that got no shapes, and some counts."""
    before, after = (Path(scratch).resolve() / name for name in ("before", "after"))
    for folder in (before, after):
        shutil.copytree(program, folder) if program.is_dir() else folder.mkdir()
        if program.is_file():
            shutil.copy(program, folder / "main.py")
    printed, takers = _run(before / "main.py")
    broken = ["annotate fails"] * bool(_command(after, "annotate", "--write"))
    written = _contents(after)
    broken += ["check fails"] * bool(_command(after, "check"))
    _command(after, "annotate", "--write")
    broken += ["a second run changes a file"] * (_contents(after) != written)
    old, new = _shape_strings(before), _shape_strings(after)
    try:
        lines = zip(printed.split("\n"), _run(after / "main.py")[0].split("\n"), strict=True)
        broken += [f"prints {b!r} in place of {a!r}" for a, b in lines if a != b][:3]
    except Exception as error:
        broken.append(f"raises {error!r}")
    wanted = {(os.path.relpath(file, before), name) for file, name in takers}
    wanted = {key for key in wanted if not any(old[key])}
    missed = sorted(key[1] for key in wanted if set(new[key][0]) <= {"..."})
    counts = Counter(functions=len(wanted), shaped=len(wanted) - len(missed))
    for key in wanted:
        for dim in " ".join(new[key][0] + new[key][1]).split():
            counts["dims"] += 1
            counts["checked dims"] += dim[0] not in "_."
    return broken, missed, counts


if __name__ == "__main__":
    total = Counter()
    for path in map(Path, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as scratch:
            broken, missed, counts = measure(path, scratch)
        total += counts + Counter(programs=1, broken=bool(broken))
        print(f"{path.name}: {counts['shaped']} of {counts['functions']}", *missed, *broken)
    print(dict(total))
