"""Choosing a row of the test table for each operation, and enlarging the row to a given size."""

import ast
import math
import warnings
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch.nn import functional

from gradten._rules.common.table import load_rules
from tests.conformance.sized import SIZED
from tests.ops.running import evaluate
from tests.ops.table import Case, all_cases, name_of

PEERS = {"torch": torch, "F": functional, "np": np}


class NotEnlarged(Exception):
    """No row of an operation can be made larger, so `sized.py` needs an entry for the operation."""


def _parts(case):
    """The row, or a row for each item if the call and its twin are tuples of the same length."""
    call, twin = (ast.parse(text, mode="eval").body for text in (case.call, case.reference))
    are_tuples = isinstance(call, ast.Tuple) and isinstance(twin, ast.Tuple)
    if not are_tuples or len(call.elts) != len(twin.elts):
        return [(call, twin)]
    return zip(call.elts, twin.elts, strict=True)


def _only_operation(call):
    """The name of the operation, if the expression applies just one."""
    steps = [x for x in ast.walk(call) if isinstance(x, ast.Call | ast.BinOp | ast.Subscript)]
    outer = call.func if steps == [call] and isinstance(call, ast.Call) else not steps and call
    return name_of(outer) if isinstance(outer, ast.Attribute) else None


@cache
def rows_by_operation():
    """For each operation in the table, the rows that call it alone, on operands that are drawn.

    Rows on floats come first, and among them those whose operands all have dims.
    """
    found = {name: [] for case in all_cases() for name in case.mentions & load_rules().keys()}
    for case in filter(lambda case: case.reference, all_cases()):
        for call, twin in _parts(case):
            used = {node.id for node in ast.walk(call) if isinstance(node, ast.Name)}
            operands = {name: x for name, x in case.operands.items() if name in used}
            is_drawn = all(x.values is None and not x.sparse for x in operands.values())
            if is_drawn and (name := _only_operation(call)) in found:
                texts = ast.unparse(call), ast.unparse(twin)
                found[name].append(Case(*texts, random=case.random, slack=case.slack, **operands))
    for rows in found.values():
        rows.sort(key=lambda row: not all(x.shape for x in row.operands.values()))
        rows.sort(key=lambda row: not any(x.dtype is None for x in row.operands.values()))
    return found


def names():
    return sorted({*rows_by_operation(), *SIZED})


def draw(case):
    """Seeded values for the operands. Floats are float32, unless the row needs another dtype."""
    rng = np.random.default_rng(0)
    arrays = {}
    for name, x in case.operands.items():
        if x.values is not None:
            arrays[name] = x.values.astype(x.dtype or "float32")
        elif x.dtype is None or "float" in x.dtype:
            values = x.low + (x.high - x.low) * rng.random(x.shape, np.float32)
            arrays[name] = np.asarray(values, "float64" if x.dtype == "float64" else "float32")
        else:
            arrays[name] = np.asarray(rng.integers(x.low, x.high, x.shape)).astype(x.dtype)
    return arrays


def _scaled(case, factor):
    """The row with each size but 1 multiplied. So is an index's bound that is one of the sizes."""
    sizes = {size for x in case.operands.values() for size in x.shape}
    operands = {
        name: replace(
            x,
            shape=tuple(size * factor if size > 1 else 1 for size in x.shape),
            high=x.high * factor if x.dtype == "int64" and x.high in sizes else x.high,
        )
        for name, x in case.operands.items()
    }
    return Case(case.call, case.reference, random=case.random, slack=case.slack, **operands)


def _largest(case):
    """The most elements in an operand or a result."""
    operands = {name: torch.from_numpy(x) for name, x in draw(case).items()}
    with warnings.catch_warnings(action="ignore"):
        results = evaluate(case.reference, operands, **PEERS)
    return max(
        x.numel() for x in [torch.empty(1), *operands.values(), *results] if torch.is_tensor(x)
    )


def enlarged(name, elements):
    """A call of the operation whose largest tensor has about this many elements."""
    if name in SIZED:
        return SIZED[name](elements)
    for case in rows_by_operation()[name]:
        try:
            double, quadruple = (_largest(_scaled(case, factor)) for factor in (2, 4))
        except (RuntimeError, IndexError, ValueError):
            continue  # One of the row's options is tied to a size.
        if quadruple > double:
            power = math.log2(quadruple / double)
            return _scaled(case, max(round(2 * (elements / double) ** (1 / power)), 1))
    raise NotEnlarged(name)


def small(name):
    """A call on a few dozen elements."""
    rows = [] if name in SIZED else rows_by_operation()[name]
    return rows[0] if rows else SIZED[name](64)
