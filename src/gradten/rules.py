"""What it takes to write the rule of an operation. Importing this loads no array library.

A rule maps `Spec`s and plain values to the result's `Spec`, or raises an error such as
`ShapeError`. The checker and the run time call the same function, but the checker may know less:

- a size is an int, a symbolic expression, or `None` if it is unchecked, so compute with `add`,
  `multiply` and the like, and compare with `agree`;
- a shape may hold one `Group` of any number of dims;
- a dtype is the set of those that it may be, also as an argument;
- another argument may be an `Unknown`, and a sequence a `Repeated` of unknown length.

>>> from gradten import rules
>>> @rules.rule_for("my_package.ops.interleave")
... def interleave_rule(x, dim):
...     index = rules.position(x.shape, dim)
...     axis = rules.axis_at(x.shape, index)
...     longer = rules.Axis(axis.name, rules.multiply(2, axis.size))
...     return x.shaped((*x.shape[:index], longer, *x.shape[index + 1 :]))
>>> interleave_rule(rules.Spec(shape=(rules.Axis("seq", 3),)), "seq").shape[0].size
6
"""

from gradten._rules.common.broadcasting import broadcast
from gradten._rules.common.operands import combine, require_dtype
from gradten._rules.common.selection import Undecided, axes_of, axis_at, position
from gradten._rules.common.values import Repeated, Unknown, as_size
from gradten._rules.custom import rule_for
from gradten._spec.dtypes import BOOLS, COMPLEX, FLOATS, INDICES, INTEGERS
from gradten._spec.matching import unify_shapes
from gradten._spec.printing import show_shape
from gradten._spec.sizes import add, agree, floor_divide, multiply, product, subtract
from gradten._spec.spec import Axis, Group, Spec
from gradten.errors import ArgumentError, DTypeError, ShapeError

__all__ = [
    "BOOLS",
    "COMPLEX",
    "FLOATS",
    "INDICES",
    "INTEGERS",
    "ArgumentError",
    "Axis",
    "DTypeError",
    "Group",
    "Repeated",
    "ShapeError",
    "Spec",
    "Undecided",
    "Unknown",
    "add",
    "agree",
    "as_size",
    "axes_of",
    "axis_at",
    "broadcast",
    "combine",
    "floor_divide",
    "multiply",
    "position",
    "product",
    "require_dtype",
    "rule_for",
    "show_shape",
    "subtract",
    "unify_shapes",
]
