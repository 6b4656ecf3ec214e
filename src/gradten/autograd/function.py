"""Operations that are written as classes, with a backward pass of their own."""

from gradten._extending.function import Function, FunctionCtx, once_differentiable

__all__ = ["Function", "FunctionCtx", "once_differentiable"]
