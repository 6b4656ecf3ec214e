"""Operations and backward passes that users define.

`decorators` has `@pointwise` and `@custom_op`, and `function` has `autograd.Function`. For
`@pointwise`, `formulas` turns a Python function into a formula. For `@custom_op`, `graph` wraps a
forward and a backward function, and `ruled` applies the optional rule. `calls` makes the nodes of
one call. `checkpointing` has `checkpoint`, which `recomputing` carries out.
"""
