"""A gradten module's parameters and buffers, on the same memory as a PyTorch module's."""

from __future__ import annotations

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import gradten as gt
from gradten._backend.protocol import Array
from gradten._core.autograd import Loan
from gradten._core.storage import Value
from gradten._ops import state
from gradten._ops.exchange import require_torch
from gradten.errors import LayoutError, ShapeError
from gradten.interop._crossing import outward
from gradten.nn._module import tensors_by_path

_PARTNERS: WeakKeyDictionary[Value, Any] = WeakKeyDictionary()
"""PyTorch's tensor for each shared value, so that two wrappers of one layer train one tensor."""


class _Link(NamedTuple):
    """How both sides were left. `alias` keeps the memory from being used again."""

    data: Array
    alias: Any
    frozen: bool


class SharedState:
    """Each library writes in place, which the other sees. A conversion parts the two."""

    def __init__(self, module: gt.nn.Module) -> None:
        self.module = module
        self._links: dict[str, _Link] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return SharedState, (self.module,)

    def reconcile(self, root: Any) -> list[tuple[Any, gt.Tensor]]:
        """Make the side that has kept its memory follow the other. Gives the parameters' pairs."""
        for path, x in self.module.named_buffers():
            if x.layout is gt.Dense:
                self._link(root, path, x, "_buffers")
        return [
            (self._link(root, path, x, "_parameters"), x)
            for path, x in self.module.named_parameters()
        ]

    def _link(self, root: Any, path: str, x: gt.Tensor, kind: str) -> Any:
        holder, name = _holder(root, path)
        table, link = vars(holder)[kind], self._links.get(path)
        own, frozen = table.get(name), x._value.node is None
        if x.layout is gt.Sparse:
            raise LayoutError(
                f"the parameter {path} is sparse, so PyTorch cannot share its memory",
                remedy="use .to_dense()",
            ).during("as_torch")
        if own is None:
            if (own := _PARTNERS.get(x._value)) is None or not _is_on(x, own):
                own = outward(x)
                if kind == "_parameters":
                    own = require_torch().nn.Parameter(own, requires_grad=not frozen)
            table[name] = own
        elif link and _place(own) == _place(link.alias):
            if frozen != link.frozen:
                own.requires_grad_(not frozen)
                self._links[path] = link._replace(frozen=frozen)
            if x._value.data is link.data:
                return own
            own.data = outward(x)
        if not _is_on(x, own):
            self._adopt(path, x, own)
        _PARTNERS[x._value] = own
        self._links[path] = _Link(x._value.data, own.detach(), frozen)
        return own

    def _adopt(self, path: str, x: gt.Tensor, own: Any) -> None:
        new = gt.from_torch(own, copy=False)
        if new.shape != x.shape:
            raise ShapeError(f"PyTorch has given {path} another shape").during(
                "as_torch", [(path, x._describe()), ("given", new._describe())]
            )
        if (new.dtype, new.device) != (x.dtype, x.device):
            tied = [each for _, each in tensors_by_path(self.module) if each._value is x._value]
            target = {"dtype": new.dtype, "device": new.device}
            state.convert_in_place([(each, target) for each in tied])
        x._value.data = new._value.data
        x._value.lend(_place(own))


def _is_on(x: gt.Tensor, own: Any) -> bool:
    """Whether `x` has borrowed the memory that `own` has at present."""
    loan = x._value.pin
    return isinstance(loan, Loan) and loan.place == _place(own)


def _place(tensor: Any) -> tuple[object, ...]:
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _holder(root: Any, path: str) -> tuple[Any, str]:
    """The module for the last step of `path`. Empty ones stand for gradten's, so keys agree."""
    *steps, name = path.split(".")
    for step in steps:
        # `add_module` would refuse a name such as "type", which PyTorch's modules have.
        if step not in root._modules:
            root._modules[step] = require_torch().nn.Module().train(root.training)
        root = root._modules[step]
    return root, name
