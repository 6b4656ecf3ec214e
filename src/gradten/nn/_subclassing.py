"""What happens to a user's subclass of `Module`: its methods and its constructor are checked."""

from __future__ import annotations

import inspect
from functools import wraps
from types import FrameType
from typing import TYPE_CHECKING

from gradten._annotations.checked import record_sizes
from gradten._core.boundary import public
from gradten._core.storage import is_tensor
from gradten._ops.training import state
from gradten.errors import GradientError
from gradten.nn._checked_methods import check_methods
from gradten.nn._searching import members_of

if TYPE_CHECKING:
    from gradten.nn._module import Module


def class_statement_frame(frame: FrameType) -> FrameType:
    """Go up from a frame that is creating a class to the frame with its `class` statement."""
    while frame.f_code.co_name in ("__init_subclass__", "__new__") and frame.f_back:
        frame = frame.f_back
    return frame


def finish_class(cls: type[Module], root: type[Module]) -> None:
    """Repeat the work of `__init_subclass__` just before the first instance is made.

    By now `@dataclass` has added its `__init__`, and the names in annotations are defined. `root`
    is `Module` itself.
    """
    for base in cls.__mro__:
        if issubclass(base, root) and base is not root and base._finished_class is not base:
            if base._unread_scope is not None:
                check_methods(base, base._unread_scope)
            wrap_constructor(base)
            base._unread_scope, base._finished_class = None, base


def wrap_constructor(cls: type[Module]) -> None:
    """Make `__init__` record its `Size` arguments, and refuse a tensor that would not train."""
    constructor = vars(cls).get("__init__")
    if constructor is None or hasattr(constructor, "_gradten_wrapped"):
        return
    recording = record_sizes(constructor)

    @public
    @wraps(constructor)
    def construct(self: Module, /, *arguments: object, **keywords: object) -> None:
        start = state.moment()
        recording(self, *arguments, **keywords)
        if inspect.getattr_static(type(self), "__init__") is construct:
            _refuse_unheld_leaves(self, start)

    vars(construct)["_gradten_wrapped"] = True
    type.__setattr__(cls, "__init__", construct)


def _refuse_unheld_leaves(module: Module, start: int) -> None:
    """Catch `self.w = 0.1 * gt.randn(3, requires_grad=True)`, whose leaf nobody holds."""
    for name, x in members_of(module):
        if not is_tensor(x) or not x.requires_grad or state.is_trainable(x):
            continue
        if state.has_stray_leaf(x, start, [*module.parameters()]):
            raise GradientError(
                f"{name} is computed from a tensor that the module does not hold, "
                "so neither would be trained",
                remedy="call gt.parameter last, as in gt.parameter(0.1 * gt.randn(3))",
            ).during(type(module).__name__)
