"""The short form in which types print: `float32[batch=32, feature=8]`."""

from collections.abc import Iterable

from gradten._spec import dtypes
from gradten._spec.dtypes import DTypes
from gradten._spec.kinds import CUDA, Sparse
from gradten._spec.sizes import show_size
from gradten._spec.spec import Computed, Dims, Group, Item, Spec, Stretchy


def show_item(item: Item) -> str:
    """`batch=32`, `32`, `n`, `?`, `*batch` or `...`."""
    if isinstance(item, Stretchy):
        return f"#*{item.target.name}"
    if isinstance(item, Group):
        return "..." if item.var is None else f"*{item.var.name}"
    size = "#" * item.or_one + (item.text if isinstance(item, Computed) else show_size(item.size))
    return f"{item.name}={size}" if isinstance(item.name, str) and item.name != size else size


def show_shape(shape: Dims) -> str:
    """A shape as errors print it, such as `[batch=32, 8]`."""
    return f"[{', '.join(map(show_item, shape))}]"


def show_dtype(allowed: DTypes) -> str:
    """A dtype's name, its family's, or "Tensor" if it is unchecked."""
    if allowed == dtypes.ALL:
        return "Tensor"
    if allowed == dtypes.SPELLINGS["Num"]:
        return "Num"
    allowed = dtypes.presumed(allowed)
    if len(allowed) == 1:
        return next(iter(allowed)).__name__
    family = next((name for name, same in dtypes.SPELLINGS.items() if same == allowed), None)
    return family or "|".join(sorted(dtype.__name__ for dtype in allowed))


def show(spec: Spec) -> str:
    """The dtype and shape, then whichever of sparse, a GPU and a gradient apply."""
    words = [show_dtype(spec.dtype) + show_shape(spec.shape)]
    if spec.layout is Sparse:
        words.append("sparse")
    if isinstance(spec.device, CUDA):
        words.append(f"on {spec.device}")
    if spec.gradient:
        words.append("with gradient")
    return " ".join(words)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def did_you_mean(word: str, choices: Iterable[str]) -> str | None:
    """A remedy that names the choice closest to `word`, if one is close."""
    from difflib import get_close_matches

    close = get_close_matches(word, list(choices), n=1)
    return f"did you mean {close[0]!r}?" if close else None
