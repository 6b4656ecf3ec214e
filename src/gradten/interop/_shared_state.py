"""A gradten module's parameters and buffers, on the same memory as a PyTorch module's."""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import gradten as gt
from gradten._backend.protocol import Array
from gradten._core.autograd import Loan
from gradten._core.storage import Value
from gradten._ops.convert.other_libraries import require_torch
from gradten._ops.training import state
from gradten.errors import LayoutError, ShapeError
from gradten.nn._searching import tensors_by_path

_TORCH_TENSORS: WeakKeyDictionary[Value, Any] = WeakKeyDictionary()
"""PyTorch's tensor for each shared value, so that two wrappers of one layer train one tensor."""


class _Link(NamedTuple):
    """Both tensors as they were last reconciled. `alias` keeps PyTorch's memory allocated."""

    data: Array
    alias: Any
    frozen: bool


class SharedState:
    """Keeps each tensor of a gradten module on the same memory as its PyTorch counterpart.

    Both libraries then see each other's writes. A conversion such as `to` moves one of the two
    tensors to new memory, and `reconcile` makes the other tensor follow.
    """

    def __init__(self, module: gt.nn.Module) -> None:
        self.module = module
        self._links: dict[str, _Link] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return SharedState, (self.module,)

    def reconcile(self, root: Any) -> list[tuple[Any, gt.Tensor]]:
        """Share the memory again, and return each PyTorch parameter paired with gradten's."""
        for path, x in self.module.named_buffers():
            if x.layout is gt.Dense:
                self._link(root, path, x, "_buffers")
        return [
            (self._link(root, path, x, "_parameters"), x)
            for path, x in self.module.named_parameters()
        ]

    def _link(self, root: Any, path: str, x: gt.Tensor, kind: str) -> Any:
        holder, name = _find_holder(root, path)
        table, link = vars(holder)[kind], self._links.get(path)
        theirs, frozen = table.get(name), x._value.node is None
        if x.layout is gt.Sparse:
            raise LayoutError(
                f"the parameter {path} is sparse, so PyTorch cannot share its memory",
                remedy="use .to_dense()",
            ).during("as_torch")
        if theirs is None:
            if (theirs := _TORCH_TENSORS.get(x._value)) is None or not _shares_memory(x, theirs):
                theirs = gt.to_torch(x)
                if kind == "_parameters":
                    theirs = require_torch().nn.Parameter(theirs, requires_grad=not frozen)
            table[name] = theirs
        elif link and _memory_of(theirs) == _memory_of(link.alias):
            if frozen != link.frozen:
                theirs.requires_grad_(not frozen)
                self._links[path] = link._replace(frozen=frozen)
            if x._value.data is link.data:
                return theirs
            theirs.data = gt.to_torch(x)
        if not _shares_memory(x, theirs):
            self._borrow_memory(path, x, theirs)
        _TORCH_TENSORS[x._value] = theirs
        self._links[path] = _Link(x._value.data, theirs.detach(), frozen)
        return theirs

    def _borrow_memory(self, path: str, x: gt.Tensor, theirs: Any) -> None:
        new = gt.from_torch(theirs, copy=False)
        if new.shape != x.shape:
            raise ShapeError(f"PyTorch has given {path} another shape").during(
                "as_torch", [(path, x._describe()), ("given", new._describe())]
            )
        if (new.dtype, new.device) != (x.dtype, x.device):
            tied = [each for _, each in tensors_by_path(self.module) if each._value is x._value]
            target = {"dtype": new.dtype, "device": new.device}
            state.convert_in_place([(each, target) for each in tied])
        x._value.data = new._value.data
        x._value.lend(_memory_of(theirs))


def _shares_memory(x: gt.Tensor, theirs: Any) -> bool:
    """Whether `x` has borrowed the memory that `theirs` has at present."""
    loan = x._value.pin
    return isinstance(loan, Loan) and loan.place == _memory_of(theirs)


def _memory_of(tensor: Any) -> tuple[object, ...]:
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _find_holder(root: Any, path: str) -> tuple[Any, str]:
    """The PyTorch module that holds the tensor at `path`, and the tensor's name there.

    Empty PyTorch modules mirror gradten's submodules, so that the state dicts' keys agree.
    """
    *steps, name = path.split(".")
    for step in steps:
        # `add_module` would refuse a name such as "type", which PyTorch's modules have.
        if step not in root._modules:
            root._modules[step] = require_torch().nn.Module().train(root.training)
        root = root._modules[step]
    return root, name
