"""Operands for the rows of `gt.linalg`. The steps in `_ops/linalg/matrices.py` have no rows."""

from tests.ops.table import Case, floats

CASES = []

SQUARE = floats("row=3 column=3", -1, 1)
SQUARES = floats("batch=2 row=3 column=3", -1, 1)
TALL, WIDE = floats("batch=2 row=4 column=2"), floats("row=2 column=4")
NO_SQUARES, SQUARES_OF_NOTHING = floats("0 2 2"), floats("2 0 0")

# In a row's call, these stand for well-conditioned matrices that are made from the square `a`.
_FORMS = {
    "REGULAR": "(a + 3 * gt.eye(a.shape[-1], dtype=a.dtype, device=a.device).flip(0))",
    "SYMMETRIC": "(a + a.unnamed().mH)",
    "DEFINITE": "(a + a.unnamed().mH + 7 * gt.eye(a.shape[-1], dtype=a.dtype, device=a.device))",
    "TRIANGULAR": "(a + 3 * gt.eye(a.shape[-1], dtype=a.dtype, device=a.device))",
}


def row(call, reference=None, **operands):
    """A row that PyTorch spells alike by default. LAPACK takes no 16-bit floats."""
    texts = [call, reference or call]
    for word, form in _FORMS.items():
        texts = [text.replace(word, form) for text in texts]
    theirs = texts[1].replace("gt.", "torch.").replace(".unnamed()", "")
    return Case(texts[0], theirs, **{"half": False, "slack": 10} | operands)
