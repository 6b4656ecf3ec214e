"""The table of libraries' members, by dotted name.

A module of this package enters its models with `@model("math.sqrt")`, and other values with
`enter`. The module is imported when a program first uses a library for which `_TABLES` lists the
module. A member that has no entry is an unknown value.
"""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import TypeVar

from gradten._checker import classes, functions, opaques
from gradten._checker.heap import MISSING
from gradten._checker.run import Problem, Run, Site
from gradten._checker.values import Opaque, Value

_Model = TypeVar("_Model", bound=Callable[..., object])

_TABLES = {
    "builtins": (
        "builtin_functions",
        "builtin_methods",
        "builtin_reflection",
        "container_subclasses",
    ),
    "gradten": ("tensors.namespace",),
    "jaxtyping": ("tensors.spellings",),
    **dict.fromkeys(("typing", "typing_extensions", "abc", "beartype"), ("typing_",)),
    "collections": ("typing_", "records", "collections_"),
    "dataclasses": ("records",),
    "contextlib": ("contextlib_",),
    "functools": ("functools_",),
    "numpy": ("numpy_",),
    **dict.fromkeys(("argparse", "types"), ("argparse_",)),
    **dict.fromkeys(("sys", "os", "time", "string", "json", "re"), ("system",)),
    **dict.fromkeys(("math", "cmath", "operator", "statistics"), ("math_",)),
    **{name: (f"{name}_",) for name in ("copy", "enum", "itertools", "random", "tqdm")},
}

# These libraries keep and change none of the lists, dicts and objects that they are given.
_HARMLESS = frozenset(
    [
        "builtins",
        "csv",
        "datetime",
        "glob",
        "hashlib",
        "io",
        "json",
        "logging",
        "math",
        "os",
        "pathlib",
        "pickle",
        "pprint",
        "random",
        "re",
        "shutil",
        "statistics",
        "string",
        "subprocess",
        "sys",
        "tempfile",
        "textwrap",
        "time",
        "traceback",
        "warnings",
        "copy",
        "PIL",
        "matplotlib",
        "mlflow",
        "numpy",
        "pandas",
        "rich",
        "scipy",
        "seaborn",
        "sklearn",
        "tabulate",
        "tensorboardX",
        "tqdm",
        "wandb",
        "yaml",
        "gradten",
    ]
)
_OTHER_TENSORS = {"torch": "PyTorch"}

_ENTRIES: dict[str, object] = {}
_MAKERS: dict[str, Callable[[Run], object]] = {}
_FALLBACKS: dict[str, Callable[[Run, str], object]] = {}
_imported: set[str] = set()


def model(
    *names: str, takes_options: bool = False, takes_unknowns: bool = False
) -> Callable[[_Model], _Model]:
    """Enter the model of these functions or methods. `Native` explains the options."""

    def decorate(function: _Model) -> _Model:
        for name in names:
            _ENTRIES[name] = functions.Native(name, function, takes_options, takes_unknowns)
        return function

    return decorate


def enter(name: str, value: object) -> None:
    """Enter a value that never changes."""
    _ENTRIES[name] = value


def enter_per_run(name: str, make: Callable[[Run], object]) -> None:
    """Enter a value of which each analysis needs its own, such as a class."""
    _MAKERS[name] = make


def enter_fallback(library: str, find: Callable[[Run, str], object]) -> None:
    """Let `find` give the value, or `MISSING`, for the library's names that have no entry."""
    _FALLBACKS[library] = find


def library_class(
    name: str, members: dict[str, object], *bases: object, takes_unknowns: bool = False
) -> classes.Class:
    """A class whose methods are models. Each takes the run, the instance and the arguments."""
    cls = classes.Class(name.rpartition(".")[2], bases, name)
    for key, member in members.items():
        is_model = callable(member) and not isinstance(member, Value)
        cls.fields[key] = (
            functions.Native(f"{name}.{key}", member, True, takes_unknowns)
            if is_model and callable(member)
            else member
        )
    return cls


def _made(run: Run) -> dict[str, object]:
    return {}


def has_library(name: str) -> bool:
    return name in _TABLES


def lookup(run: Run, name: str) -> object:
    """The entry for a dotted name, or `MISSING`."""
    library = name.partition(".")[0]
    if library not in _imported:
        for module in _TABLES.get(library, ()):
            import_module(f"{__package__}.{module}")
        _imported.add(library)
    if name in _ENTRIES:
        return _ENTRIES[name]
    made = run.state(_made)
    if name not in made:
        find = _FALLBACKS.get(library)
        made[name] = _MAKERS[name](run) if name in _MAKERS else find(run, name) if find else MISSING
    return made[name]


def library(run: Run, name: str) -> object:
    """What `import name` gives, for a module that is not part of the project."""
    found = lookup(run, name)
    return opaques.external(run, name) if found is MISSING else found


def as_base(run: Run, value: object) -> object:
    """The class that models a built-in type for its subclasses, or else the value itself."""
    base = lookup(run, f"{value.name}.<base>") if isinstance(value, functions.Native) else MISSING
    return base if isinstance(base, classes.Class) else value


def member(run: Run, owner: str, name: str) -> object:
    return library(run, f"{owner}.{name}")


def is_harmless(name: str) -> bool:
    return name.partition(".")[0] in _HARMLESS and name not in ("builtins.exec", "builtins.eval")


def is_callable(value: object) -> bool:
    """Even a harmless library may call what it is given."""
    return isinstance(value, functions.Function | functions.Method)


def is_exposed(callee: str, value: object) -> bool:
    """Whether a harmless library may call the value, or give a view through which it changes."""
    is_array = isinstance(value, Value) and "numpy.ndarray" in value.type_names
    return is_callable(value) or (is_array and callee.startswith("numpy."))


def exports(run: Run, module: object) -> list[str] | None:
    """The names that `from module import *` binds, if they are known."""
    return getattr(module, "exported_names", None)


def _told(run: Run) -> set[object]:
    return set()


def note_call(run: Run, name: str) -> None:
    """Tell each file once that it computes with tensors which are not checked."""
    other, source = _OTHER_TENSORS.get(name.partition(".")[0]), run.frame.source
    if other and source not in run.state(_told):
        run.state(_told).add(source)
        message = f"this file computes with {other}, whose tensors are not checked"
        run.state(notices).append(Problem(Site(source, run.node), "note", message, (), (), False))


def notices(run: Run) -> list[Problem]:
    return []


class Hooks:
    """The moments at which the table of tensors takes part, once a program has imported gradten."""

    def finish_script(self, run: Run) -> None:
        """A file has run as a script."""

    def finish_proof(self, run: Run, result: object) -> None:
        """A function that was checked alone has returned `result`."""

    def use_unknown(self, run: Run, value: Opaque, attribute: str) -> None:
        """The program reads an attribute of a value that is not known."""

    def call_unknown(self, run: Run, name: str, arguments: tuple[object, ...]) -> None:
        """The program calls a value that is not known, which it has read under this name."""

    def is_method(self, name: str) -> bool:
        """Whether tensors have an attribute of this name."""
        return False

    def is_part_of_model(self, run: Run, value: object) -> bool:
        """Whether a value is or holds layers or parameters, which a program rarely replaces."""
        return False


hooks = Hooks()
