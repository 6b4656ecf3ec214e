"""Every public operation has a rule that the checker can call, and a row in the table."""

import inspect
import re

import pytest

import gradten as gt
from gradten._rules.common.table import RULE_NAMES, load_rules
from manual import surface
from tests.ops.table import all_cases

RULES = load_rules()
MENTIONED = set().union(*(case.mentions for case in all_cases()))

# These change state, take functions or need a GPU, so a row cannot test them.
TESTED_ELSEWHERE = {"assign", "backward", "checked", "cuda", "grad", "vjp"}
# These pass tensors to and from files and other libraries, and compute nothing.
NO_OPERATIONS = {"from_dlpack", "from_torch", "load", "retain_grad", "save", "to_torch"}
# These take a function for the backward pass.
NO_OPERATIONS |= {"register_hook", "register_post_accumulate_grad_hook"}
# These answer questions about a tensor with plain values.
NO_OPERATIONS |= {"element_size", "is_contiguous", "is_floating_point", "is_tensor", "numel"}


def _operations():
    """The functions and methods that take or give a tensor."""
    for owner, prefix in ((gt, "gt"), (gt.Tensor, "Tensor")):
        for name in dir(owner):
            # `test_in_place.py` compares the methods that write with their operations.
            skipped = "_" in (name[0], name[-1]) or name in NO_OPERATIONS
            skipped |= surface.first_name(owner, name) != name
            function = None if skipped else getattr(owner, name)
            if inspect.isfunction(function) and re.search(
                r"Tensor|Constant", str(inspect.signature(function))
            ):
                yield pytest.param(name, function, id=f"{prefix}.{name}")
    for name, function in surface.submodule_operations().items():
        if not name.endswith("_"):
            yield pytest.param(name, function, id=f"gt.{name}")


def _key(name, function):
    return function.__name__ if function.__name__ in RULE_NAMES.values() else name


each_operation = pytest.mark.parametrize(("name", "function"), list(_operations()))


@each_operation
def test_it_has_a_rule_and_a_row(name, function):
    assert name in RULES
    assert name in MENTIONED | TESTED_ELSEWHERE


@each_operation
def test_the_named_tuple_that_it_gives_is_exported(name, function):
    """The checker reads the fields from the snapshot of signatures."""
    result = str(inspect.signature(function).return_annotation).partition("[")[0]
    cls = inspect.unwrap(function).__globals__.get(result)
    assert not hasattr(cls, "_fields") or any(
        getattr(module, result, None) is cls for module in surface.modules()
    )


@each_operation
def test_its_rule_takes_its_parameters(name, function):
    """The checker passes arguments by name, and leaves out those that the call does."""
    own = inspect.signature(function).parameters
    taken = inspect.signature(RULES[_key(name, function)].function).parameters.values()
    for index, parameter in enumerate(taken):
        if (index == 0 and parameter.name not in own) or parameter.name == "bindings":
            continue
        assert parameter.name in own
        given = own[parameter.name]
        if given.kind in (given.VAR_POSITIONAL, given.VAR_KEYWORD):
            assert parameter.default in ((), parameter.empty)
        elif given.default is not given.empty:
            assert (parameter.name, parameter.default) == (given.name, given.default)
