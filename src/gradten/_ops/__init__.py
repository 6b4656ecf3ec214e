"""The operations, in one folder for each family.

An operation runs its rule, then its kernel, and then records itself for the backward pass. Its
rule is at the same path under `_rules/`, its formula (if it is pointwise) under `_formulas/`, and
its test rows under `tests/ops/cases/`.

A module names each operation in at most two lists. `__all__` makes it a function of `gradten`, and
the class `Methods` makes it a method of `Tensor`. Because `Tensor` inherits from those classes,
these modules can use `Tensor` only in annotations, and take it from `_core/type_aliases.py`.
"""
