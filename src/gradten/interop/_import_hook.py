"""An import hook that has every annotated function of a package verified at run time."""

from __future__ import annotations

import ast
import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType
from typing import Self

from gradten._core.boundary import public
from gradten.errors import ArgumentError

_DECORATOR = "__import__('gradten._annotations.checked.verifying', fromlist=['*']).verify_calls"

# These decorators verify by themselves, ask for no checks, or read the function's code.
_EXEMPTING_DECORATORS = frozenset(
    {"checked", "custom_op", "from_torch_function", "pointwise", "no_type_check", "overload"}
    | {"jit", "njit", "cfunc", "vectorize", "guvectorize", "stencil", "intrinsic", "script"}
)
# Verifying a method looks up attributes, so verifying these two would recurse forever.
_EXEMPT_METHODS = frozenset({"__getattr__", "__getattribute__"})


class ImportHook:
    """What `install_import_hook` returns. As a `with` block, it is uninstalled at the end."""

    __module__ = "gradten.interop"

    def __init__(self, packages: Iterable[str]) -> None:
        self._packages = tuple(packages)

    def uninstall(self) -> None:
        """Leave later imports alone. What has been imported stays verified."""
        if self in sys.meta_path:
            sys.meta_path.remove(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.uninstall()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None, /
    ) -> ModuleSpec | None:
        """For Python's import system."""
        if not any(_is_within(name, package) for package in self._packages):
            return None
        for finder in sys.meta_path:
            if not isinstance(finder, ImportHook) and (
                spec := finder.find_spec(name, path, target)
            ):
                # Another loader has no source, or rewrites it too, as pytest's does for tests.
                if type(spec.loader) is SourceFileLoader and spec.origin:
                    spec.loader = _Loader(name, spec.origin)
                return spec
        return None


def _is_within(module: str, package: str) -> bool:
    return f"{module}.".startswith(f"{package}.")


@public
def install_import_hook(packages: str | Iterable[str]) -> ImportHook:
    """Verify each annotated function in these packages or modules, when they are imported later.

    Arguments and results are verified as by `@gt.checked`, but no dim changes its name, so a
    correct program runs as it did. A package may call this at the top of its `__init__.py`.

    >>> with gt.interop.install_import_hook("my_package"):
    ...     pass  # import my_package
    """
    names = list(packages) if isinstance(packages, Iterable) else [packages]
    names = [packages] if isinstance(packages, str) else names
    for name in names:
        if not isinstance(name, str) or not all(map(str.isidentifier, name.split("."))):
            reason = f"expected the name of a package, got {name!r}"
        elif _is_within(name, "gradten"):
            reason = "gradten verifies its own arguments"
        elif loaded := [module for module in list(sys.modules) if _is_too_late(module, name)]:
            reason = f"{loaded[0]} has been imported already, so it would not be verified"
        else:
            continue
        raise ArgumentError(reason).during("install_import_hook")
    hook = ImportHook(names)
    sys.meta_path.insert(0, hook)
    return hook


def _is_too_late(module: str, package: str) -> bool:
    """Whether `module` is part of `package` and has been imported without the hook.

    A module that is still being imported does not count, since it may be installing the hook.
    """
    if not _is_within(module, package):
        return False
    spec = getattr(sys.modules[module], "__spec__", None)
    verified = isinstance(getattr(spec, "loader", None), _Loader)
    return not (verified or getattr(spec, "_initializing", False))


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        """Compile with a decorator added. No `.pyc` is used, since plain imports share that."""
        tree = ast.parse(self.get_data(self.path), self.path)
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and _needs_verifying(node):
                decorator = ast.parse(_DECORATOR, mode="eval").body
                for part in ast.walk(decorator):
                    ast.copy_location(part, node)
                node.decorator_list.append(decorator)
        return compile(tree, self.path, "exec", dont_inherit=True)


def _needs_verifying(function: ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    parameters = [node for node in ast.iter_child_nodes(function.args) if isinstance(node, ast.arg)]
    callees = [
        each.func if isinstance(each, ast.Call) else each for each in function.decorator_list
    ]
    names = {getattr(callee, "attr", getattr(callee, "id", "")) for callee in callees}
    is_annotated = function.returns or any(parameter.annotation for parameter in parameters)
    is_exempt = function.name in _EXEMPT_METHODS or names & _EXEMPTING_DECORATORS
    return bool(is_annotated) and not is_exempt
