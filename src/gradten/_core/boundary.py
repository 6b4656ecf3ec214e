"""The boundary between the user's code and the library, at which error tracebacks are cut."""

import linecache
import re
import sys
from collections.abc import Callable, Mapping
from functools import cache, update_wrapper
from inspect import CO_VARARGS, CO_VARKEYWORDS
from itertools import count
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple, TypeVar, cast

from gradten._core.interception import AnnouncedCall, any_interceptor
from gradten.errors import OutOfRangeError, TensorError

_Function = TypeVar("_Function", bound=Callable[..., Any])

on_bad_index: list[Callable[[OutOfRangeError, str, Mapping[str, object]], None]] = []
"""What is told of such an error, with the name and the arguments of each call that it leaves."""

SHORTCUT = "_shortcut"
"""The variable of a wrapper's closure that `set_shortcut` sets."""

_NUMBERED = "_p{}"
_WRAPPER = """
def wrap(_function, _shortcut=None):
    def call({parameters}):
        try:
            if _any_interceptor:
                with _AnnouncedCall(_function, {{{named}}}) as _call:
                    return _call.set_result(_function({arguments}))
            if _shortcut is not None and (_result := _shortcut({values})) is not None:
                return _result
            return _function({arguments})
        except TensorError as _error:
            trim(_error)
            raise  # A bare `raise` does not add this frame again.

    return call
"""


def public(function: _Function) -> _Function:
    """Mark a function that users call.

    Its wrapper drops the library's frames from the traceback of a `TensorError`, and announces the
    call to the interceptors.
    """
    if isinstance(function, FunctionType):
        code = function.__code__
        call = _wrapper_maker(*_signature_text(code))(function)
        call.__code__ = _with_parameter_names(call.__code__, code.co_varnames)
        call.__defaults__, call.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
    else:
        call = _wrapper_maker("*args, **kwargs", "*args, **kwargs")(function)
    return cast(_Function, update_wrapper(call, function))


def set_shortcut(wrapper: Any, shortcut: Callable[..., object]) -> None:
    """Let a `public` function try `shortcut` first, unless an interceptor is active.

    The shortcut gets the value of each parameter, and declines by giving `None`.
    """
    wrapper.__closure__[wrapper.__code__.co_freevars.index(SHORTCUT)].cell_contents = shortcut


def _signature_text(code: CodeType) -> tuple[str, str]:
    """The text of a function's parameter list, and of the arguments that pass them all on.

    A wrapper with `*arguments, **keywords` would cost a sixth of a small operation. The parameters
    are numbered so that functions can share a wrapper's code: compiling one for each set of names
    would cost a sixth of the import.
    """
    names = map(_NUMBERED.format, count())
    positional = [next(names) for _ in range(code.co_argcount)]
    keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
    star = [f"*{next(names)}"] if code.co_flags & CO_VARARGS else []
    rest = [f"**{next(names)}"] if code.co_flags & CO_VARKEYWORDS else []
    arguments = [*positional, *star, *(f"{name}={name}" for name in keywords), *rest]
    if code.co_posonlyargcount:
        positional.insert(code.co_posonlyargcount, "/")
    parameters = [*positional, *(star or ["*"] * bool(keywords)), *keywords, *rest]
    return ", ".join(parameters), ", ".join(arguments)


def _with_parameter_names(code: CodeType, names: tuple[str, ...]) -> CodeType:
    """A wrapper's code, with the function's own `names` in place of the numbered parameters."""
    new: dict[object, str] = {_NUMBERED.format(i): name for i, name in enumerate(names)}

    def rename(item: Any) -> Any:
        return tuple(map(rename, item)) if type(item) is tuple else new.get(item, item)

    return code.replace(co_varnames=rename(code.co_varnames), co_consts=rename(code.co_consts))


@cache
def _wrapper_maker(parameters: str, arguments: str) -> Any:
    names = re.findall(r"\w+", parameters)
    named, values = ", ".join(f"{name!r}: {name}" for name in names), ", ".join(names)
    source = _WRAPPER.format(parameters=parameters, arguments=arguments, named=named, values=values)
    namespace: dict[str, Any] = {}
    exec(compile(source, "<gradten>", "exec"), _SCOPE, namespace)
    return namespace["wrap"]


class during:
    """A block that gives each `TensorError` raised in it the name of this operation."""

    def __init__(self, operation: str) -> None:
        self._operation = operation

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, TensorError):
            error.during(self._operation)


def trim(error: TensorError) -> None:
    """Drop the library's frames from the start of the traceback. Those of a callback stay."""
    traceback = error.__traceback__
    if isinstance(error, OutOfRangeError) and traceback:
        given = traceback.tb_frame.f_locals
        for handler in on_bad_index:
            handler(error, getattr(given.get("_function"), "__name__", ""), given)
    while traceback and is_internal(traceback.tb_frame):
        traceback = traceback.tb_next
    error.__traceback__ = traceback


def is_internal(frame: FrameType) -> bool:
    """Whether the frame is the library's, or that of a standard wrapper which the library uses."""
    name: str = frame.f_globals.get("__name__", "")
    return name.startswith("gradten.") or name in ("contextlib", "functools")


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        source = linecache.getline(self.file, self.number).strip()
        return f"{self.file}:{self.number}" + (f": {source}" if source else "")


def user_line() -> Line:
    """The innermost line on the stack that is not the library's."""
    frame = sys._getframe()
    while is_internal(frame) and frame.f_back:
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno)


# The globals of the wrappers. Most start with `_`, so that no parameter hides them.
_SCOPE = {
    "__name__": __name__,
    "TensorError": TensorError,
    "trim": trim,
    "_any_interceptor": any_interceptor,
    "_AnnouncedCall": AnnouncedCall,
}
