"""Random programs, each run plainly and under `gt.compile`, which must agree.

    python -m tests.compile.programs --count 100000 --first 0

A program is a function of a few lines, a way to choose its arguments, and what its caller does
with the results. Both runs log every value, type, gradient and error that the caller can see.

Most programs use 3 by 3 tensors, and half of those plan memory as if the tensors were large. One
in twenty uses 127 or 128 rows, on either side of the 16,384 elements from which memory is reused
and kernels are compiled. Compiling a kernel takes a fifth of a second, so only one program in a
thousand uses Numba's kernels, and the others use NumPy's. Either way, the numbers must be equal.
One program in ten puts its steps on tapes at once.
"""

import argparse
import math
import random
import sys
import time
import warnings
from collections import Counter
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pytest

import gradten as gt
from gradten._backend.cpu import cpu_backend
from gradten._compile import program as planning
from gradten._compile import taping, trace
from gradten._core.dispatch import clear_plans
from gradten._spec.printing import show
from tests.compile.counting import Counted

TAPED_EVERY = 10
CALLS = 4

# In these, `a`, `b` and `c` are square tensors, `t` is one to write to, and `i` is a 0-d index.
POINTWISE = [
    *("{a} + {b}", "{a} * {b}", "{a} - {b} * 0.5", "gt.tanh({a})", "{a} * 0.5 + 1", "-{a}"),
    *("gt.relu({a})", "gt.sigmoid({a}) * {b}", "gt.where({a} > 0, {b}, {c})", "{a}.clone()"),
]
OTHERS = [
    *("{a} @ {b} / n", "{a}.sum(0, True) / n + {b}", "{a}.mean() * {b}", "gt.softmax({a}, 1)"),
    *("gt.ones(n, n)", "gt.rand(n, n)", "{a}[rows]", "{a}[i] + {b}", "{a}.flip(0)"),
    *("{a}.half().float()", "gt.cat([{a}[1:], {b}[:1]], 0)", "gt.stack({a}.unbind(0), 1)"),
    *("{a}.mT", "{a}.mT", "{a}.detach()", "{a}.detach()", "{a}.data", "{a}.contiguous()"),
    *("{a}.reshape(n * n).reshape(n, n)", "{a}[:1].expand(n, n)", "{a}[:]"),
]
WRITES = [
    *("{t}.assign({a})", "{t}.assign({t} + {a})", "{t}.add_({a})", "{t}.mul_(0.5)", "{t}.zero_()"),
    *("{t}.copy_({a})", "{t}[0] = {a}[1]", "{t}[1:] += {a}[:-1]", "{t}[:, i] = {a}[0]"),
    *("{t}[i] += 1", "{t}[rows[:2]] = 0.25", "{t}[{a} > 0] = 1.0", "{t}.tanh_()"),
    *("{t}.detach().sub_({a}.detach())", "{t}.data.mul_(0.5)", "{t}.mT[0] = 2.0"),
    *("gt.tanh({a}.detach(), out={t})", "with gt.no_grad(): {t}.add_({a}, alpha=0.5)"),
    *("with gt.no_grad(): w.sub_(0.1 * {a})", "w.data = w.data * 0.5", "{t}.data = {a}.detach()"),
]
PASSES = [
    *("({a} * w).sum().backward(retain_graph=True)", "({a} * u).mean().backward()"),
    *("w.grad = None", "optimizer.zero_grad()", "optimizer.step()"),
    "optimizer.zero_grad(set_to_none=False)",
    "{v} = gt.grad(({a} * w * w).sum(), w, retain_graph=True)",
    "{v} = gt.grad(({a} * w).tanh().sum(), w, create_graph=True)",
    "{v} = {a} if w.grad is None else w.grad",
    "{v} = {a} * gt.multinomial({b}[0].detach() + 1.9, 1)",
]
ARGUMENTS = [
    *(["fresh()"] * 8),
    *("fresh().mT", "fresh().requires_grad_()", "w * 2", "kept", "kept.mT", "kept.detach()"),
    *("kept.data", "big[0]", "big[1]", "big[call % 2]", "w", "w.mT", "last", "last.mT"),
    *("fresh().mT.reshape(n * n).reshape(n, n)", "held"),
]
# What the caller does afterwards, with the results `r` and `s` and the argument `x`.
AFTERWARDS = [
    *("r.sum().backward()", "(r * s).sum().backward(retain_graph=True)", "s.mean().backward()"),
    *("see(gt.grad((r * s).sum(), r, retain_graph=True))", "see(gt.grad(r.sum(), w))"),
    "see(gt.grad(gt.grad((r * r).sum(), w, create_graph=True).sum(), w))",
    *("r.add_(1)", "s[0] = 3.0", "x.mul_(2)", "kept.add_(1)", "big[0, 0] = 5.0", "r.add_(u)"),
    *("s.detach().zero_()", "w.data.add_(0.25)", "w.assign(w * 0.5)", "optimizer.step()"),
    *("optimizer.zero_grad()", "keep(w.grad)", "keep(kept.detach())", "keep(kept[0])"),
    *("keep(w.data)", "keep(w.detach())", "w.grad.mul_(2)", "keep((w * kept).sum())"),
    "saved[0].sum().backward()",
]


class Program(NamedTuple):
    rows: int
    reuses: bool
    source: str


def uses_numba(seed):
    return seed % 1000 == 999


def generate(seed):
    draw = random.Random(seed)
    names, lines = ["held", "u", "w", "kept", "y", "x"], []
    weights = [3, 3, draw.choice([0, 2, 4]), draw.choice([0, 0, 1, 2])]

    def recent():
        return draw.choice(names[-3:] if draw.random() < 0.6 else names)

    for number in range(draw.randint(1, 8)):
        (kind,) = draw.choices([POINTWISE, OTHERS, WRITES, PASSES], weights)
        text = draw.choice(kind) if kind in (WRITES, PASSES) else "{v} = " + draw.choice(kind)
        target = draw.choice([recent(), recent(), "kept", "x"])
        target = "kept" if target in ("u", "w") else target
        lines.append(text.format(a=recent(), b=recent(), c=recent(), t=target, v=f"v{number}"))
        names += [f"v{number}"] * ("{v}" in text)
    lines.append(f"return {recent()}, {names[-1]}{draw.choice(['', '', '', '[1:][0]', '[i]'])}")

    def arguments():
        x = draw.choice(ARGUMENTS)
        return f"x = {x}; y = {draw.choice([*ARGUMENTS, 'x', 'x.mT', 'x.detach()', 'x[:]'])}"

    # Now and then one call has other arguments than the rest, or an index that is out of range.
    usual, odd = arguments(), draw.randrange(3 * CALLS)
    steps = [
        f"i = gt.tensor(n if call == {draw.randrange(1, 4 * CALLS)} else call % n)",
        f"if call != {odd}: {usual}\n        else: {arguments()}",
        "r = s = None; r, s = compiled(x, y, i); last = r",
        *draw.choices(AFTERWARDS, k=draw.randint(0, 3)),
        "keep(r, s, x, y)",
    ]
    source = "\n    ".join(["def f(x, y, i):", *lines])
    source += "\ndef caller(compiled, call):\n    global last\n    x = y = None"
    for step in steps:
        source += f"\n    try:\n        {step}\n    except Exception as error: see(error)"
    is_large = uses_numba(seed) or draw.random() < 0.05
    rows = 3 if not is_large else 128 if uses_numba(seed) else draw.choice([127, 128])
    return Program(rows, rows == 3 and draw.random() < 0.5, source)


def outcome(program, code, wrap):
    """The function as `wrap` made it, and all that its caller has seen."""
    n, log, saved = program.rows, [], []
    source = np.random.default_rng(0).random((2 * CALLS + 6, n, n), np.float32) * 4 - 2
    arrays = iter(source)

    def see(x):
        if isinstance(x, gt.Tensor):
            try:
                # Unlike `numpy`, a copy leaves no claim on the memory, which would hide faults.
                log.append(((x._meta, x.requires_grad), x._value.data.copy()))
                return
            except gt.TensorError as error:
                x = error
        log.append(((type(x), str(x)), None))

    def keep(*tensors):
        saved.extend(tensors)
        for x in tensors:
            see(x)

    def fresh():
        return gt.from_numpy(next(arrays))

    gt.manual_seed(0)
    w, u, kept = gt.parameter(fresh()), gt.parameter(fresh()), fresh()
    big = gt.stack([fresh(), fresh()], 0)
    optimizer = gt.optim.SGD([w, u], lr=0.1, momentum=0.5)
    scope = {"gt": gt, "n": n, "w": w, "u": u, "kept": kept, "big": big, "held": big[1]}
    scope |= {"rows": gt.arange(n).flip(0), "last": fresh(), "optimizer": optimizer}
    exec(code, scope := scope | {"see": see, "keep": keep, "fresh": fresh, "saved": saved})
    function = wrap(scope["f"])
    for call in range(CALLS):
        scope["caller"](function, call)
        for x in (w, u, kept, big, w.grad, u.grad):
            see(x)
    for x in (*saved, gt.rand(1)):
        see(x)
    return function, log


def check(seed):
    """Raise unless the runs agree. Gives the number of replays, and the warnings."""
    program = generate(seed)
    code = compile(program.source, f"<program {seed}>", "exec")
    with warnings.catch_warnings(record=True, action="always") as caught, np.errstate(all="ignore"):
        _, expected = outcome(program, code, lambda f: f)
        with pytest.MonkeyPatch.context() as patch:
            if program.reuses:
                patch.setattr(planning, "_REUSE_FROM", 0)
            if seed % TAPED_EVERY == 0:
                patch.setattr(trace, "TAPE_AFTER", 1)
                patch.setattr(trace, "_can_tape", lambda: True)
                patch.setattr(taping, "_FEWEST_CALLS", 1)
                patch.setattr(taping.Taper, "_compiled", lambda *_: None)
            function, actual = outcome(program, code, Counted)
    causes = [str(each.message) for each in caught if "gt.compile" in str(each.message)]
    assert len(causes) <= 1, f"seed {seed}: {causes}"
    for index, ((said, x), (wanted, y)) in enumerate(zip(actual, expected, strict=False)):
        if said != wanted or not (x is None or _agree(x, y)):
            shown = f"compiled: {_shown(said, x)}\nplain: {_shown(wanted, y)}"
            raise AssertionError(f"seed {seed}, entry {index}:\n{program.source}\n{shown}")
    assert len(actual) == len(expected), f"seed {seed}"
    return function.replays, causes


def _shown(said, array):
    if array is None:
        return f"{said[0].__name__}: {said[1]}"
    return f"{show(said[0].spec)}, requires_grad={said[1]}, {array.ravel()[:9]}"


def _agree(x, y):
    return x.tobytes() == y.tobytes() or np.array_equal(x, y, equal_nan=True)


@contextmanager
def _numpy_kernels():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cpu_backend, "COMPILE_FROM", math.inf)
        clear_plans()
        try:
            yield
        finally:
            clear_plans()


def run(seeds, on_failure=None):
    """Check these programs. Counts those that were replayed, and why others warned."""
    counts = Counter()

    def tally(chosen):
        for seed in chosen:
            try:
                replays, causes = check(seed)
            except AssertionError as error:
                if on_failure is None:
                    raise
                on_failure(error)
                counts["disagreed"] += 1
                continue
            counts.update(programs=1, replayed=replays > 0, replays=replays)
            counts.update("warned: " + each.split(": ", 1)[1].splitlines()[0] for each in causes)

    with _numpy_kernels():
        tally(seed for seed in seeds if not uses_numba(seed))
    tally(filter(uses_numba, seeds))
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=1000, help="the number of programs")
    parser.add_argument("--first", type=int, default=0, help="the seed of the first one")
    options = parser.parse_args()
    gt.set_num_threads(1)
    counts = run(range(options.first, options.first + options.count), print)
    for what, count in counts.most_common(20):
        print(f"{count:8} {what}")
    print(f"{counts['disagreed']} disagreed, in {time.process_time():.0f} s of processor time")
    sys.exit(counts["disagreed"] > 0)


if __name__ == "__main__":
    main()
