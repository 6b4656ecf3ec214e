"""`autograd.Function`: an operation that is written as a class, as in PyTorch."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, TypeVar, cast

from gradten._core.autograd import OWN_RESULT, Recording, recording
from gradten._core.boundary import during, public
from gradten._core.dispatch import announce_write, require_tensor
from gradten._core.handles import gain_gradient
from gradten._core.storage import Meta, is_tensor
from gradten._extending.calls import CustomCall, nodes_of
from gradten._extending.graph import bind
from gradten._ops.reduce.primitives import sum_to
from gradten._ops.training.second_order import is_recorded_pass, refuse_second_pass
from gradten._rules.custom import wrong_gradient_count
from gradten._tensor import Tensor
from gradten.errors import ArgumentError, GradientError

_Method = TypeVar("_Method", bound=Callable[..., Any])


class FunctionCtx:
    """The `ctx` of one call of a `Function`. It takes any attribute, for `backward` to read."""

    __slots__ = ("__dict__", "__weakref__", "_constants", "_dirty", "_fills", "_restored", "_saved")

    needs_input_grad: tuple[bool, ...]
    """For each argument, whether it needs a gradient."""

    def __init__(self) -> None:
        self._saved: tuple[Tensor | None, ...] = ()
        self._dirty: tuple[Tensor, ...] = ()
        self._constants: tuple[Tensor, ...] = ()
        self._restored: tuple[Tensor | None, ...] | None = None
        self._fills = True

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __setattr__(self, name: str, value: object) -> None: ...

    @public
    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for `backward`. A second derivative reaches the inputs and results here."""
        for place, x in enumerate(tensors):
            if x is not None and not is_tensor(x):
                raise ArgumentError(
                    f"argument {place} must be a tensor or None, got {type(x).__name__}",
                    remedy="keep any other value in an attribute of ctx",
                ).during("save_for_backward")
        self._saved = tensors

    @property
    def saved_tensors(self) -> tuple[Tensor | Any, ...]:
        """What `save_for_backward` was given."""
        return self._saved if self._restored is None else self._restored

    @public
    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Say that these results have no gradient."""
        self._constants = _all_tensors(tensors, "mark_non_differentiable")

    @public
    def mark_dirty(self, *tensors: Tensor) -> None:
        """Say that `forward` has written to these arguments, and returns them."""
        self._dirty = _all_tensors(tensors, "mark_dirty")

    def set_materialize_grads(self, value: bool) -> None:
        """With `False`, `backward` gets `None` in place of zeros for a result that was not used."""
        self._fills = value


def _all_tensors(given: tuple[Tensor, ...], operation: str) -> tuple[Tensor, ...]:
    with during(operation):
        for place, x in enumerate(given):
            require_tensor(x, f"argument {place}")
    return given


class Function:
    """An operation with a backward pass of your own. Call it as `Subclass.apply(...)`.

    `forward` runs without recording, and may return several values. `backward` gets a gradient for
    each, and returns a gradient or `None` for each argument of `apply`.

    >>> class Reverse(gt.autograd.Function):
    ...     @staticmethod
    ...     def forward(ctx, x, scale):
    ...         ctx.scale = scale
    ...         return x
    ...     @staticmethod
    ...     def backward(ctx, gradient):
    ...         return -ctx.scale * gradient, None
    >>> x = gt.tensor(1.0, requires_grad=True)
    >>> gt.grad(Reverse.apply(x, 0.5), x).item()
    -0.5
    """

    _read_by_library: ClassVar[tuple[str, ...]] = ("forward", "setup_context", "backward")

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Compute the results from `ctx` and the arguments; with `setup_context`, without `ctx`."""
        raise NotImplementedError("a Function must define forward")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        """Fill `ctx` after a `forward` that does not take it."""

    @staticmethod
    def backward(*args: Any, **kwargs: Any) -> Any:
        """Compute the arguments' gradients from `ctx` and the gradients of the results."""
        raise NotImplementedError("a Function must define backward to have a gradient")

    @classmethod
    @public
    def apply(cls, *args: Any, **kwargs: Any) -> Tensor | Any:
        """Run `forward`, and enter its results in the graph."""
        takes_ctx = cls.setup_context is Function.setup_context
        if kwargs or not takes_ctx:
            with during(cls.__name__):
                args = _by_position(cls.forward, takes_ctx, args, kwargs)
        ctx, parents = FunctionCtx(), nodes_of(args)
        ctx.needs_input_grad = tuple([parent is not None for parent in parents])
        call = _FunctionCall(cls, ctx, args)
        with Recording(False):
            returned = cls.forward(ctx, *args) if takes_ctx else cls.forward(*args)
            if not takes_ctx:
                cls.setup_context(ctx, args, returned)
        results = returned if isinstance(returned, tuple) else (returned,)
        with during(cls.__name__):
            outputs = call.finish(parents, results)
        if not isinstance(returned, tuple):
            return outputs[0]
        return getattr(type(returned), "_make", tuple)(outputs)

    @public
    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        name = type(self).__name__
        raise ArgumentError(
            "a Function is not called as an object", remedy=f"call {name}.apply(...)"
        ).during(name)


def _by_position(
    forward: Callable[..., object], takes_ctx: bool, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[Any, ...]:
    """All arguments in order, with the defaults, since `backward` gives their gradients so."""
    bound = bind(inspect.signature(forward), (None,) * takes_ctx + args, kwargs)
    bound.apply_defaults()
    if bound.kwargs:
        raise ArgumentError(f"{min(bound.kwargs)} must be a parameter that has a position")
    return bound.args[takes_ctx:]


class _FunctionCall(CustomCall):
    def __init__(self, cls: type[Function], ctx: FunctionCtx, args: Sequence[object]) -> None:
        super().__init__(cls.__name__, [(f"argument {i}", x) for i, x in enumerate(args)])
        self._cls, self._ctx = cls, ctx
        self._is_given: list[bool] = []

    def finish(self, parents: Sequence[Any], results: Sequence[Any]) -> list[Any]:
        ctx = self._ctx
        constants = [i for i, y in enumerate(results) if _is_among(y, ctx._constants)]
        if not all(_is_among(x, results) for x in ctx._dirty):
            raise GradientError("a tensor that is marked dirty must be returned")
        saved = [x for x in ctx._saved if x is not None]
        outputs = self.link(parents, results, saved, constants)
        for place, y in enumerate(results):
            if self.has_overwritten(y):
                outputs[place] = _take_node(y, outputs[place])
        # The graph has the tensors now, and frees them after the backward pass.
        self._is_given = [x is not None for x in ctx._saved]
        ctx._saved = ctx._dirty = ctx._constants = ()
        return outputs

    def has_overwritten(self, x: Tensor) -> bool:
        return _is_among(x, self._ctx._dirty)

    def _for_replay(self) -> tuple[object, tuple[object, ...]]:
        return self._cls, tuple(vars(self._ctx).values())

    def _restore(self, x: Tensor, meta: Meta, place: int | None) -> Tensor:
        restored = super()._restore(x, meta, place)
        if (node := x._value.node) not in (None, OWN_RESULT) and not x._meta.requires_grad:
            # As in PyTorch, a saved argument says that it has a gradient, and is in its graph.
            restored._meta, restored._value.node = restored._meta.with_gradient, node
        return restored

    def backward(self, gradients: list[Tensor | None], saved: list[Tensor]) -> Sequence[object]:
        ctx, tensors = self._ctx, iter(saved)
        ctx._restored = tuple([next(tensors) if is_given else None for is_given in self._is_given])
        try:
            with Recording(is_recorded_pass()):
                returned = self._cls.backward(
                    ctx, *(self.with_zeros(gradients) if ctx._fills else gradients)
                )
        finally:
            ctx._restored = None
        shares = list(returned) if isinstance(returned, tuple | list) else [returned]
        wanted = len(self.inputs)
        if len(shares) < wanted or any(share is not None for share in shares[wanted:]):
            raise wrong_gradient_count(len(shares), wanted).during(self.name)
        for share, (label, meta) in zip(shares, self.inputs, strict=False):
            if share is not None and meta is None:
                raise GradientError(
                    f"backward returned a gradient for {label}, which is no tensor",
                    remedy="return None in its place",
                ).during(self.name)
        return [
            _fitted(share, meta) if needed and meta else None
            for share, (_, meta), needed in zip(
                shares, self.inputs, ctx.needs_input_grad, strict=False
            )
        ]


def _is_among(x: object, others: Sequence[object]) -> bool:
    return is_tensor(x) and any(is_tensor(y) and y._value is x._value for y in others)


def _take_node(x: Tensor, result: Tensor) -> Tensor:
    """Put `x`, which the forward function has overwritten, at the result's place in the graph."""
    value, node = x._value, result._value.node
    if node is None or not recording.get():
        return x
    if value.root is not None or (value.leaf is not None and value.node is not None):
        raise GradientError(
            "a view or a trainable tensor cannot be marked dirty", remedy="write to a .clone()"
        )
    announce_write(value)
    value.set_node(node)
    value.note_change()
    gain_gradient(x, value)
    return x


def _fitted(share: object, meta: Meta) -> object:
    """As in PyTorch, a gradient is summed over the dims along which its argument was broadcast."""
    if not is_tensor(share) or share._meta.sparse:
        return share
    fitted, given = share, share._meta.shape
    pairs = zip(meta.shape[::-1], given[::-1], strict=False)
    if meta.shape != given and len(meta.shape) <= len(given) and all(a in (1, b) for a, b in pairs):
        fitted = sum_to(share.unnamed(), meta.shape)
    if fitted.dtype.is_inexact and fitted.dtype.is_complex == meta.dtype.is_complex:
        return fitted.to(meta.dtype)
    return fitted


def once_differentiable(fn: _Method) -> _Method:
    """Mark a `backward` whose own gradient would be wrong, so that asking for it is an error.

    >>> class Double(gt.autograd.Function):
    ...     @staticmethod
    ...     def forward(ctx, x):
    ...         return 2 * x
    ...     @staticmethod
    ...     @gt.autograd.function.once_differentiable
    ...     def backward(ctx, gradient):
    ...         return 2 * gradient
    """

    @wraps(fn)
    def backward(*arguments: object) -> object:
        refuse_second_pass("its backward function is marked once_differentiable")
        with Recording(False):
            return fn(*arguments)

    return cast(_Method, backward)
