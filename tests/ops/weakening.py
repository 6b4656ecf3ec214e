"""Making a rule's arguments less known, as they are for the checker, and judging its result."""

from dataclasses import replace

from gradten._rules.common.values import Entries, Repeated, Unknown
from gradten._spec import dtypes, sizes
from gradten._spec.kinds import CUDA
from gradten._spec.spec import ANY_AXIS, ANY_NAME, ANY_SHAPE, UNCHECKED, Group, Loose, Spec, split


def weaker_specs(spec):
    """The spec with each of its parts unchecked in turn."""
    yield UNCHECKED
    for kind in ("gradient", "layout", "device"):
        yield replace(spec, **{kind: None})
    for family in (dtypes.FLOATS, dtypes.SIGNED, dtypes.INTEGERS, dtypes.NUMBERS, dtypes.ALL):
        if spec.dtype <= family:
            yield replace(spec, dtype=family)
    yield spec.shaped(ANY_SHAPE)
    for index, axis in enumerate(spec.shape):
        before, after = spec.shape[:index], spec.shape[index + 1 :]
        for weaker in (replace(axis, size=None), replace(axis, name=ANY_NAME), ANY_AXIS):
            yield spec.shaped((*before, weaker, *after))
        yield spec.shaped((Group(), axis, *after))
        yield spec.shaped((*before, axis, Group()))


def weaker_values(value, depth=0):
    """The value with one of its parts less known. At depth 0 it is the tuple of all arguments."""
    if isinstance(value, Spec):
        yield from weaker_specs(value)
    elif isinstance(value, tuple):
        for index, item in enumerate(value):
            # Deeper down, a string is the keyword of a pair, which is always known.
            if depth < 2 or not isinstance(item, str):
                for weaker in weaker_values(item, depth + 1):
                    yield (*value[:index], weaker, *value[index + 1 :])
    elif type(value) in (bool, int, float, str):
        yield Unknown(type(value))
    elif isinstance(value, type) and value in dtypes.ALL:
        yield dtypes.only(value)
        yield Unknown()


def map_specs(function, value):
    if isinstance(value, tuple):
        return tuple(map_specs(function, item) for item in value)
    return function(value) if isinstance(value, Spec) else value


def with_variables(spec):
    """Equal sizes become one variable, whose name tells its value. 0 and 1 stay."""
    return spec.shaped(
        replace(axis, size=sizes.variable(sizes.Var(f"n{axis.size}", "test")))
        if axis.size > 1
        else axis
        for axis in spec.shape
    )


def admits(claim, actual):
    """Whether all that `claim` says is true of `actual`, the rule's result at run time."""
    if claim is None or isinstance(claim, Unknown):
        return True
    if isinstance(claim, Spec):
        return isinstance(actual, Spec) and _admits_spec(claim, actual)
    if isinstance(claim, Repeated):
        items = [actual.item] if isinstance(actual, Repeated) else actual
        return all(admits(claim.item, item) for item in items)
    if isinstance(claim, Entries):
        return admits(claim.pairs, actual.pairs)
    if isinstance(claim, tuple) and isinstance(actual, tuple):
        return len(claim) == len(actual) and all(map(admits, claim, actual))
    return _value_of(claim) == actual if isinstance(claim, sizes.Poly) else claim == actual


def _value_of(size):
    return sizes.substitute(size, lambda variable: int(variable.name[1:]))


def _admits_spec(claim, actual):
    some_gpu = claim.device == CUDA() and isinstance(actual.device, CUDA)
    return (
        claim.gradient in (None, actual.gradient)
        and claim.layout in (None, actual.layout)
        and (claim.device in (None, actual.device) or some_gpu)
        and actual.dtype <= claim.dtype
        and (claim.shape == actual.shape or _admits_shape(claim.shape, actual.shape))
    )


def _admits_shape(claim, actual):
    head, group, tail = split(claim)
    spare = len(actual) - len(head) - len(tail)
    if spare < 0 or (spare and not group):
        return False
    within = actual[len(head) : len(head) + spare]
    if group and group.nameless and any(axis.name for axis in within):
        return False
    return all(
        (isinstance(own.name, Loose) or own.name == axis.name)
        and (own.size is None or _value_of(own.size) == axis.size)
        for own, axis in zip(
            head + tail, actual[: len(head)] + actual[len(head) + spare :], strict=True
        )
    )
