"""Every row of the operation table, and of the layers' table, as the checker sees it."""

import re
import zlib
from typing import NamedTuple

import pytest

import gradten as gt
from gradten._spec.dtypes import SPELLINGS
from tests.nn import layers
from tests.ops.running import rows, tensors
from tests.ops.table import INF, NAN, Operand, all_cases
from typing_tests import inference
from typing_tests.inference import actual, is_exact, is_true, spelt

# Calls whose result is known only in part. The size of these depends on values:
BY_VALUE = re.compile(
    r"bincount|unique|masked_select|nonzero|repeat_interleave\(n|one_hot\(i\)|\[(:, )?m\]"
    r"|\.indices\(\)|\.values\(\)|where\([^,]*\)$"
)
# These leave a kind unchecked on purpose, or take the tensors through foreign code.
BY_DESIGN = re.compile(r"unchecked|gt\.parameter|gt\.buffer|^Embedding|numpy|tolist|zip")

FAMILY = {next(iter(own)).__name__: name for name, own in SPELLINGS.items() if len(own) == 1}
VALUES = {f"n{size}": size for size in range(1000)}


class Outcome(NamedTuple):
    type: object
    errors: list


def _made(operand):
    names = ", ".join(map(repr, operand.names))
    text = (
        f"gt.zeros({operand.shape}, dtype=gt.{operand.dtype or 'float32'}, "
        f"requires_grad={operand.grad}).named({names})"
    )
    return text + ".to_sparse()" * operand.sparse


def _annotation(operand, form):
    """A size's variable tells its value. "grouped" hides all dims but the last in a group."""
    words = [f"n{size}" if size > 1 else str(size) for size in operand.shape]
    if form == "grouped":
        words = ["*g" + "".join(words[:-1]), *words[-1:]]
    gradient = "WithGradient" if operand.grad else "WithoutGradient"
    base = f"Tensor[{gradient}, {'Sparse' if operand.sparse else 'Dense'}, CPU]"
    return f'gt.{FAMILY[operand.dtype or "float32"]}[{base}, "{" ".join(words)}"]'


def _function(call, operands, form):
    if form == "literal":
        made = [f"    {name} = {_made(operand)}" for name, operand in operands.items()]
        return ["def row_() -> None:", *made, f"    result = {call}", "    seen(result)"]
    parameters = ", ".join(f"{name}: {_annotation(x, form)}" for name, x in operands.items())
    return [f"def row_({parameters}) -> None:", f"    result = {call}", "    seen(result)"]


def _layer_call(row):
    """The call as source, and its operands by name."""
    operands = {}

    def source(value):
        if isinstance(value, tuple):
            return f"({', '.join(map(source, value))},)"
        if not isinstance(value, Operand):
            return repr(value)
        operands[name := f"x{len(operands)}"] = value
        return name

    (_, first), *others = row.arguments.items()
    arguments = [source(first), *(f"{name}={source(value)}" for name, value in others)]
    layer = re.sub(r"\b(?=[A-Z]\w+\()", "nn.", row.source)
    layer = layer.replace("vector(1., 2., 3., 4.)", "gt.ones(4)")
    return f"{layer}({', '.join(arguments)})", operands


@pytest.fixture(scope="module")
def checked(tmp_path_factory, warm_cache):
    """From one run of mypy: each row's outcome, by whether its operands' sizes are literals."""
    calls = {case: (case.call, case.operands) for case in all_cases()}
    calls |= {row: _layer_call(row) for row in layers.ROWS}
    lines, spans = inference.HEADER.splitlines(), {}
    for index, (row, (call, operands)) in enumerate(calls.items()):
        # One symbolic form for each row halves the time, and most operations have several rows.
        other = "grouped" if zlib.crc32(call.encode()) % 2 else "symbolic"
        for form in ("literal", other) if operands else ("literal",):
            start = len(lines) + 1
            head, *body = _function(call, operands, form)
            lines += [head.replace("row_", f"{form}_{index}", 1), *body]
            spans[row, form == "literal"] = range(start, len(lines) + 1)
    verdict = inference.infer("\n".join(lines), tmp_path_factory.mktemp("table"), warm_cache)
    return {
        key: Outcome(
            verdict.types[span[-1]], [m for line in span for m in verdict.errors.get(line, ())]
        )
        for key, span in spans.items()
    }


def _assert_agrees(checked, row, text, result):
    fact, literal = actual(result), checked[row, True]
    assert not literal.errors
    comparison = f"inferred {spelt(literal.type)}, but got {spelt(fact)}"
    assert is_true(literal.type, fact), comparison
    assert is_exact(literal.type, fact) or BY_VALUE.search(text) or BY_DESIGN.search(text), (
        comparison
    )
    if symbolic := checked.get((row, False)):
        # A call may hold for the row's sizes only.
        assert all(error.kind == "tensor-shape" for error in symbolic.errors), symbolic.errors
        assert symbolic.errors or is_true(symbolic.type, fact, dict(VALUES), names=False), (
            f"inferred {spelt(symbolic.type)}, but got {spelt(fact)}"
        )


@rows()
def test_an_operation_gives_the_inferred_type(case, checked):
    result = eval(case.call, {"gt": gt, "nan": NAN, "inf": INF, **tensors(case)})
    _assert_agrees(checked, case, case.call, result)


@layers.each_row()
def test_a_layer_gives_the_inferred_type(row, checked):
    (_, first), *others = row.inputs().items()
    _assert_agrees(checked, row, row.source, row.layer()(first, **dict(others)))
