"""PyTorch's members that tensors lack on purpose. Using one gives a remedy."""

from typing import TYPE_CHECKING, Self

_REMEDIES = {
    f"{name}_": f"a write never changes a shape: use x = x.{instead}(...)"
    for name, instead in [
        ("resize", "reshape"),
        ("squeeze", "squeeze"),
        ("t", "t"),
        ("transpose", "transpose"),
        ("unsqueeze", "unsqueeze"),
    ]
} | {
    "require_grad": "did you mean requires_grad?",
    "volatile": "use gt.no_grad()",
    "resize": "use x.reshape(...)",
    "grad_fn": "test x.requires_grad and x.is_leaf",
    **dict.fromkeys(("stride", "as_strided"), "strides are not shown: use x.unfold or an index"),
}


class _Absent:
    """A `__getattr__` would do too, but would slow down every attribute of a tensor."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: object = None) -> Self:
        if instance is None:
            return self
        raise AttributeError(f"a tensor has no {self._name}\n  {_REMEDIES[self._name]}")

    def __set__(self, instance: object, value: object) -> None:
        self.__get__(instance)


class Methods:
    __slots__ = ()

    if not TYPE_CHECKING:
        vars().update({name: _Absent(name) for name in _REMEDIES})
