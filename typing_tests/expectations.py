"""Holding the checker's messages, and a program's run, to the comments in the program."""

import re
from itertools import zip_longest

import gradten as gt
from typing_tests import harness


def assert_checks_as_commented(path, messages):
    expected = [m for m in harness.expected_in(path.read_text("utf-8")) if m.kind != "raises"]
    surplus = [m for m in messages if not any(own.fits(*m[:3]) for own in expected)]
    missing = [own for own in expected if not any(own.fits(*m[:3]) for m in messages)]
    report = [f"{path.name}:{m.line}: printed {m.kind}: {m.text}" for m in surplus]
    report += [f"{path.name}:{m.line}: missing {m.kind}: {m.text}" for m in missing]
    assert not report, "\n" + "\n".join(sorted(report))


def assert_runs_as_checked(path, messages):
    expected = harness.expected_in(path.read_text("utf-8"))
    for lines, error, revealed in harness.run_statements(path):
        own = [m for m in expected if m.line in lines and m.kind != "is"]
        where = f"{path.name}:{lines[0]}"
        loud = [m for m in own if not m.static]
        if loud and loud[0].text.endswith("Error"):
            assert type(error).__name__ == loud[0].text, f"{where} gave {error!r}"
        elif loud:
            assert isinstance(error, gt.TensorError), f"{where} gave {error!r}"
            assert loud[0].fits(loud[0].line, loud[0].kind, str(error)), f"{where}: {error}"
            if loud[0].kind != "raises":
                (static,) = (m for m in messages if m[:2] == loud[0][:2])
                assert error.code == static.kind
                assert _is_instance(static.text, str(error)), f"{where}:\n{static.text}\n{error}"
        elif error is not None and not own:
            raise AssertionError(f"{where} raised") from error
        for line, value in revealed:
            for message in (m for m in expected if (m.line, m.kind) == (line, "is")):
                if isinstance(value, gt.Tensor) and " | " not in message.text:
                    assert _describes(message.text, value), f"{where}: {value._describe()}"


def _is_instance(static, dynamic):
    """The same words, but for kinds in the operands' lines that only the run time knows."""
    pairs = zip_longest(static.split("\n"), dynamic.split("\n"), fillvalue="")
    loose = re.compile(r"Float\[|Tensor\[|\?|\.\.\.")
    return all(a == b or (line and loose.search(a)) for line, (a, b) in enumerate(pairs))


def _describes(short, tensor):
    """Whether all that a printed type claims is true. A variable may stand for any size."""
    match = re.fullmatch(r"(\w+)(?:\[(.*)\])?( sparse)?( on \S+)?( with gradient)?", short)
    dtype, dims, sparse, _, gradient = match.groups()
    items = dims.split(", ") if dims else []
    if dtype[0].islower() and dtype != tensor.dtype.__name__:
        return False
    if (sparse and tensor.layout is not gt.Sparse) or (gradient and not tensor._meta.requires_grad):
        return False
    if dims is None or any(item == "..." or item[0] == "*" for item in items):
        return True
    claims = [item.rpartition("=") for item in items]
    return len(claims) == tensor.ndim and all(
        name in ("", own_name) and (not size.isdigit() or int(size) == own_size)
        for (name, _, size), own_name, own_size in zip(
            claims, tensor.names, tensor.shape, strict=True
        )
    )
