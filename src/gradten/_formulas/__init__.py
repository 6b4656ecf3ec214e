"""Pointwise formulas and their derivatives, as data from which the back ends make kernels.

An operation's formula is at the path that the operation has in `_ops/`. An operation that is one
primitive of `expr.py`, as `sin` is, needs none.
"""
