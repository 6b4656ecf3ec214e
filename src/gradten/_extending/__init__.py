"""Operations that users define. `decorators` has the two public ways.

For `@pointwise`, `formulas` turns a Python function into a formula. For `@custom_op`, `graph` makes
a node of a forward and a backward function, and `ruled` applies the optional rule.
"""
