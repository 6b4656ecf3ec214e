"""Patterns and equations: names, symbolic sizes, refusals, and generated texts."""

import math
import re
import time
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gradten as gt
from gradten._rules.common.values import Repeated, Unknown
from gradten._spec.sizes import agree
from gradten._spec.spec import UNCHECKED
from tests.ops.specs import RULES, shown, size, spec

quick = settings(derandomize=True, max_examples=100, deadline=None, database=None)


def _names():
    return {"gt": gt, "x": gt.ones(batch=2, seq=2, width=6), "m": gt.ones(row=2, column=2)}


@pytest.mark.parametrize(
    ("call", "names"),
    [
        ("gt.rearrange(x, 'b t (h c) -> t h b c', h=2)", ("seq", None, "batch", None)),
        ("gt.rearrange(x, '... (head c) -> head ... c', c=6)", ("head", "batch", "seq", None)),
        ("gt.rearrange(x, 'batch seq d -> (batch seq) 1 (d)')", (None, None, "width")),
        ("gt.rearrange(x, 'b t (width 1) -> b t width')", ("batch", "seq", "width")),
        ("gt.rearrange(x.unnamed(), 'batch seq d -> seq batch d')", (None, None, None)),
        ("gt.rearrange(x.named('a', 'b', 'c'), 'b a c -> a b c')", ("b", "a", "c")),
        ("gt.rearrange(m.named('seq', 'seq'), 'seq key -> key seq')", ("seq", "seq")),
        ("gt.reduce(x, 'b t (width 2) -> width b', 'max')", ("width", "batch")),
        ("gt.replicate(m, 'r c -> c copy r', copy=3)", ("column", None, "row")),
        ("gt.einsum('btd,btd->tb', x.unnamed(), x)", ("seq", "batch")),
        ("gt.einsum('...d,...d', x, x)", ("batch", "seq")),
        ("gt.einsum('ii->i', m)", (None,)),
        ("gt.einsum('ii->i', m.named('seq', None))", ("seq",)),
    ],
)
def test_result_names(call, names):
    assert eval(call, _names()).names == names


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("gt.rearrange(x, 'b t d')", "exactly one '->'"),
        ("gt.rearrange(x, 'b t (d -> b')", "a '(' is never closed"),
        ("gt.rearrange(x, 'b t d) -> b')", "a ')' closes nothing"),
        ("gt.rearrange(x, 'b ((t) d) -> b')", "parentheses are nested"),
        ("gt.rearrange(x, 'b, t, d -> b')", "separate axes by spaces"),
        ("gt.rearrange(x, 'b b d -> b d')", "'b' stands twice"),
        ("gt.rearrange(x, '(...) -> ...')", "in parentheses on the left"),
        ("gt.rearrange(x, 'b t d -> b t d ...')", "'...' is on the right only"),
        ("gt.rearrange(x, 'b t d -> b t')", "gt.reduce drops axes"),
        ("gt.rearrange(x, 'b t width -> b t widht')", "did you mean 'width'?"),
        ("gt.rearrange(x, 'b t (d 2) -> b t d 2')", "an axis of length 2"),
        ("gt.rearrange(x, 'b t -> t b')", "must have 2 dims"),
        ("gt.rearrange(x, 'a b c d ... -> a b c d ...')", "must have at least 4 dims"),
        ("gt.rearrange(x, '1 t d -> t d')", "has length 1, but the dim is batch=2"),
        ("gt.rearrange(x, 'b t d -> t b d', d=5)", "'d' has length 5, but the dim is width=6"),
        ("gt.rearrange(x, 'b t (h c) -> b t h c')", "neither 'h' nor 'c' has a length"),
        ("gt.rearrange(x, 'b t (h c) -> b t h c', h=4)", "4 does not divide it"),
        ("gt.rearrange(x, 'b t (h c) -> b t h c', h=0)", "could be any length"),
        ("gt.rearrange(x, 'b t (h c) -> b t h c', h=2.0)", "a size must be an int"),
        ("gt.rearrange(x, 'b t (h c) -> b t h c', h=10**99)", "is too large"),
        ("gt.rearrange(x, 'b t (head c) -> b t head c', heads=2)", "did you mean 'head'?"),
        ("gt.rearrange(x, 'seq batch d -> batch seq d')", "is not where that word stands"),
        ("gt.rearrange(x, '... batch d -> batch ... d')", "'batch' is not where"),
        ("gt.rearrange(x, 'b t (seq c) -> b t seq c', c=2)", "'seq' is not where"),
        ("gt.rearrange(x, '... -> ...' + ' 1' * 70)", "73 dims, more than 64"),
        ("gt.replicate(x, '... -> n ...')", "the new axis 'n' has no length"),
        ("gt.reduce(x, '... d -> ... n', 'sum')", "gt.replicate adds axes"),
        ("gt.reduce(gt.ones(0), 'n ->', 'max')", "reduce: there is nothing to pick"),
        ("gt.einsum('ij->i->j', m)", "more than one '->'"),
        ("gt.einsum('i.j', m)", "'.' is no label"),
        ("gt.einsum('(i j)', m)", "gt.rearrange splits and merges"),
        ("gt.einsum('...i...', m)", "'...' stands twice"),
        ("gt.einsum('ij->ii', m)", "'i' stands twice in the output"),
        ("gt.einsum('row column -> colum', m)", "did you mean 'column'?"),
        ("gt.einsum('row column', m)", "words need a '->'"),
        ("gt.einsum('ij,jk', m)", "2 terms, but got 1 operand"),
        ("gt.einsum('seq,seq->', gt.ones(3), gt.ones(3))", "labels are single letters"),
        ("gt.einsum('ij,ij', m, gt.ones(2, 1))", "the dims of 'j' differ: column=2 and 1"),
        ("gt.einsum('ij,jk', m, m)", "the dims of 'j' differ: column=2 and row=2"),
        ("gt.einsum('bii', x)", "the dims of 'i' differ"),
        ("gt.einsum('column row -> row', m)", "is not where that word stands"),
    ],
)
def test_a_bad_shape_is_refused(call, words):
    with pytest.raises(gt.ShapeError, match=re.escape(words)):
        eval(call, _names())


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ("gt.rearrange(x, 3)", gt.ArgumentError, "rearrange: pattern must be a string"),
        ("gt.rearrange([x], '... -> ...')", gt.ArgumentError, "input must be a tensor"),
        ("gt.reduce(x, '... ->', 'maen')", gt.ArgumentError, "did you mean 'mean'?"),
        ("gt.reduce(gt.arange(2), 'n ->', 'mean')", gt.DTypeError, "reduce: input must have"),
        ("gt.einsum(m, 'ij')", gt.ArgumentError, "equation must be a string"),
        ("gt.einsum('ij,', m, 2.0)", gt.ArgumentError, "an operand must be a tensor, got 2.0"),
        ("gt.einsum('')", gt.ArgumentError, "at least one operand"),
        ("gt.einsum('ij,ij', m, m.to(gt.float64))", gt.DTypeError, "einsum: dtypes differ"),
        ("gt.einsum('ij', m.to_sparse())", gt.LayoutError, "einsum: expected a dense tensor"),
    ],
)
def test_a_bad_argument_is_refused(call, error, words):
    with pytest.raises(error, match=re.escape(words)):
        eval(call, _names())


def test_heads_split_and_merge_symbolically():
    lengths = (("h", size("heads")),)
    split = RULES["rearrange"](spec("batch seq width"), "b t (h c) -> b h t c", lengths)
    assert shown(split) == "[batch, heads, seq, width//heads]"
    merged = RULES["rearrange"](split, "b h t c -> b t (h c)")
    assert agree(merged.shape[-1].size, size("width"))
    assert not agree(merged.shape[-1].size, size("2*width"))


@pytest.mark.parametrize(
    ("shape", "pattern", "lengths", "expected"),
    [
        ("*batch 3*d", "... (k c) -> k ... c", {"k": 3}, "[3, *batch, d]"),
        ("*batch d", "b ... d -> d ... b", {}, "[d, ..., ?]"),
        ("*batch d", "... d -> (...) d", {}, "[?, d]"),
        ("...", "b (head c) -> b head c", {"c": 4}, "[?, head=?, 4]"),
        ("n d", "n (h c) -> h n c", {"h": Unknown(int)}, "[?, n, ?]"),
        ("n d", "n (h c) -> h n c", {Unknown(str): Unknown(int)}, "[?, n, ?]"),
        ("n d", Unknown(str), {}, "[...]"),
    ],
)
def test_rearrange_keeps_what_is_known(shape, pattern, lengths, expected):
    assert shown(RULES["rearrange"](spec(shape), pattern, tuple(lengths.items()))) == expected


@pytest.mark.parametrize(
    ("equation", "operands", "expected"),
    [
        (
            "...qd,...kd->...qk",
            (spec("*batch query d"), spec("*batch key d")),
            "[*batch, query, key]",
        ),
        ("ij,jk", (UNCHECKED, spec("n m")), "[?, m]"),
        ("ij,jk", (Repeated(spec("n n")),), "[?, ?]"),
        ("ij,jk", (UNCHECKED,), "[?, ?]"),
        (Unknown(str), (spec("n"),), "[...]"),
    ],
)
def test_einsum_keeps_what_is_known(equation, operands, expected):
    assert shown(RULES["einsum"](equation, operands)) == expected


def test_different_variables_are_different_sizes():
    with pytest.raises(gt.ShapeError, match="the dims of 'j' differ: m and n"):
        RULES["einsum"]("ij,jk", (spec("n m"), spec("n m")))


def test_a_huge_text_gives_an_unchecked_shape_soon():
    words = " ".join(f"w{i}" for i in range(3000))
    start = time.process_time()
    assert shown(RULES["rearrange"](UNCHECKED, f"{words} -> {words}")) == "[...]"
    assert shown(RULES["einsum"](f"{words} -> {words}", (spec("..."),))) == "[...]"
    assert shown(RULES["rearrange"](spec(words), f"{words} -> ({words})")) == "[?]"
    assert time.process_time() - start < 5


def test_a_chain_is_multiplied_in_a_cheap_order():
    tall, wide = gt.ones(2000, 2), gt.ones(2, 2000)
    tracemalloc.start()
    try:
        result = gt.einsum("ij,jk,kl->il", tall, wide, tall)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.unique().tolist() == [4000]
    assert peak < 2000 * 2000


def test_many_operands():
    step = gt.tensor([[1, 1], [0, 1]])
    equation = ", ".join(f"w{i} w{i + 1}" for i in range(100)) + " -> w0 w100"
    assert gt.einsum(equation, [step] * 100).tolist() == [[1, 100], [0, 1]]


PIECES = ["a", "b", "ab", "seq", " ", " ", "(", ")", "...", ".", ",", "->", "1", "2", "0", "_", "²"]
half_texts = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
noise = st.binary(max_size=12).map(lambda data: data.decode("latin-1"))
texts = noise | st.builds("{}->{}".format, half_texts, half_texts)


@settings(quick, max_examples=300)
@given(texts)
def test_any_text_runs_or_is_refused(text):
    x = gt.ones(2, 2)
    for call in (
        lambda: gt.rearrange(x, text),
        lambda: gt.replicate(x, text),
        lambda: gt.reduce(x, text, "sum"),
        lambda: gt.einsum(text, [x] * (text.count(",") + 1)),
    ):
        try:
            result = call()
        except gt.ShapeError:
            continue
        assert result.numpy().shape == result.shape


def _numbers(shape):
    return np.random.default_rng(0).integers(-3, 4, shape).astype(np.float64)


@quick
@given(st.data())
def test_einsum_matches_numpy(data):
    sizes = {label: data.draw(st.sampled_from([2, 3, 1, 2, 3, 0])) for label in "abcD"}
    terms = data.draw(
        st.lists(st.lists(st.sampled_from("abcD"), max_size=4), min_size=1, max_size=4)
    )
    shapes = []
    for term in terms:
        shape = [sizes[label] for label in term]
        if data.draw(st.booleans()):
            at = data.draw(st.integers(0, len(term)))
            term.insert(at, "...")
            shape[at:at] = data.draw(st.sampled_from([(), (3,), (1,), (2, 1), (2, 3)]))
        shapes.append(shape)
    equation = ",".join(map("".join, terms))
    if data.draw(st.booleans()):
        used = sorted({label for term in terms for label in term} - {"..."})
        kept = [label for label in used if data.draw(st.booleans())]
        equation += "->" + "".join(data.draw(st.permutations([*kept, "..."])))
    arrays = list(map(_numbers, shapes))
    result = gt.einsum(equation, *map(gt.from_numpy, arrays))
    np.testing.assert_array_equal(result.numpy(), np.einsum(equation, *arrays), strict=True)


def _grouped(data, words):
    groups = []
    for word in words:
        if not groups or data.draw(st.booleans()):
            groups.append([])
        groups[-1].append(word)
    return groups


@quick
@given(st.data())
def test_patterns_match_numpy(data):
    sizes = {word: data.draw(st.integers(1, 3)) for word in "abcde"}
    left = data.draw(st.lists(st.sampled_from("abcde"), unique=True))
    kind = data.draw(st.sampled_from(["rearrange", "reduce", "replicate"]))
    right = data.draw(st.permutations(list(sizes) if kind == "replicate" else left))
    right = right[: len(right) // 2] if kind == "reduce" else right
    sides = _grouped(data, left), _grouped(data, right)
    pattern = " -> ".join(" ".join(f"({' '.join(group)})" for group in side) for side in sides)
    before, after = ([math.prod(map(sizes.get, group)) for group in side] for side in sides)
    inferred = {group[0] for group in sides[0]}
    lengths = {word: sizes[word] for word in {*left, *right} - inferred}

    x, everywhere = _numbers([sizes[word] for word in left]), np.ones([sizes[w] for w in right])
    expected = np.einsum(f"{''.join(left)},{''.join(right)}->{''.join(right)}", x, everywhere)
    options = ["sum"] if kind == "reduce" else []
    result = getattr(gt, kind)(gt.tensor(x.reshape(before)), pattern, *options, **lengths)
    np.testing.assert_array_equal(result.numpy(), expected.reshape(after))
