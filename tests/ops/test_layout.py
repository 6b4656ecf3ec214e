"""An operation, its rule, its formula and its rows are at one path, and no list leaves it out."""

import inspect
import pkgutil
from importlib import import_module

import pytest

import gradten as gt
from gradten._formulas.formula import Formula
from gradten._rules.common.table import RULE_NAMES, SUBMODULES, Rule, load_rules
from manual import surface

RULES = load_rules()
HOMES = [gt, *(m for m in surface.modules() if m.__name__.removeprefix("gradten.") in SUBMODULES)]

# Public, but reached through `gt.distributed`.
EXPOSED_ELSEWHERE = {"all_reduce", "broadcast", "shard"}


def _modules(package):
    """The modules in the families' folders, by their paths such as "reduce/sorting"."""
    prefix = f"{package}."
    found = pkgutil.walk_packages(import_module(package).__path__, prefix)
    names = [each.name.removeprefix(prefix) for each in found if not each.ispkg]
    return {
        name.replace(".", "/"): import_module(prefix + name)
        for name in names
        if "." in name and not name.startswith(("common.", "layers."))
    }


OPS = _modules("gradten._ops")
RULE_FILES = _modules("gradten._rules")
FORMULA_FILES = _modules("gradten._formulas")
ROW_FILES = _modules("tests.ops.cases")


def _path(function):
    return function.__module__.removeprefix("gradten._ops.").replace(".", "/")


def _operations():
    """The public functions and methods that `_ops` defines, by the names of their rules."""
    found = {}
    for owner in (gt, gt.Tensor):
        for name in dir(owner):
            function = getattr(owner, name)
            if name[0] != "_" and inspect.isfunction(function) and _path(function) in OPS:
                found[function.__name__ if function.__name__ in RULE_NAMES.values() else name] = (
                    function
                )
    in_submodules = surface.submodule_operations().items()
    return found | {name: function for name, function in in_submodules if _path(function) in OPS}


OPERATIONS = _operations()
RULED = sorted(OPERATIONS.keys() & RULES.keys())
MENTIONS = {
    path: set().union(*(case.mentions for case in file.CASES)) for path, file in ROW_FILES.items()
}


def test_each_file_of_rules_formulas_or_rows_has_its_file_of_operations():
    assert {*RULE_FILES, *FORMULA_FILES, *ROW_FILES} - OPS.keys() == set()


@pytest.mark.parametrize("name", RULED)
def test_the_rule_is_at_the_path_of_its_operation(name):
    held = list(vars(RULE_FILES[_path(OPERATIONS[name])]).values())
    held += [rule for table in held if type(table) is dict for rule in table.values()]
    assert RULES[name] in [each for each in held if isinstance(each, Rule)]


@pytest.mark.parametrize("name", RULED)
def test_an_operation_that_has_rows_has_one_at_its_path(name):
    """`test_coverage.py` holds that it has rows at all."""
    paths = {path for path, mentioned in MENTIONS.items() if name in mentioned}
    assert not paths or _path(OPERATIONS[name]) in paths


@pytest.mark.parametrize("path", FORMULA_FILES)
def test_a_formula_is_at_the_path_of_its_operation(path):
    names = {x.name for x in vars(FORMULA_FILES[path]).values() if isinstance(x, Formula)}
    assert {_path(OPERATIONS[name]) for name in names & OPERATIONS.keys()} <= {path}


@pytest.mark.parametrize("path", OPS)
def test_the_lists_of_a_module_reach_the_package_and_the_tensor(path):
    """A new module goes into `_exports/operations.py` or a submodule, and `_tensor/methods.py`."""
    module = OPS[path]
    for name in getattr(module, "__all__", ()):
        assert any(getattr(home, name, None) is getattr(module, name) for home in HOMES), name
    assert issubclass(gt.Tensor, getattr(module, "Methods", object))


@pytest.mark.parametrize("path", OPS)
def test_each_public_function_is_exported_or_is_a_method(path):
    exposed = [getattr(owner, name) for owner in (*HOMES, gt.Tensor) for name in dir(owner)]
    forgotten = {
        name
        for name, value in vars(OPS[path]).items()
        if inspect.isfunction(value) and hasattr(value, "__wrapped__") and _path(value) == path
        if not name.startswith("_") and not any(value is each for each in exposed)
    }
    assert forgotten <= EXPOSED_ELSEWHERE
