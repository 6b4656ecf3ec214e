"""Each model of `pairs.py` passes, and its faulty twin fails at the right line."""

import ast
import re
from pathlib import Path

import pytest

import gradten as gt

PATH = Path(__file__).with_name("pairs.py")
LINES = PATH.read_text().splitlines()
FUNCTIONS = {
    node.name: range(node.lineno - 1, node.end_lineno)
    for node in ast.parse(PATH.read_text()).body[1:]
    if any("# bug:" in line for line in LINES[node.lineno - 1 : node.end_lineno])
}


def run(name, lines):
    gt.manual_seed(0)
    exec(compile("\n".join(lines), PATH, "exec"), namespace := {"__name__": "pairs"})
    namespace[name]()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_correct_model_passes_and_its_twin_fails_at_the_line(name):
    run(name, LINES)
    with pytest.raises(gt.StructureError) as failure:
        run(
            name,
            [
                re.sub(r"\S.*# bug: ", "", x) if i in FUNCTIONS[name] else x
                for i, x in enumerate(LINES)
            ],
        )
    marked = [i for mark in ("# at", "# bug:") for i in FUNCTIONS[name] if mark in LINES[i]]
    assert dict(failure.value.operands)["at"].startswith(f"{PATH}:{marked[0] + 1}:")
