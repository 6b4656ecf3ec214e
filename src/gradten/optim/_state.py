"""What an optimiser keeps for one parameter."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import gradten as gt
from gradten._core.storage import Meta, is_tensor, meta_of
from gradten._formulas.training.updates import Update
from gradten._ops.training.state_dicts import Problem
from gradten._ops.training.updates import wide_dtype
from gradten._spec import dtypes
from gradten._spec.kinds import Dense
from gradten._spec.printing import show
from gradten._tensor import Tensor
from gradten.errors import StateError

STEP = "step"

# PyTorch's names for the moments of `_formulas.training.updates`.
_KEYS = {"b": "momentum_buffer", "m": "exp_avg", "v": "exp_avg_sq", "peak": "max_exp_avg_sq"}
_KEYS |= {"s": "square_avg", "mean": "grad_avg", "total": "sum", "u": "exp_inf"}
_KEYS |= {"moves": "acc_delta", "product": "mu_product"}


@lru_cache(4096)
def state_types(parameter: Meta, update: Update) -> dict[str, Meta]:
    """The keys of a parameter's state with their types, in the order that the kernels take."""
    spec, wide = replace(parameter.spec, gradient=False), wide_dtype(parameter.dtype)
    keys = [_KEYS[moment] for moment in update.moments] + ["master"] * (wide is not parameter.dtype)
    count = replace(spec, layout=Dense, dtype=dtypes.only(gt.int64), shape=())
    moment = replace(spec, dtype=dtypes.only(wide))
    return {STEP: meta_of(count), **dict.fromkeys(keys, meta_of(moment))}


def zeros(meta: Meta) -> Tensor:
    x: Tensor = gt.zeros(0 if meta.sparse else meta.shape, dtype=meta.dtype, device=meta.device)
    if meta.sparse:
        nowhere = gt.zeros(len(meta.shape), 0, dtype=gt.int64, device=meta.device)
        x = gt.sparse_coo_tensor(nowhere, x, meta.shape)
    return x.named(*meta.names)


def blank_state(
    types: Mapping[str, Meta], given: Mapping[str, Tensor], prefix: str, problems: list[Problem]
) -> dict[str, Tensor]:
    """Zeros to load the entries under `prefix` into. Impossible values are added to `problems`."""
    found = {key: given[prefix + key] for key in types if prefix + key in given}
    steps = found.get(STEP)
    taken = int(steps) if is_tensor(steps) and is_count(steps) else 0
    if taken < 0:
        problems.append((prefix + STEP, f"cannot be negative, got {taken}"))
    if _has_lost_squares(found.get("exp_avg"), found.get("exp_avg_sq")):
        reason = "is out of float16's range, which would spoil the steps; load it unconverted"
        problems.append((prefix + "exp_avg_sq", reason))
    has_moments = taken or found.keys() - {STEP}
    return {key: zeros(types[key]) for key in (types if has_moments else [STEP])}


def is_count(x: Tensor) -> bool:
    return x.dtype is gt.int64 and x.shape == () and x.layout is gt.Dense


def _has_lost_squares(mean: object, squares: object) -> bool:
    """Whether a conversion to float16 has turned a divisor of Adam into zero or infinity."""
    if not is_tensor(mean) or not is_tensor(squares) or squares.dtype is not gt.float16:
        return False
    lost = (squares == 0) | squares.isinf()
    return mean._meta is squares._meta and bool((lost & (mean != 0)).any())


def convert_entry(key: str, x: object, wanted: Meta, start: float = 0) -> Tensor:
    """Make a missing state entry, or convert one whose type differs, as after `module.to`.

    A view or a detached tensor is copied too, since the kernels write to the entry's memory.
    """
    if x is None:
        if not start or key in (STEP, "master"):
            return zeros(wanted)
        if wanted.sparse:
            reason = f"the state {key!r} of a sparse parameter can start only from 0, got {start}"
            raise StateError(reason).during("step")
        return zeros(wanted) + (complex(start, start) if wanted.dtype.is_complex else start)
    if not is_tensor(x) or (x.shape, x._meta.sparse) != (wanted.shape, wanted.sparse):
        found = x._describe() if is_tensor(x) else type(x).__name__
        raise StateError(f"the state {key!r} must be {show(wanted.spec)}, got {found}").during(
            "step"
        )
    return x.detach().to(wanted.dtype, wanted.device).clone().named(*wanted.names)
