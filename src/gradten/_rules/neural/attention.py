"""The rule of `scaled_dot_product_attention`."""

from gradten._rules.common.broadcasting import broadcast
from gradten._rules.common.fitting import check_probability, fits, floats, last_axes, require_fit
from gradten._rules.common.operands import combine
from gradten._rules.common.table import rule
from gradten._rules.common.values import as_flag, check_number
from gradten._spec import dtypes
from gradten._spec.printing import show_dtype, show_item, show_shape
from gradten._spec.spec import Axis, Dims, Group, Spec, split, trailing
from gradten._spec.unify import unify_axes
from gradten.errors import DTypeError, ShapeError


@rule
def scaled_dot_product_attention(
    query: Spec,
    key: Spec,
    value: Spec,
    attn_mask: Spec | None = None,
    dropout_p: object = 0.0,
    is_causal: object = False,
    scale: object = None,
    enable_gqa: object = False,
) -> Spec:
    result = floats(query, key, value)
    check_probability("dropout_p", dropout_p)
    as_flag("is_causal", is_causal)
    if scale is not None:
        check_number("scale", scale)
    _, (queries, asked) = last_axes(query, 2, "query")
    _, (keys, offered) = last_axes(key, 2, "key")
    _, (values, features) = last_axes(value, 2, "value")
    require_fit("the features of query and key", asked, offered)
    require_fit("the positions of key and value", keys, values)
    batch = _batch({"query": query, "key": key, "value": value}, as_flag("enable_gqa", enable_gqa))
    if attn_mask is not None:
        if not attn_mask.dtype & (dtypes.BOOLS | (result.dtype & dtypes.FLOATS)):
            raise DTypeError(
                f"attn_mask must be bool or have the query's dtype, {show_dtype(result.dtype)}, "
                f"got {show_dtype(attn_mask.dtype)}",
                remedy="for a mask of ones and zeros, pass attn_mask != 0",
            )
        result = combine(result, attn_mask, dtype=result.dtype)
        _check_mask(attn_mask, batch, (queries, unify_axes(keys, values)))
    return result.shaped((*batch, queries, features))


def _batch(operands: dict[str, Spec], grouped: bool | None) -> Dims:
    """The result's leading dims. In grouped-query attention, the heads are the query's."""
    if grouped is None:
        return _batch_either_way(operands)
    parts = [last_axes(x, 3 if grouped else 2, role) for role, x in operands.items()]
    heads, *shared = [axes[0] for _, axes in parts]
    for axis in shared if grouped else ():
        many, few = heads.size, axis.size
        if few == 0 or (isinstance(many, int) and isinstance(few, int) and many % few):
            raise ShapeError(
                f"the query's heads, {show_item(heads)}, are no multiple of {show_item(axis)}"
            )
    try:
        batch = broadcast(broadcast(parts[0][0], parts[1][0]), parts[2][0])
    except ShapeError as error:
        remedy = None if grouped else "if key and value have fewer heads, pass enable_gqa=True"
        raise ShapeError(f"in the leading dims, {error.reason}", remedy=remedy) from None
    return (*batch, heads) if grouped else batch


def _batch_either_way(operands: dict[str, Spec]) -> Dims:
    try:
        plain = _batch(operands, False)
    except ShapeError:
        return _batch(operands, True)
    try:
        return plain if plain == _batch(operands, True) else (Group(),)
    except ShapeError:
        return plain


def _check_mask(mask: Spec, batch: Dims, positions: tuple[Axis, Axis]) -> None:
    """The mask stretches to the scores, and none of its dims belongs elsewhere."""
    last_axes(mask, 2, "attn_mask")
    scores = (*batch, *positions)
    refusal = ShapeError(
        f"attn_mask {show_shape(mask.shape)} does not line up with the scores {show_shape(scores)}",
        remedy="its last dims are query and key; a padding mask is mask[:, None, None, :]",
    )
    known = [item for item in mask.shape if isinstance(item, Axis)]
    if split(scores)[1] is None and len(known) > len(scores):
        raise refusal
    beyond = scores[: -len(known)] if mask.rank else ()
    elsewhere = {item.name for item in beyond if isinstance(item, Axis)}
    for axis, given in zip(trailing(scores)[::-1], trailing(mask.shape)[::-1], strict=False):
        misplaced = axis.name is None and isinstance(given.name, str) and given.name in elsewhere
        if given.size not in (1, None) and (misplaced or not fits(axis, given)):
            raise refusal
