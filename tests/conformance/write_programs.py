"""Random programs of views, writes and backward passes. Each statement is drawn to fit the last."""

import random
import re

from tests.conformance.write_oracle import (
    NoVerdict,
    Oracle,
    Statement,
    gradient_of,
    is_parameter,
    memory,
)

_SMALL = [(), (4,), (6,), (2, 3), (3, 3), (4, 4), (4, 2), (1, 4), (2, 2, 3)]
# Kernels are compiled from 16,384 elements on. The views of these shapes lie on both sides of that.
_LARGE = [(128, 128), (256, 130), (32800,)]
_LARGE_EVERY = 12

# No computed value equals this threshold, so rounding cannot change a comparison.
_CUT = 0.3137
_NUMBERS = ["2", "-1", "0.5", "3.0", "-1.5"]

# In these templates, T is the target, X and Y are operands that broadcast to its shape, S has
# exactly its shape, M is a mask of its shape, and N is a number.
_OPERATORS = ["T += X", "T -= X", "T *= X", "T += N", "T *= N", "T /= N", "T /= X.square() + 1"]
_METHODS = [
    *(
        "T.add_(X)",
        "T.add_(X, alpha=N)",
        "T.sub_(N)",
        "T.mul_(X)",
        "T.mul_(N).add_(X)",
        "T.div_(N)",
    ),
    *("T.copy_(X)", "T.copy_(S)", "T.zero_()", "T.fill_(N)", "T.neg_()", "T.pow_(2)"),
    *("T.tanh_()", "T.sigmoid_()", "T.relu_()", "T.sin_()", f"T.clamp_(-{_CUT}, 1 + {_CUT})"),
    *("T.lerp_(S, 0.25)", "T.addcmul_(X, Y, value=N)", "T.masked_fill_(M, N)"),
]
_PURE = [
    *(
        "T + X",
        "T * X",
        "T - X",
        "T * T",
        "T * N",
        "X / (T * T + 1)",
        "T.clone()",
        "T + 0",
        "T * 1",
    ),
    *("T.tanh()", "T.sigmoid()", "T.sin()", "T.relu()", "T.sum()", "gt.where(M, T, X)"),
]


def program(seed):
    """The steps of the program with this seed."""
    writer = _Writer(seed)
    with writer.oracle.recording():
        writer.write()
    return writer.oracle.steps


def _spelt(items):
    return ", ".join(map(str, items))


def _has_repeats(x):
    """Whether several elements share one place in memory, as after `expand`."""
    return any(size > 1 and not step for size, step in zip(x.shape, x.stride(), strict=True))


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.pick = self.random.choice
        self.oracle = Oracle()
        self.shapes = _LARGE if seed % _LARGE_EVERY == 0 else _SMALL
        self.count = 0
        self.index_sizes = {}

    def write(self):
        kinds = {
            self.view: 22,
            self.pieces: 4,
            self.pure: 14,
            self.selector: 3,
            self.write_whole: 20,
            self.write_items: 14,
            self.write_along: 4,
            self.write_out: 4,
            self.write_selector: 2,
            self.backward: 7,
            self.gradient: 5,
            self.flag: 4,
        }
        drawn = self.random.choices(list(kinds), list(kinds.values()), k=self.random.randint(4, 13))
        for draw in [self.new, self.new, *drawn, self.backward]:
            statement = draw()
            try:
                if statement:
                    self.oracle.run(statement)
            except NoVerdict:
                # Only a failed definition is sure to have changed nothing.
                if not statement.is_definition:
                    return
            if self.oracle.is_over:
                return

    # Parts of statements.

    def chance(self, share):
        return self.random.random() < share

    def fresh(self, letter="t"):
        self.count += 1
        return f"{letter}{self.count}"

    def tensor(self, name):
        return self.oracle.live[name].tensor

    def variable(self, condition=lambda x: True, letter="t"):
        """The name of a live tensor, with a liking for recent ones, or `None`."""
        live = self.oracle.live.items()
        names = [name for name, own in live if name[0] == letter and condition(own.tensor)]
        return self.pick(names + names[-2:]) if names else None

    def constant(self, shape, options=""):
        return f"gt.tensor(numbers({_spelt([self.random.randrange(4), *shape])}){options})"

    def span(self, size):
        quarter = max(size // 4, 1)
        usual = [":", "1:", ":-1", "::2", "1::2", f":{size // 2 or 1}", f"{size // 2}:"]
        return self.pick([*usual, f"{quarter}:{3 * quarter}", f"-{quarter}:", f"1:{size + 2}"])

    def position(self, size):
        return self.pick([0, -1, size // 2])

    def basic_key(self, shape):
        if not shape or 0 in shape:
            return self.pick(["...", "None"])
        items = [self.position(n) if self.chance(0.4) else self.span(n) for n in shape]
        form = self.random.random()
        if form < 0.15:
            return f"..., {items[-1]}"
        return _spelt(["None"] * (form > 0.95) + items[: self.random.randint(1, len(items))])

    def viewing(self, x, may_copy):
        """A suffix that makes a view of `x`."""
        shape, rank = tuple(x.shape), x.ndim
        if self.chance(0.4):
            return f"[{self.basic_key(shape)}]"
        options = [".data", ".detach()", ".detach()", f".unsqueeze({self.random.randint(0, rank)})"]
        if x.numel() and (may_copy or x.is_contiguous()):
            target = self.pick(["-1", "1, -1", _spelt(shape[::-1]) or "1", "2, -1"])
            target = "-1" if x.numel() % 2 and target == "2, -1" else target
            options += [f".reshape({target})", f".view({target})", ".flatten()", ".contiguous()"]
        if rank < 3 and may_copy:
            options.append(f".expand({_spelt([2, *(3 if size == 1 else size for size in shape)])})")
        if 1 in shape:
            options.append(f".squeeze({shape.index(1)})")
        if rank and shape[-1] > 1:
            options += [f".narrow(-1, 1, {shape[-1] // 2})", f".select(-1, {shape[-1] // 2})"]
        if rank > 1:
            order = _spelt(self.random.sample(range(rank), rank))
            options += [".mT", ".transpose(0, -1)", f".permute({order})"]
        if rank == 2 and min(shape) > 1:
            options.append(f".diagonal({self.pick([0, 1, -1])})")
        return self.pick(options)

    def fitted(self, name, shape):
        """A part of the tensor `name` that has `shape`, or `None`."""
        own = tuple(self.tensor(name).shape)
        if len(own) == 2 and self.chance(0.25):
            name, own = f"{name}.mT", own[::-1]
        if own == shape:
            return name
        extra = len(own) - len(shape)
        if extra < 0 or 0 in own or any(a < b for a, b in zip(own[extra:], shape, strict=True)):
            return None
        key = [self.position(size) for size in own[:extra]]
        for size, length in zip(own[extra:], shape, strict=True):
            start = self.pick([0, min(1, size - length), size - length])
            key.append(f"{start}:{start + length}")
        return f"{name}[{_spelt(key)}]"

    def operand(self, shape, near, exact=False):
        """An expression that broadcasts to `shape`. It often overlaps the tensor `near`."""
        if not exact and shape and self.chance(0.2):
            shape = shape[self.random.randint(1, len(shape)) :]
        for _ in range(3):
            name = near if self.chance(0.25) else self.variable()
            grad = None if self.oracle.live[name].relinked else gradient_of(self.tensor(name))
            if grad is not None and grad.shape == shape and self.chance(0.4):
                return f"{name}.grad"
            if part := self.fitted(name, shape):
                return part
        return self.constant(shape)

    def mask(self, shape):
        name = self.variable(lambda x: x.shape == shape, "m")
        return name or f"{self.constant(shape)} > 0"

    def index(self, size):
        """An index tensor with no repeats, and its length."""
        name = self.variable(letter="i")
        if name and self.index_sizes[name] == size:
            return name, len(self.tensor(name))
        count = self.pick([1, (size + 1) // 2, size])
        return f"gt.tensor(places({self.random.randrange(3)}, {size}, {count}))", count

    def filled(self, template, target, shape, near, is_write=True):
        """The template with its capital letters replaced."""

        def part(match):
            letter = match[0]
            if letter in "TN":
                return target if letter == "T" else self.pick(_NUMBERS)
            text = self.mask(shape) if letter == "M" else self.operand(shape, near, letter == "S")
            return f"{{{text}}}" if is_write else text

        return re.sub(r"\b[TXYSMN]\b", part, template)

    def target(self):
        """A variable, an expression for a tensor to write to, and its value."""
        careless = self.chance(0.03)
        name = self.variable(lambda x: careless or not _has_repeats(x))
        text, x = f"@{name}", self.tensor(name)
        if x.is_leaf and x.grad is not None and self.chance(0.3):
            text, x = f"{text}.grad", x.grad
        while self.chance(0.3):
            text += self.viewing(x, may_copy=False)
            x = self.oracle.peek(text)
        return name, text, x

    def writing(self, text, x):
        no_grad = self.chance(0.97 if is_parameter(x) else 0.15)
        return Statement("write", text, no_grad)

    # Statements.

    def new(self):
        shape = self.pick(self.shapes)
        if (name := self.variable()) and self.chance(0.6):
            shape = tuple(self.tensor(name).shape)
        has_gradient = self.chance(0.3 if name and self.tensor(name).requires_grad else 0.7)
        text = self.constant(shape, ", requires_grad=True" * has_gradient)
        return Statement("pure", f"{self.fresh()} = {text}{' * 2' * self.chance(0.3)}")

    def view(self):
        name = self.variable()
        x = self.tensor(name)
        is_grad = x.is_leaf and x.grad is not None and self.chance(0.3)
        suffix = ".grad" if is_grad else self.viewing(x, may_copy=True)
        # Under `no_grad`, PyTorch's view of a tensor with a gradient claims one and passes none on.
        no_grad = not x.requires_grad and self.chance(0.1)
        return Statement("view", f"{self.fresh()} = @{name}{suffix}", no_grad)

    def pieces(self):
        """PyTorch refuses to write to pieces that have a gradient, so it is given slices."""
        name = self.variable(lambda x: x.ndim and x.numel())
        if name is None:
            return None
        shape = self.tensor(name).shape
        dim = self.random.randrange(len(shape))
        size, first, second = shape[dim], self.fresh(), self.fresh()
        if size < 2:
            return None
        cut = size // 2
        if self.chance(0.5):
            call = f"split([{cut}, {size - cut}], {dim})" if size % 2 else f"chunk(2, {dim})"
            text = f"@{name}.{call}"
            parts = f"narrow({dim}, 0, {cut})", f"narrow({dim}, {cut}, {size - cut})"
        elif size <= 256:
            whole = f"list(@{name})" if dim == 0 and self.chance(0.5) else f"@{name}.unbind({dim})"
            text = f"{whole}[::{size - 1}]"
            parts = f"select({dim}, 0)", f"select({dim}, -1)"
        else:
            return None
        spelling = f"{first}, {second} = @{name}.{parts[0]}, @{name}.{parts[1]}"
        return Statement("view", f"{first}, {second} = {text}", spelling=spelling)

    def pure(self):
        name = self.variable()
        shape = tuple(self.tensor(name).shape)
        templates = _PURE
        if shape and 0 not in shape and self.chance(0.35):
            templates = ["T.sum(0)", "T.flip(0)", "gt.cat([T, S])[1:].clone()", "T.softmax(-1)"]
            templates += [f"T[{self.index(shape[0])[0]}]", "T[M]"]
            templates += ["T.matmul(S.transpose(0, 1))"] * (len(shape) == 2 and shape[0] < 10)
        text = self.filled(self.pick(templates), name, shape, name, is_write=False)
        return Statement("pure", f"{self.fresh()} = {text}", self.chance(0.1))

    def selector(self):
        """A mask or an index tensor, which may be overwritten after a graph has saved it."""
        name = self.variable(lambda x: x.ndim and x.numel())
        if name is None:
            return None
        if self.chance(0.5):
            return Statement("pure", f"{self.fresh('m')} = {name} > {_CUT}")
        size, index = len(self.tensor(name)), self.fresh("i")
        self.index_sizes[index] = size
        return Statement("pure", f"{index} = gt.tensor(places(0, {size}, {min(size, 3)}))")

    def write_selector(self):
        if name := self.variable(letter="i"):
            return Statement("write", f"@{name}.copy_({name}.flip(0))")
        if name := self.variable(letter="m"):
            forms = [f"@{name}[0] = True", f"@{name} ^= True", f"@{name}.zero_()"]
            return Statement("write", self.pick(forms))
        return None

    def write_whole(self):
        name, text, x = self.target()
        if _has_repeats(x):
            # PyTorch lets some other writes through, with results that depend on their order.
            return self.writing(f"{text}.add_(1)", x)
        is_place = text.endswith((name, "]", ".grad")) or text == f"@{name}.data"
        templates = _OPERATORS if is_place and self.chance(0.6) else _METHODS
        if self.oracle.live[name].kept is not None:
            # After the first write of a chain, the rest of an outdated snapshot is not specified.
            templates = [template for template in templates if ")." not in template]
        return self.writing(self.filled(self.pick(templates), text, tuple(x.shape), name), x)

    def write_items(self):
        name, text, x = self.target()
        shape = tuple(x.shape)
        if _has_repeats(x):
            return None
        if not x.numel() or not shape or self.chance(0.5):
            key = self.basic_key(shape)
        else:
            index, count = self.index(shape[0])
            keys = [index, self.mask(shape), self.mask(shape[:1]), _spelt([[shape[0] - 1]])]
            if len(shape) > 1:
                keys += [f"{self.span(shape[0])}, {self.index(shape[1])[0]}", f"{index}, 0:1"]
                keys += [f"{index}, gt.tensor(places(0, {count}, {count}) % {shape[1]})"]
            key = self.pick(keys)
        part = tuple(self.oracle.peek(f"{text}[{key}]").shape)
        template = self.pick(["T = X", "T = S", "T = S * 2", "T = N", "T += X", "T *= X", "T -= N"])
        return self.writing(self.filled(template, f"{text}[{key}]", part, name), x)

    def write_along(self):
        name, text, x = self.target()
        if _has_repeats(x) or not x.ndim or not x.numel():
            return None
        index, count = self.index(len(x))
        shape = (count, *x.shape[1:])
        spread = f"{index}.reshape({_spelt([-1] + [1] * (x.ndim - 1))}).expand({_spelt(shape)})"
        template = self.pick(
            [
                f"T.index_add_(0, {index} // 2, S)",
                f"T.scatter_(0, {spread}, S)",
                f"T.scatter_(0, {spread}, N)",
                f"T.scatter_add_(0, {spread} // 2, S)",
                f"T.index_put_(({index} // 2,), S, accumulate=True)",
            ]
        )
        return self.writing(self.filled(template, text, shape, name), x)

    def write_out(self):
        name, text, x = self.target()
        if _has_repeats(x):
            return None
        source = "{" + self.operand(tuple(x.shape), name, exact=True) + "}"
        form = self.random.random()
        if form < 0.25 and (is_parameter(x) or not x.requires_grad):
            return Statement("write", f"{text}.assign({source})", True, f"{text}.copy_({source})")
        if 0.25 < form < 0.35:
            return Statement("write", f"gt.nn.init.constant_({text}, 0.75)", True)
        function = self.pick(["tanh", "abs", "sigmoid"])
        call = f"gt.{function}({source}, out={text})"
        # PyTorch records no gradient through `out=`, so it copies the result. A copy would send
        # zeros to the history of the values that it replaces, so a target with one is not recorded.
        no_grad = x.requires_grad or self.chance(0.3)
        return Statement("write", call, no_grad, f"{text}.copy_(gt.{function}({source}))")

    def backward(self):
        name = self.variable(lambda x: x.grad_fn is not None) or self.variable(is_parameter)
        if name is None:
            return None
        shape = tuple(self.tensor(name).shape)
        loss = f"({name} * {self.constant(shape)}).sum()"
        if other := self.variable(lambda x: x.requires_grad and self.chance(0.5)):
            loss = f"({loss} + ({other} * {other}).sum())"
        retain = "retain_graph=True" * self.chance(0.85)
        # `autograd.grad` fills retained gradients in PyTorch, as a side effect.
        if self.chance(0.12) and not self.variable(lambda x: x.retains_grad):
            by = self.variable(lambda x: x.requires_grad)
            text = f"{self.fresh()}, = gt.autograd.grad({loss}, [{by}], retain_graph=True)"
            return Statement("pure", text, spelling=text.replace(", = ", " = ") + "[0].clone()")
        if self.chance(0.25):
            seed = f"{{{self.operand(shape, name, exact=True)}.detach()}}"
            return Statement("backward", f"{name}.backward({seed}, {retain})")
        return Statement("backward", f"{loss}.backward({retain})")

    def gradient(self):
        name = self.variable(lambda x: x.is_leaf and x.requires_grad)
        if name is None:
            return None
        x = self.tensor(name)
        source = f"({self.operand(tuple(x.shape), name, exact=True)}.detach() * 2).contiguous()"
        if x.grad is not None and not _has_repeats(x) and self.chance(0.6):
            updates = [f"@{name} -= 0.5 * {name}.grad", f"@{name}.grad.zero_()"]
            return Statement("write", self.pick(updates), True)
        shared = [own for own in self.oracle.live.values() if memory(own.tensor) == memory(x)]
        is_alone = len(shared) == 1 and x._base is None and not shared[0].snapshots
        if is_alone and x.is_contiguous() and self.chance(0.3):
            text = f"@{name}.data = {source}"
            return Statement("write", text, spelling=f"@{name}.data.copy_({source})")
        if self.chance(0.4):
            return Statement("other", f"@{name}.grad = None")
        return Statement("other", f"@{name}.grad = {source}")

    def flag(self):
        if self.chance(0.45) and (name := self.variable(lambda x: x.grad_fn is not None)):
            return Statement("other", f"@{name}.retain_grad()")
        name = self.variable(lambda x: x.is_leaf and (x._base is None or not x._base.requires_grad))
        if name is None or self.oracle.live[name].kept is not None:
            return None
        if _has_repeats(self.tensor(name)):
            return None
        own = memory(self.tensor(name))
        if self.variable(lambda x: x.is_leaf and x.grad is not None and memory(x.grad) == own):
            return None
        value = not self.tensor(name).requires_grad
        forms = [f"@{name}.requires_grad_({value})", f"@{name}.requires_grad = {value}"]
        return Statement("other", self.pick(forms))
