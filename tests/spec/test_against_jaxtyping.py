"""Random signatures and calls: `@gt.checked` must accept exactly those that jaxtyping accepts.

`python -m tests.spec.test_against_jaxtyping FIRST COUNT` tries more seeds.
"""

import random
import sys
import types
from collections import Counter

import jaxtyping
import numpy as np
import pytest

import gradten as gt
from gradten import Float, Tensor

FORMS = [
    *("@+@", "@-@", "@*@", "@//@", "@/@", "@%@", "@**2", "2**(@%3)", "(@)", "-@+9", "+@", "--@"),
    *("min(@,@)", "max(@,@)", "max(@,@,@)", "min([@,@])", "abs(@-@)", "sum((@,@))", "pow(@,2)"),
    *("int(@/@)", "round(@/2)", "int(0.3*@)", "@*0.5", "@**0.5", "divmod(@,@)[1]", "@/3*3"),
    *("@<<1", "@>>1", "@&@", "@|@", "@^@", "~+(@)+9", "(@>@)+1", "(@==@)", "(@<@<@)"),
    *("(@)if(@>2)else(@)", "(@)or(@)", "(@)and(@)", "(not(@))"),
]
ATOMS = ["a", "a", "b", "b", "1", "2", "3", "0x2", "1_0", "2e0", "{k}", "{box.k+1}", "{box.all[1]}"]
LABELS = ["", "", "", "", "#", "row=", "#row=", "row=#", "2d=", "="]
SINGLES = ["a", "b", "c", "#a", "#c", "2", "#2", "03", "_", "_any", "col=b", "_col=b", "g"]
GROUPS = ["*g", "*g", "#*g", "#*g", "*#g", "*h", "#*h", "...", "*_", "_*x", "all=*g", "#all=*g"]


def expression(rng, depth):
    if depth == 0:
        return rng.choice(ATOMS)
    first, *rest = rng.choice(FORMS).split("@")
    return first + "".join(expression(rng, rng.randrange(depth)) + piece for piece in rest)


def annotation(rng, scalars):
    """A shape string, and a shape that is likely to fit it."""
    items, shape = [], []
    kinds = rng.choices(["single", "arithmetic"], k=rng.randrange(3)) + ["group"] * rng.randrange(2)
    for kind in rng.sample(kinds, len(kinds)):
        if kind == "group":
            items.append(rng.choice(GROUPS))
            stretched = [rng.choice([size, size, 1]) for size in (2, 3)][rng.choice([0, 0, 1, 2]) :]
            shape += stretched if "#" in items[-1] or rng.random() < 0.2 else [2, 3]
            continue
        body = rng.choice(SINGLES) if kind == "single" else expression(rng, 2)
        items.append(body if kind == "single" or "==" in body else rng.choice(LABELS) + body)
        try:
            text = eval(f"f'{body}'", dict(scalars)).split("col=")[-1].lstrip("#")
            size = int(eval(text, dict(scalars)))
        except (ArithmeticError, NameError, SyntaxError, TypeError, ValueError):
            size = 3
        shape.append(size if 0 <= size < 40 and rng.random() < 0.9 else rng.randrange(4))
    return " ".join(items), tuple(shape)


def verdicts(seed):
    """The case, and whether jaxtyping and gradten accept it. jaxtyping's is `None` if it fails."""
    rng = random.Random(seed)
    a, b, k = rng.randrange(7), rng.randrange(1, 5), rng.randrange(4)
    box = types.SimpleNamespace(k=k, all=(1, 2))
    scalars = {"a": a, "b": b, "k": k, "box": box}
    case = [("a b", (a, b)), *(annotation(rng, scalars) for _ in range(3))]
    try:
        with jaxtyping.jaxtyped("context"):
            jaxtyping._storage.get_shape_memo()[3].update(k=k, box=box)
            fits = [isinstance(np.empty(s), jaxtyping.Float[np.ndarray, text]) for text, s in case]
        theirs = all(fits)
    except (ArithmeticError, SyntaxError, TypeError, ValueError):
        theirs = None

    def function(first, x, y, k, box):
        return gt.zeros(case[3][1])

    try:
        hints = [Float[Tensor, text] for text, _ in case]
        function.__annotations__ = dict(zip(["first", "x", "y", "return"], hints, strict=True))
        gt.checked(function)(*(gt.zeros(shape) for _, shape in case[:3]), k, box)
    except gt.ShapeError as error:
        # "-1" is refused at once, though in jaxtyping "#-1" would let a dim of size 1 through.
        return case, None if "malformed" in str(error) and "#" in str(error) else theirs, False
    return case, theirs, True


def compare(seeds):
    counts = Counter()
    for seed in seeds:
        case, theirs, ours = verdicts(seed)
        assert theirs in (ours, None), (seed, case, theirs)
        counts[theirs] += 1
    return counts


def test_random_calls_get_jaxtypings_verdict():
    counts = compare(range(1000))
    assert min(counts[True], counts[False]) > 200
    assert counts[None] < 150


def test_a_size_in_braces_is_read_before_the_call_and_a_results_after_it():
    class Cache:
        length = 0

        @gt.checked
        def grow(self, x: Float[Tensor, "{self.length}"], by=1) -> Float[Tensor, "{self.length}"]:
            self.length += by
            return gt.zeros(len(x) + 1)

    cache = Cache()
    assert len(cache.grow(cache.grow(gt.zeros(0)))) == 2
    with pytest.raises(gt.ShapeError, match=r"x does not fit: \{self.length\} is 2, got 1"):
        cache.grow(gt.zeros(1))
    cache.length = 1
    with pytest.raises(gt.ShapeError, match=r"result does not fit: \{self.length\} is 3, got 2"):
        cache.grow(gt.zeros(1), by=2)


def test_braces_that_give_no_size_are_refused():
    @gt.checked
    def f(x: Float[Tensor, "{box.size}"], box): ...

    with pytest.raises(gt.ArgumentError, match="cannot be filled in: 'int' object has no"):
        f(gt.zeros(1), 1)
    for size in (None, "", [1, 2], 1.5):
        with pytest.raises(gt.ShapeError, match=r"\{box.size\} is"):
            f(gt.zeros(1), types.SimpleNamespace(size=size))


def test_a_word_may_be_a_keyword_of_python():
    @gt.checked
    def f(w: Float[Tensor, "out in"], flat: Float[Tensor, "in*out/2"]): ...

    f(gt.zeros(2, 3), gt.zeros(3))
    with pytest.raises(gt.ShapeError, match=r"in\*out/2 is 1.5, which is no whole number"):
        f(gt.zeros(1, 3), gt.zeros(1))


def test_a_lone_star_is_a_group_and_a_question_mark_makes_another_variable():
    @gt.checked
    def f(x: Float[Tensor, "* n"], y: Float[Tensor, "* ?n ?n"]): ...

    f(gt.zeros(5, 2), gt.zeros(5, 3, 3))
    for shape in [(4, 3, 3), (5, 2, 3)]:
        with pytest.raises(gt.ShapeError):
            f(gt.zeros(5, 2), gt.zeros(shape))


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    print(compare(range(first, first + count)))
