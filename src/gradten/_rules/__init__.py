"""One pure function for each operation, from the types of its operands to that of its result.

A rule raises a `TensorError` for arguments that the operation refuses. The checker and the run time
call the same function, so this package uses only the standard library.

An operation's rule is at the path that the operation has in `_ops/`. `common/` holds what rules are
written with, and `layers/` the rules of `gradten.nn`.
"""
