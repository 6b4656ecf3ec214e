"""The operations: each runs its rule (cached by spec), then its kernel, then records itself.

A module lists its public functions in `__all__`. Its class `Methods` names those that are also
methods, and `Tensor` inherits from it. So these modules know `Tensor` only in annotations.
"""
