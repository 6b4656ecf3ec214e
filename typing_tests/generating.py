"""Random programs. Each statement is tried as it is drawn, so that most are right and some not.

A program is a function or a module, and a `main(flag, a, b, c)` that calls it with these sizes.
Its twin is the same text, with one kind of one tensor unchecked. In both, each assignment to `seen`
shows a tensor's type.
"""

import random
import re
import warnings
from dataclasses import dataclass, field

import gradten as gt
from gradten import nn
from typing_tests.templates import IDIOMS, TEMPLATES

FORMS = ("literal", "plain", "checked", "module")
WORDS = ("batch", "seq", "width")
SIZES = (2, 3, 4)
_PLACEHOLDER = re.compile(r"(?<![\w.])[XYZIDPNKW]\b")
_FORGETTING = (
    *(f'.unchecked("{kind}")' for kind in ("shape", "dtype", "gradient", "layout", "device")),
    ".unchecked()",
    '.unchecked("shape")',
)
_WEAKER_ANNOTATIONS = (
    (".*", "Tensor"),
    (".*", "Any"),
    (r"gt\.\w+", "gt.Shaped"),
    (r"With\w+", "Any"),
    ('".*"', '"..."'),
    (r'"\w+', '"_'),
    (r'"\w+', '"...'),
    (r'\w+"', '_"'),
)


@dataclass
class Program:
    seed: int
    form: str
    lines: list[str]
    twin: list[str]
    branches: bool


@dataclass
class _Writer:
    random: random.Random
    form: str
    templates: list[str]
    tensors: dict = field(default_factory=dict)
    sizes: dict = field(default_factory=dict)
    lines: list = field(default_factory=list)
    branches: bool = False

    def _size(self, operands):
        choice, kind = self.random.choice, self.random.random()
        name = choice(operands)
        if kind < 0.55 and (rank := self.tensors[name].ndim):
            index = self.random.randrange(-rank, rank)
            size = choice([f"{name}.size({index})", f"{name}.shape[{index}]"])
        elif kind < 0.8 and self.sizes:
            size = choice(list(self.sizes))
        else:
            return str(choice([1, 2, 2, 3, 4, 6]))
        return choice(["{}"] * 8 + ["(2 * {})", "({} + 1)", "({} - 1)", "({} // 2)"]).format(size)

    def _fill(self, template):
        choice, names = self.random.choice, list(self.tensors)
        operands = {letter: choice(names + names[-2:]) for letter in "XYZ"}
        indices = [name for name in names if self.tensors[name].dtype is gt.int64]
        x, words = self.tensors[operands["X"]], self.random.sample([*WORDS, "row"], 4)

        def fill(match):
            letter = match[0]
            if letter == "I":
                return choice(indices) if indices else f"gt.zeros({fill('N')}, dtype=gt.int64)"
            if letter == "D" and self.form != "plain" and self.random.random() < 0.4:
                return repr(choice([*filter(None, x.names * 3), choice(WORDS)]))
            if letter in "DP":
                return str(
                    self.random.randint(
                        -x.ndim, x.ndim - (self.random.random() < 0.9 and x.ndim > 0)
                    )
                )
            if letter == "N":
                return self._size(list(operands.values()))
            if letter == "K":
                return str(choice([0, 1, 1, 2, 2, 3]))
            return words.pop() if letter == "W" else operands[letter]

        return _PLACEHOLDER.sub(fill, template)

    def _tried(self, text):
        """The value of an expression, or `None` if it is refused."""
        with warnings.catch_warnings(action="ignore"):
            try:
                return eval(text, {"gt": gt, "nn": nn, **self.sizes, **self.tensors})
            except (gt.TensorError, IndexError, ZeroDivisionError):
                return None
            except (TypeError, KeyError):
                return NotImplemented  # The template does not make a tensor.

    def _executed(self, text):
        """The variables after some statements, or `None` if they fail."""
        variables = {"gt": gt, "nn": nn, "flag": True, **self.sizes, **self.tensors}
        with warnings.catch_warnings(action="ignore"):
            try:
                exec(text, variables)
            except (gt.TensorError, IndexError, ValueError, ZeroDivisionError):
                return None
        return variables

    def expression(self, careless=False):
        while True:
            template = self.random.choice(self.templates)
            for _ in range(6):
                value = self._tried(text := self._fill(template))
                if careless and value is None:
                    return text, None
                if (
                    not careless
                    and isinstance(value, gt.Tensor)
                    and value.ndim < 6
                    and 0 < value.numel() < 600
                ):
                    return text, value

    def bind(self, name, value):
        self.lines.append(f"seen = {name}")
        if value is not None:
            self.tensors[name] = value

    def statement(self, index, careless, straight):
        kind = 1 if straight else self.random.random()
        old = self.random.choice(list(self.tensors))
        name = old if self.random.random() < 0.2 else f"v{index}"
        text, value = self.expression(careless)
        if kind < 0.1:
            other, _ = self.expression()
            self.lines += ["if flag:", f"    {name} = {text}", "else:", f"    {name} = {other}"]
        elif kind < 0.15:
            self.lines.append(f"{name} = ({text}) if flag else {old}")
        elif kind < 0.3:
            head = self.random.choice(["if flag:", "for _ in range(1 + flag):"])
            self.lines += [head, f"    {(name := old)} = {text}", f"    seen = {name}"]
        elif kind < 0.7:
            fill = {"A": name, "B": old, "E": text, "N": self._size([old]), "S": f"size{index}"}
            idiom = re.sub(r"\b[ABENS]\b", lambda m: fill[m[0]], self.random.choice(IDIOMS))
            if (after := self._executed(idiom)) is None:
                idiom = f"{name} = {text}"
            else:
                value = after[name]
                self.sizes |= {key: after[key] for key in after if key == fill["S"]}
            self.lines += idiom.replace("parts", f"parts{index}").splitlines()
        else:
            self.lines.append(f"{name} = {text}")
        self.branches |= kind < 0.7
        self.bind(name, value)

    def operand(self, name):
        """Its annotation, and the expression in `main` that makes it."""
        choice, values = self.random.choice, dict(zip(WORDS, SIZES, strict=True))
        words = self.random.sample([*WORDS, *WORDS, "1", "2"], choice([1, 2, 2, 2, 3, 3]))
        if self.random.random() < 0.6:
            words = sorted(set(words), key=lambda word: (*WORDS, "1", "2").index(word))
        dtype = choice(["float32"] * 8 + ["int64", "float64"])
        gradient = dtype != "int64" and self.random.random() < 0.4
        names = [word if word in WORDS and self.form != "plain" else None for word in words]
        if self.form == "literal":
            names = [own if self.random.random() < 0.7 else None for own in names]
            words = [str(values.get(word, word)) for word in words]
        made = f"gt.zeros({', '.join(words)}, dtype=gt.{dtype}, requires_grad={gradient})"
        named = f"{made}.named({', '.join(map(repr, names))})"
        self.tensors[name] = eval(named, {"gt": gt, **values})
        base = f"Tensor[{'With' if gradient else 'Without'}Gradient, Dense, CPU]"
        annotation = f'gt.{dtype.capitalize()}[{base}, "{" ".join(words)}"]'
        return annotation, named if self.form == "literal" else made

    def result(self):
        """A guess at the last tensor's shape string, from its sizes in this one run."""
        name, value = list(self.tensors.items())[-1]
        guesses = {2: "batch", 3: "seq", 4: "width", 6: "batch*seq", 12: "seq*width", 1: "1"}
        words = [
            guesses.get(size, "_") if self.random.random() < 0.6 else "_" for size in value.shape
        ]
        return name, f'gt.Shaped[Tensor, "{" ".join(words)}"]'


def program(seed, templates=TEMPLATES):
    rng = random.Random(seed)
    # Every third is short, on literal sizes and wrong, so that there are messages to compare.
    wrong = seed % 3 == 0
    form = "literal" if wrong else rng.choice(FORMS)
    writer = _Writer(rng, form, templates)
    operands = {name: writer.operand(name) for name in "xyz"}
    if form == "literal":
        for name, (_, made) in operands.items():
            writer.lines += [f"{name} = {made}", f"seen = {name}"]
    else:
        writer.sizes = dict(zip(WORDS, SIZES, strict=True))
        writer.lines += [f"seen = {name}" for name in operands]
    count, straight = rng.randint(3, 7), wrong or rng.random() < 0.5
    mistake = rng.randrange(2 if wrong else count * 4)
    for index in range(count):
        writer.statement(index, index == mistake, straight)
        if index == mistake:
            break
    # Each version has a line here, so that their lines correspond.
    place = rng.choice([i for i, line in enumerate(writer.lines) if line.startswith("seen =")]) + 1
    name = writer.lines[place - 1].removeprefix("seen = ")
    result = writer.result()
    has_dims = name in operands and not any(
        line.lstrip().startswith(f"{name} = ")
        for line in writer.lines[3 + 3 * (form == "literal") :]
    )
    forgetting = rng.choice(
        [*_FORGETTING, *[".unchecked_dim(0)", ".unchecked_dim(-1)"] * 2 * has_dims]
    )
    lines, twin = (
        _wrapped(form, [*writer.lines[:place], line, *writer.lines[place:]], operands, *result)
        for line in ("pass", f"{name} = {name}{forgetting}; seen = {name}")
    )
    if form != "literal" and rng.random() < 0.4:
        annotation = operands[name := rng.choice("xyz")][0]
        weaker = re.sub(*rng.choice(_WEAKER_ANNOTATIONS), annotation, count=1)
        twin = [line.replace(f"{name}: {annotation}", f"{name}: {weaker}") for line in lines]
    return Program(seed, form, lines, twin, writer.branches)


def _wrapped(form, body, operands, last, result):
    def indented(lines):
        return [f"    {line}" for line in lines]

    main = "def main(flag: bool, batch: Size, seq: Size, width: Size) -> None:"
    if form == "literal":
        return [main, *indented(body)]
    typed = ", ".join(f"{name}: {annotation}" for name, (annotation, _) in operands.items())
    given = ", ".join(made for _, made in operands.values())
    body = indented([*body, f"return {last}"])
    if form == "module":
        head = f"def forward(self, flag: bool, batch: Size, {typed}) -> {result}:"
        lines = [
            "class Subject(nn.Module):",
            "    def __init__(self, seq: Size, width: Size) -> None:",
            "        self.seq, self.width = seq, width",
            *indented([head, "    seq = self.seq", "    width = self.width", *body]),
        ]
        call = f"Subject(seq, width)(flag, batch, {given})"
    else:
        head = f"def subject(flag: bool, batch: Size, seq: Size, width: Size, {typed}) -> {result}:"
        lines = [*["@gt.checked"] * (form == "checked"), head, *body]
        call = f"subject(flag, batch, seq, width, {given})"
    return [*lines, main, f"    result = {call}", "    seen = result"]
