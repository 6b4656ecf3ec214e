"""Random scripts whose tensors pass through branches, loops, containers, closures and calls.

Each statement is run as it is drawn, with every answer to the script's `input()` calls. It is kept
if no run raises, except that some scripts end with a statement that raises a tensor error.
"""

import random
import re
import warnings
from dataclasses import dataclass
from itertools import product
from textwrap import indent

import gradten as gt

_HEAD = """\
import contextlib
import copy
import functools

import gradten as gt
from gradten import nn

class Box:
    def __init__(self, t, n):
        self.t, self.n, self.items = t, n, [t]
    def swap(self, t):
        old, self.t = self.t, t
        return old
    def grow(self):
        self.n += 1
        return self.n
    @property
    def last(self):
        return self.items[-1]

@contextlib.contextmanager
def widened(box):
    box.n += 1
    try:
        yield box
    finally:
        box.n -= 1

"""
_UNKNOWN = 'flag, other, rounds = input() == "y", input() == "y", int(input())'
_START = """\
a, b, c = gt.ones(2, 3), gt.ones(3, 3), gt.ones(3, 2)
n, m, i, k, maybe = 2, 3, 0, 0, None
xs, ys, ns = [a, a], [b], [2, 3]
d, e = {"u": a, "v": b}, {"u": c}
p, q = Box(a, 2), Box(b, 3)
f, g, layer = (lambda t: t), (lambda t: t), nn.Linear(3, 3)
pending = iter([a, b, c])"""
_SHARED = "a, b, c, n, m, k, maybe, xs, ys, ns, d, e, p, q, layer"
# These show what the checker knows at the end.
_END = """\
end_a, end_b, end_c, end_p, end_q, end_maybe = a, b, c, p.t, q.t, maybe
end_ints = gt.empty(0, n, m, p.n, q.n, i, k)
end_lengths = gt.empty(0, len(xs), len(ys), len(ns), len(d), len(e), len(p.items))
end_first, end_last, end_u = (xs or [a])[0], (ys or [a])[-1], d.get("u")
end_sum = gt.empty(0, sum(ns))"""

# A symbol's alternatives are separated by `;` or by lines. `3 of x` is as likely as three others.
_EXPRESSIONS = {
    "place": """3 of a; 3 of b; 2 of c; <list>[0]; <list>[-1]; <dict>[<key>]; 2 of <box>.t
        <list>[<int> % 2]""",
    "tensor": """14 of <place>; 6 of gt.ones(<int>, <int>); 2 of <tensor>.mT
        3 of (<tensor> + <tensor>); 3 of (<tensor> @ <tensor>); gt.cat([<tensor>, <tensor>], <dim>)
        gt.cat([<place>, <place>[:1]], 0); <tensor>[:<int>]; <tensor>[:, 1:]; <tensor>.detach()
        <tensor>.sum(<dim>, keepdim=True); <tensor>.to(gt.float64); <tensor>.to(gt.float32)
        <tensor>.named("row", None); 2 of (<tensor> if <test> else <tensor>); 3 of <call>(<tensor>)
        gt.cat(<list>, <dim>); gt.stack(<list>, 0).sum(0); 2 of layer(<tensor>); <box>.last
        nn.Linear(<int>, <int>)(<tensor>); <box>.swap(<tensor>); <dict>.get(<key>, <place>)
        <list>.pop(); <dict>.pop(<key>, <place>); <dict>.setdefault(<key>, <tensor>)
        next(pending, <place>); (a if maybe is None else maybe); <tensor>.reshape(<int>, -1)
        gt.ones(<int>, <int>, requires_grad=True); (c := <tensor>)""",
    "int variable": "3 of n; 3 of m; 2 of <box>.n; ns[0]; ns[-1]",
    "int": """1; 4 of 2; 4 of 3; 8 of <int variable>; 2 of (i + 1); (k + 1); (rounds + 1)
        (<int> + 1); (<int> + <int>); (<int> // 2); (<int> % 3 + 1); 2 of len(<list>); len(<dict>)
        3 of <place>.size(<dim>); max(<int>, <int>); min(<int>, <int>); sum(ns); max(ns)
        (<int> if <test> else <int>); <box>.grow(); (<test> and <int> or 2); (2 * <int>)""",
    "test": """5 of flag; 3 of other; 2 of (not <test>); (<test> and <test>); (<test> or <test>)
        2 of <int> > <int>; 2 of <int> == <int>; i == 0; i % 2 == 1; i > 2; i == 7; rounds > 1
        <key> in <dict>; p is q; xs is ys; bool(<list>); maybe is None; <int> in ns
        any(t.size(0) == <int> for t in <list>); <place>.shape == <place>.shape
        <place>.dtype == gt.float32""",
    "list": "3 of xs; 2 of ys; <box>.items",
    "new list": """3 of <list>; [<tensor>]; [<tensor>, <tensor>]; <list>[1:]; <list>[::-1]
        list(<list>); <list> + [<tensor>]; [<place>] * <int>; [<tensor> for i in range(<count>)]
        [<call>(t) for t in <list>]; [t for t in <list> if <test>]; list(<dict>.values())
        [*<list>, <place>]; list(map(<call>, <list>)); (<list> if <test> else <list>)""",
    "dict": "2 of d; e",
    "key": '3 of "u"; 2 of "v"; "w"; ("u" if <test> else "v")',
    "box": "3 of p; 2 of q; (p if <test> else q)",
    "call": "2 of f; g",
    "count": "0; 1; 2 of 2; 3; 6; 2 of 60; 4 of rounds; <int variable>",
    "dim": "0; 1",
    "error": "2 of gt.TensorError; KeyError; IndexError; ValueError; Exception",
    "simple": """14 of <place> = <tensor>; 4 of <int variable> = <int>; 4 of <int variable> += 1
        <place>, <place> = <tensor>, <tensor>; n, m = <tensor>.shape; n, m = m, n
        <place> += <tensor>; maybe = <tensor>; maybe = None; 3 of <tensor>
        2 of xs = <new list>; 2 of ys = <new list>; <box>.items = <new list>; xs += <new list>
        3 of <list>.append(<tensor>); <list>.insert(0, <tensor>); <list>.reverse(); del <list>[0]
        <list>.extend(<new list>); <list>[:1] = <new list>; a, *ys = <new list>; ns.append(<int>)
        ns.reverse(); ns.sort(); ns = [<int> for m in ns]; e = d; e = dict(d); d.update(e)
        d = {<key>: <tensor>, **e}; del <dict>[<key>]; d = {j: <call>(t) for j, t in e.items()}
        2 of q = p; p, q = q, p; p = <box>; p = Box(<tensor>, <int>); q = copy.copy(p)
        q = copy.deepcopy(p); setattr(<box>, "t", <tensor>); layer = nn.Linear(<int>, <int>)
        layer.to(gt.float64); layer.to(gt.float32); assert <test>; g = f; f = lambda t: <tensor>
        f = lambda t, n=n: t[:n]; g = lambda t: (t @ <tensor>); f = <box>.swap
        g = functools.partial(gt.sum, dim=<dim>, keepdim=True); pending = iter(<new list>)
        pending = (<tensor> for _ in range(<count>))""",
}
# Blank lines separate these. A `<body>` may leave its loop, and a `<function>` may return.
_COMPOUND = """\
4 of if <test>:
    <block>

4 of if <test>:
    <block>
else:
    <block>

6 of for i in range(<count>):
    <body>

for i in range(<count>):
    <body>
else:
    <block>

2 of for c in <new list>:
    <body>

for i, (b, m) in enumerate(zip(<list>, ns)):
    <body>

for c in <dict>.values():
    <body>

for c in pending:
    <body>

2 of k = 0
while k < <count>:
    k += 1
    <body>

while True:
    k += 1
    if k > <count>:
        break
    <body>

3 of try:
    <risky>
except <error>:
    <block>

try:
    <block>
    if <test>:
        raise ValueError
    <block>
except ValueError:
    <block>
else:
    <block>

try:
    try:
        <risky>
    finally:
        <simple>
except <error>:
    <simple>

with contextlib.suppress(<error>):
    <risky>

with gt.no_grad():
    <block>

with widened(<box>):
    <block>

match <int>:
    case 2:
        <block>
    case _:
        <block>

3 of def <call>(t):
    <function>
    return <result>

def change(xs, d, p, n):
    <simple>
    <simple>
    return <tensor>
<place> = change(<list>, <dict>, <box>, <int>)

def counter(size):
    def step(t):
        nonlocal size
        size += 1
        return gt.ones(size, <int>)
    return step
<call> = counter(<int>)

def descend(t, depth):
    <simple>
    return t if depth == 0 else descend(<result>, depth - 1)
<place> = descend(<tensor>, <count> % 7)

def produce():
    for i in range(<count>):
        yield <tensor>
    yield <tensor>
pending = produce()"""
_EXPRESSIONS["result"] = "t; t.mT; (t + <tensor>); gt.cat([t, t[:1]], 0); 2 of <tensor>"
_FORGETTING = [
    *(f'.unchecked("{kind}")' for kind in ("shape", "dtype", "gradient", "layout", "device")),
    *(".unchecked()", '.unchecked("shape")', ".unchecked_dim(0)", ".unchecked_dim(1)"),
]
_SYMBOL = re.compile(r"<([a-z ]+)>")
_BLOCK = re.compile(r"^( *)<(block|body|function|risky)>$", re.MULTILINE)
_TICK = "tick()"


def _weighted(texts):
    pairs = (re.fullmatch(r"(?:(\d+) of )?(.*)", text.strip(), re.DOTALL) for text in texts)
    return [match[2] for match in pairs for _ in range(int(match[1] or 1))]


_GRAMMAR = {name: _weighted(re.split("[;\n]", text)) for name, text in _EXPRESSIONS.items()}
_STATEMENTS = _weighted(_COMPOUND.split("\n\n"))


@dataclass
class Script:
    seed: int
    text: str
    twin: str
    """The same script, with one kind of one tensor unchecked."""
    answers: list
    """What `input()` gives in each run."""
    drawn: range
    """The numbers of the random lines. The lines after those only show the variables."""


class _TooLarge(BaseException):
    pass


class _Writer:
    def __init__(self, rng):
        self.rng = rng

    def expand(self, text, depth=0):
        def fill(match):
            options = _GRAMMAR[match[1]]
            # The first alternative always comes to an end.
            return self.expand(self.rng.choice(options[: 9 if depth > 1 else None]), depth + 1)

        return _SYMBOL.sub(fill, text) if depth < 5 else self._shortest(text)

    def _shortest(self, text):
        return _SYMBOL.sub(lambda match: self._shortest(_GRAMMAR[match[1]][0]), text)

    def statement(self, depth, exits=()):
        rng = self.rng
        if exits and rng.random() < 0.2:
            return self.expand(f"if <test>:\n    {rng.choice(exits)}")
        if rng.random() > (0.6, 0.25, 0.1, 0)[depth]:
            return self.expand(rng.choice(_GRAMMAR["simple"]))
        template = rng.choice(_STATEMENTS)
        if depth and "def " in template:
            return self.statement(depth, exits)

        def block(match):
            kind, returns = match[2], tuple(exit for exit in exits if "return" in exit)
            own = {"body": ("break", "continue", *returns), "function": ("return <result>",)}
            count = rng.choice([1, 1, 2])
            lines = [self.statement(depth + 1, own.get(kind, exits)) for _ in range(count)]
            if kind == "risky":
                lines.insert(rng.randint(0, count), self.expand("<place> = <tensor> @ <tensor>"))
            first = {"body": [_TICK], "function": [f"global {_SHARED}", _TICK]}.get(kind, [])
            return indent("\n".join(first + lines), match[1])

        lines = template.splitlines()
        text = "\n".join(line if _BLOCK.match(line) else self.expand(line) for line in lines)
        return _BLOCK.sub(block, text)


class _Trial:
    """One run of the statements so far, which is abandoned if its values grow large."""

    def __init__(self, answers, codes):
        self.ticks = 0
        self.variables = {"input": iter(answers).__next__, "tick": self.tick}
        for code in codes:
            exec(code, self.variables)

    def tick(self):
        self.ticks += 1
        p, q, d, e, *others = (
            self.variables[name] for name in ["p", "q", "d", "e", "xs", "ys", "ns"]
        )
        lists = [*others, p.items, q.items]
        values = [*map(self.variables.get, "abcnm"), p.t, q.t, p.n, q.n, *d.values(), *e.values()]
        values += [item for each in lists for item in each[:1] + each[-1:]]
        sizes = [max(x.shape) if isinstance(x, gt.Tensor) else x for x in values]
        if self.ticks > 150 or max(*sizes, *map(len, lists)) > 150:
            raise _TooLarge

    def error_of(self, code):
        try:
            exec(code, self.variables)
            self.tick()
        except (Exception, _TooLarge) as error:
            return error
        return None


def _draw(rng, start, answers, is_wrong):
    writer, statements, codes = _Writer(rng), [], [_HEAD_CODE, compile(start, "", "exec")]
    trials, count = [_Trial(each, codes) for each in answers], rng.randint(2, 6)
    for _ in range(60):
        try:
            code = compile(text := writer.statement(0), "", "exec")
        except SyntaxError:  # An assignment expression cannot stand everywhere.
            continue
        errors = (trial.error_of(code) for trial in trials)
        place, error = next(((i, x) for i, x in enumerate(errors) if x), (len(trials), None))
        is_last = len(statements) == count - 1
        if is_wrong and is_last and isinstance(error, gt.TensorError):
            return [*statements, text]
        if error is None and not (is_wrong and is_last):
            statements.append(text)
            codes.append(code)
            if is_last:
                break
        else:
            trials[: place + 1] = [_Trial(each, codes) for each in answers[: place + 1]]
    return statements


_HEAD_CODE = compile(_HEAD, "", "exec")


def script(seed):
    rng = random.Random(seed)
    first, answers = _UNKNOWN, []
    if rng.random() < 0.4:
        first = f"flag, other, rounds = {rng.random() < 0.5}, {rng.random() < 0.5}, 3"
    with warnings.catch_warnings(action="ignore"):
        start = f"{first}\n{_START}"
        answers = list(product("yn", "yn", "0125")) if first == _UNKNOWN else [()]
        statements = _draw(rng, start, answers, is_wrong=seed % 4 == 0)
    body = re.sub(rf"(?m)^ *{re.escape(_TICK)}\n", "", "\n".join([start, *statements, _END]))
    tail = ""
    if rng.random() < 0.5:
        body, tail = (
            "def main():\n" + indent(body.replace("global ", "nonlocal "), "    "),
            "main()",
        )
    place = rng.choice(list(re.finditer(r"gt\.ones\(\w+, \w+\)", body))).end()
    twin = body[:place] + rng.choice(_FORGETTING) + body[place:]
    first_line = (_HEAD + start).count("\n") + 2 + bool(tail)
    drawn = range(first_line, (_HEAD + body).count("\n") - _END.count("\n") + 1)
    return Script(seed, f"{_HEAD}{body}\n{tail}", f"{_HEAD}{twin}\n{tail}", answers, drawn)
