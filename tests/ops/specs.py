"""Specs as the checker has them, from shape strings."""

from gradten._rules.common.table import load_rules
from gradten._spec import dtypes
from gradten._spec.grammar import parse_shape
from gradten._spec.printing import show_shape
from gradten._spec.spec import Axis, Loose, Spec

RULES = load_rules()


def spec(text):
    """Some float tensor. A word of several letters also names its dim."""

    def named(item):
        if isinstance(item, Axis) and isinstance(item.name, Loose) and item.name.word:
            return Axis(item.name.word if len(item.name.word) > 1 else None, item.size)
        return item

    return Spec(dtype=dtypes.FLOATS, shape=tuple(map(named, parse_shape(text))))


def size(text):
    return parse_shape(text)[0].size


def shown(result):
    return show_shape(result.shape)
