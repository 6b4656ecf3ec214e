"""Every row of the operation table, and of the layers' table, as the checker sees it.

A row's operands get their sizes in several forms:

| Form | A size is |
|---|---|
| literal | A number |
| opaque | An `int` that the program reads, a new one for each dim |
| declared | Such an int that is annotated `Size`, one for each value |
| symbolic | A variable of a signature, one for each value |
| grouped | The same, but a group hides all dims except the last |
"""

import re
from collections.abc import Iterator

import gradten as gt
from gradten._spec.dtypes import SPELLINGS
from gradten._spec.spec import Spec
from tests.nn import layers
from tests.ops.running import rows, tensor, tensors
from tests.ops.table import INF, NAN, Operand
from typing_tests import inference
from typing_tests.inference import fact_of, is_true, spell

# Calls whose result is known only in part. The size of these depends on values:
BY_VALUE = re.compile(
    r"bincount|unique|masked_select|nonzero|repeat_interleave\(n|one_hot\(i\)|\[(:, )?m\]"
    r"|\.indices\(\)|\.values\(\)|where\([^,]*\)$"
)
# These leave a kind unchecked on purpose, or take the tensors through foreign code.
BY_DESIGN = re.compile(r"unchecked|numpy|tolist")

FORMS = ("literal", "opaque", "declared", "symbolic", "grouped")
FAMILY = {next(iter(own)).__name__: name for name, own in SPELLINGS.items() if len(own) == 1}
# A size's variable tells its value.
VALUES = {f"n{size}": size for size in range(1000)}


def _size(size, form):
    if form == "opaque":
        return "int(input())"
    return str(size) if form == "literal" or size < 2 else f"n{size}"


def _making(operand, form, dtype):
    shape = "".join(f"{_size(size, form)}, " for size in operand.shape)
    text = (
        f"gt.empty(({shape}), dtype=gt.{operand.dtype or dtype}, requires_grad={operand.grad})"
        f".named({', '.join(map(repr, operand.names))})"
    )
    return text + ".to_sparse()" * operand.sparse


def _annotation(operand, form):
    words = [_size(size, form) for size in operand.shape]
    if form == "grouped":
        words = ["*g" + "".join(words[:-1]), *words[-1:]]
    gradient = "WithGradient" if operand.grad else "WithoutGradient"
    base = f"Tensor[{gradient}, {'Sparse' if operand.sparse else 'Dense'}, CPU]"
    return f'gt.{FAMILY[operand.dtype or "float32"]}[{base}, "{" ".join(words)}"]'


def _unpack(name, value, lines, facts):
    """Add the statements that give each part of a result a variable, and note each part's type."""
    if not isinstance(value, tuple | list | Iterator):
        facts[name] = fact_of(value)
    elif parts := {f"{name}_{index}": part for index, part in enumerate(value)}:
        lines.append(f"{', '.join(parts)}, = {name}")
        for own, part in parts.items():
            _unpack(own, part, lines, facts)


def _check(statements, operands, form, dtype="float32"):
    """The errors in some statements, and the types of their variables."""
    if form in ("symbolic", "grouped"):
        typed = ", ".join(f"{name}: {_annotation(x, form)}" for name, x in operands.items())
        lines = [f"def row({typed}) -> None:", *(f"    {line}" for line in statements)]
    else:
        values = {size for operand in operands.values() for size in operand.shape}
        lines = [f"n{size}: Size = int(input())" for size in sorted(values) if form == "declared"]
        lines += [f"{name} = {_making(x, form, dtype)}" for name, x in operands.items()]
        lines += statements
    report = inference.check(inference.HEADER + "\n".join(lines))
    return report.errors, {getattr(each.node, "id", ""): each.types for each in report.types}


def _assert_agrees(call, operands, result, forms=FORMS, dtype="float32"):
    statements, facts = [f"result = {call}"], {}
    _unpack("result", result, statements, facts)
    for form in forms if operands else forms[:1]:
        errors, types = _check(statements, operands, form, dtype)
        is_for_all_sizes = form in ("symbolic", "grouped")
        # A call may hold for the row's sizes only, and so may the number of its results.
        allowed = ("tensor-shape",) * (is_for_all_sizes or form == "declared")
        assert not [error.message for error in errors if error.code not in allowed], form
        for name, fact in () if errors else facts.items():
            claims = types[name]
            comparison = f"{form}: inferred {spell(*claims)}, but {name} is {spell(fact)}"
            assert any(is_true(x, fact, VALUES, not is_for_all_sizes) for x in claims), comparison
            if form == "literal" and isinstance(fact, Spec):
                is_excused = BY_VALUE.search(call) or BY_DESIGN.search(call)
                assert claims == (fact,) or is_excused, comparison


def _assert_refuses(call, operands, dtype, raised):
    errors, _ = _check([call], operands, "literal", dtype)
    assert [error.code for error in errors] == [raised.code], f"{call} on {dtype}: {raised}"


def _layer_call(row, conversion=""):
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
    return f"{layer}{conversion}({', '.join(arguments)})", operands


def _call_layer(layer, row, dtype="float32"):
    (_, first), *others = row.inputs(tensor, dtype).items()
    return layer(first, **dict(others))


@rows()
def test_an_operation_gives_the_inferred_type(case):
    result = eval(case.call, {"gt": gt, "nan": NAN, "inf": INF, **tensors(case)})
    _assert_agrees(case.call, case.operands, result)


@layers.each_row()
def test_a_layer_gives_the_inferred_type(row):
    _assert_agrees(*_layer_call(row), _call_layer(row.layer(), row))


@layers.each_row()
def test_a_converted_layer_is_refused_exactly_when_it_raises(row):
    for own in ("float32", "float64", "bfloat16"):
        call, operands = _layer_call(row, f".to(gt.{own})")
        for given in ("float32", "float64", "bfloat16"):
            try:
                result = _call_layer(row.layer().to(getattr(gt, own)), row, given)
            except gt.TensorError as error:
                _assert_refuses(call, operands, given, error)
            else:
                _assert_agrees(call, operands, result, ["literal"], given)
