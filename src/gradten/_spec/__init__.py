"""What is known about a tensor's type, in the checker or at run time. Standard library only.

A `Spec` (`spec`) holds five *kinds*: gradient, layout and device (`kinds`), dtype (`dtypes`) and
shape, whose `sizes` may be symbolic. A kind that is not known is *unchecked*, and fits everything.
`unify` merges kinds that must be equal, and `printing` shows them.

`grammar` and `expressions` parse a shape string, in which a *word* is an identifier like `batch`.
That gives a `Pattern` (`patterns`, `spellings`), to which `matching` and `signatures` hold calls.
"""
