"""The types that the checker infers, as `Spec`s, and whether they are true of what then runs.

The printed form of a type does not tell "no gradient" from "unchecked", so this reads mypy's own
types. A source marks the variables of interest with `seen(name)`.
"""

import os
import pickle
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gradten._rules.common.values import UNKNOWN, Repeated
from gradten._spec import sizes
from gradten._spec.printing import show
from gradten._spec.spec import Loose, Spec, split
from typing_tests import harness

HEADER = """\
from math import inf, nan
from typing import Any

import gradten as gt
from gradten import CPU, Dense, Size, Sparse, Tensor, WithGradient, WithoutGradient, nn


def seen(value: object) -> None: ...
"""


@dataclass(frozen=True)
class OneOf:
    members: tuple


class Verdict(NamedTuple):
    """By line: the type given to `seen`, and the errors."""

    types: dict
    errors: dict


def infer(source, folder, cache):
    path = Path(folder) / "inferred.py"
    path.write_text(source, encoding="utf-8")
    run = subprocess.run(
        [sys.executable, "-m", __spec__.name, path],
        cwd=harness.ROOT,
        env={**os.environ, "MYPY_CACHE_DIR": str(cache)},
        capture_output=True,
    )
    assert run.returncode == 0, (run.stdout + run.stderr).decode(errors="replace")
    types, output = pickle.loads(run.stdout)
    errors = defaultdict(list)
    for message in harness.parse(output)[path.resolve()]:
        errors[message.line].append(message)
    return Verdict(types, dict(errors))


def actual(value):
    """A run-time value in the terms of a static one."""
    if isinstance(value, tuple | list) or hasattr(value, "__next__"):
        return tuple(map(actual, value))
    return value._meta.spec if hasattr(value, "_meta") else type(value).__name__


def is_true(claim, fact, bound=None, names=True):
    """Whether all that `claim` says holds. `bound` has the variables' values, and learns more."""
    bound = {} if bound is None else bound
    if isinstance(claim, OneOf):
        return any(is_true(member, fact, dict(bound), names) for member in claim.members)
    if isinstance(claim, Repeated):
        return isinstance(fact, tuple) and all(is_true(claim.item, f, bound, names) for f in fact)
    if isinstance(claim, tuple):
        return (
            isinstance(fact, tuple)
            and len(claim) == len(fact)
            and all(is_true(c, f, bound, names) for c, f in zip(claim, fact, strict=True))
        )
    if isinstance(claim, Spec):
        return (
            isinstance(fact, Spec)
            and all(
                getattr(claim, kind) in (None, getattr(fact, kind))
                for kind in ("gradient", "layout", "device")
            )
            and fact.dtype <= claim.dtype
            and _has_shape(claim.shape, fact.shape, bound, names)
        )
    return claim in (UNKNOWN, fact)


def _has_shape(claim, fact, bound, names):
    head, group, tail = split(claim)
    end = len(fact) - len(tail)
    if end < len(head) or (end > len(head) and not group):
        return False
    within = fact[len(head) : end]
    if group and group.nameless and names and any(axis.name for axis in within):
        return False
    extents = tuple(axis.size for axis in within)
    if group and group.var and bound.setdefault(group.var.name, extents) != extents:
        return False
    for own, axis in zip(head + tail, fact[: len(head)] + fact[end:], strict=True):
        if variable := sizes.as_variable(own.size):
            bound.setdefault(variable.name, axis.size)
        if sizes.substitute(own.size, lambda var: bound.get(var.name)) not in (None, axis.size):
            return False
        if names and not isinstance(own.name, Loose) and own.name != axis.name:
            return False
    return True


def is_exact(claim, fact):
    """Whether a true claim leaves nothing about a tensor open, but how many there are."""
    if isinstance(claim, OneOf):
        return any(is_true(member, fact) and is_exact(member, fact) for member in claim.members)
    if isinstance(claim, Repeated):
        return all(is_exact(claim.item, item) for item in fact)
    if isinstance(claim, tuple):
        return all(map(is_exact, claim, fact))
    return claim == fact or isinstance(fact, str)


def spelt(value):
    """The short form, and what that leaves out."""
    if isinstance(value, OneOf):
        return " | ".join(map(spelt, value.members))
    if isinstance(value, Repeated):
        return f"({spelt(value.item)}, ...)"
    if isinstance(value, tuple):
        return f"({', '.join(map(spelt, value))})"
    if not isinstance(value, Spec):
        return "Any" if value == UNKNOWN else value
    gaps = [kind for kind in ("gradient", "layout", "device") if getattr(value, kind) is None]
    gaps += ["a name"] * any(isinstance(getattr(i, "name", None), Loose) for i in value.shape)
    return show(value) + (f" (unchecked: {', '.join(gaps)})" if gaps else "")


def _read(type):
    from mypy import types

    from gradten.mypy import _types

    proper = types.get_proper_type(type)
    if tensor := _types.as_tensor(proper):
        pattern = _types.pattern_of(tensor, "")
        return pattern.inside(None) if _types.is_declared(tensor) else pattern.spec
    if isinstance(proper, types.UnionType):
        return OneOf(tuple(map(_read, proper.items)))
    if isinstance(proper, types.TupleType):
        return tuple(map(_read, proper.items))
    if isinstance(proper, types.NoneType):
        return "NoneType"
    if isinstance(proper, types.Instance):
        if proper.type.name in ("tuple", "list", "Iterator"):
            return Repeated(_read(proper.args[0]))
        if proper.type.name in ("bool", "str"):
            return proper.type.name
    return UNKNOWN


def _check(path):
    from mypy import build
    from mypy.main import process_options
    from mypy.nodes import CallExpr

    from gradten._frontends.cli.with_mypy import mypy_arguments

    (source,), options = process_options([*mypy_arguments([]), "--", path])
    options.export_types = options.preserve_asts = True
    source.text = Path(path).read_text(encoding="utf-8")
    result = build.build([source], options)
    types = {
        node.line: _read(result.types[node.args[0]])
        for node in result.types
        if isinstance(node, CallExpr) and getattr(node.callee, "name", "") == "seen"
    }
    return types, "\n".join(result.errors)


if __name__ == "__main__":
    # By its own name, so that the parent finds the classes.
    from typing_tests import inference

    sys.stdout.buffer.write(pickle.dumps(inference._check(sys.argv[1])))
    sys.stdout.flush()
    os._exit(0)  # Freeing mypy's trees takes long.
