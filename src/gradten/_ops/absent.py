"""PyTorch's members that tensors lack on purpose. Using one gives a remedy."""

from typing import TYPE_CHECKING, Self

_WRITE = "tensors are values: rebind the name, or write with x.assign(...)"
_REMEDIES = {
    "data": "read with x.detach(), and write with x.assign(...)",
    "requires_grad_": "use x = gt.parameter(x), or x = x.detach()",
    "retain_grad": "ask for its gradient with gt.grad(loss, x)",
    **dict.fromkeys(["add_", "sub_", "mul_", "div_", "clamp_", "masked_fill_", "scatter_"], _WRITE),
    **dict.fromkeys(["copy_", "fill_", "zero_", "normal_", "uniform_"], f"{_WRITE} or nn.init"),
}


class _Absent:
    """A `__getattr__` would do too, but would slow down every attribute of a tensor."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: object = None) -> Self:
        if instance is None:
            return self
        raise AttributeError(f"a tensor has no {self._name}\n  {_REMEDIES[self._name]}")


class Methods:
    __slots__ = ()

    if not TYPE_CHECKING:
        vars().update({name: _Absent(name) for name in _REMEDIES})
