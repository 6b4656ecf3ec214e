"""The names in gradten's modules, and the moments at which this table takes part in an analysis."""

from __future__ import annotations

import builtins
import math
from functools import partial

from gradten._checker import calls, opaques
from gradten._checker.classes import OPEN, Class, Instance
from gradten._checker.heap import MISSING
from gradten._checker.libraries import records, table
from gradten._checker.libraries.tensors import (
    api,
    custom_functions,
    declared,
    derivatives,
    extensions,
    functional_calls,
    gradients,
    hooks,
    kinds,
    layers,
    loading,
    module_containers,
    module_tools,
    modules,
    operations,
    spellings,
    strictness,
    training,
)
from gradten._checker.libraries.tensors.applying import Literally
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Run
from gradten._checker.values import Opaque, Value
from gradten._rules.common.table import find_rule
from gradten._rules.common.values import UNKNOWN, UncheckedDim
from gradten._spec import absent
from gradten._spec.kinds import Dense, Sparse
from gradten._spec.printing import did_you_mean
from gradten._spec.spec import UNCHECKED

# Importing these enters their names in the table.
__all__ = [
    "custom_functions",
    "derivatives",
    "extensions",
    "functional_calls",
    "module_tools",
    "spellings",
]

_UNFOLLOWED = ("gradten.formula", "gradten.rules", "gradten.mypy", "gradten.nn.modules")


class Namespace(Value):
    """One of gradten's modules."""

    type_names = ("types.ModuleType",)
    is_library_value = is_own_key = True

    def __init__(self, name: str) -> None:
        self.name = name
        self._assigned: set[str] = set()
        hidden = (*vars(builtins), "gt") if name == "gradten" else ()
        self.exported_names = [each for each in api.members(name) if each not in hidden]

    def attribute(self, run: Run, name: str) -> object:
        is_unknown = name.startswith("_") or name in self._assigned
        return Opaque() if is_unknown else table.lookup(run, f"{self.name}.{name}")

    def store_attribute(self, run: Run, name: str, value: object) -> object:
        """A patched library is not followed."""
        self._assigned.add(name)
        return calls.call_unknown(run, (value,), {})

    def remedy_for(self, run: Run, name: str) -> str | None:
        advice = {"gradten": absent.IN_GRADTEN, "gradten.nn": absent.IN_NN}.get(self.name, {})
        return advice.get(name) or did_you_mean(name, api.members(self.name))

    def describe(self, run: Run) -> str:
        return self.name


def _find(run: Run, name: str) -> object:
    short = name.rpartition(".")[2]
    if f"{name}.".startswith("gradten.distributions."):
        from gradten._checker.libraries.tensors import distributions  # Few programs need it.

        return distributions.find(run, name)
    if name.startswith(_UNFOLLOWED) or (short.endswith("Error") and api.exists(name)):
        return opaques.external(run, name)
    if (public := loading.public_name(name)) != name:
        return table.lookup(run, public)
    if api.is_module(name):
        return Namespace(name)
    if not api.exists(name):
        return MISSING
    if name == "gradten.optim.optimizer.Optimizer":
        return table.library(run, "gradten.optim.Optimizer")
    if api.original(name) != name:
        return table.lookup(run, api.original(name))
    if api.bases(name) is not None:
        return _find_class(run, name)
    if not api.signatures(name):
        return opaques.external(run, name)
    return operations.model_of(name) if operations.rule_of(name) else declared.function(name)


def _find_class(run: Run, name: str) -> Class:
    short = name.rpartition(".")[2]
    if name == modules.NAME:
        return modules.make_class(run)
    if name in module_containers.MEMBERS:
        return module_containers.make_class(run, name)
    if name.startswith("gradten.nn.") and find_rule(f"nn.{short}"):
        return layers.make_class(run, short)
    if "gradten.optim.Optimizer" in (name, *(api.bases(name) or ())):
        return training.make_optimizer_class(run, name)
    if name == "gradten.Config":
        return table.library_class(name, {"replace": records.replace}, takes_unknowns=True)
    return declared.make_class(run, name, {})


@table.model("gradten.unchecked")
def _unchecked(run: Run, dim: object) -> object:
    return Literally(UncheckedDim(UNKNOWN))


def _limits(kind: type, run: Run, type: object) -> object:
    limits = Instance(run, Class("Limits"))
    for name in ("min", "max", "eps", "tiny", "smallest_normal", "resolution", "bits"):
        run.heap.set(limits, name, Opaque(int if name == "bits" else kind))
    run.heap.set(limits, OPEN, True)
    return limits


@table.model("gradten.is_tensor", takes_unknowns=True)
def _is_tensor(run: Run, value: object) -> object:
    tensor_class = table.lookup(run, "gradten.Tensor")
    return calls.call(run, table.lookup(run, "builtins.isinstance"), (value, tensor_class))


def _ask_tensor(method: str, run: Run, input: object) -> object:
    if not isinstance(input, Tensor):
        return NotImplemented
    return calls.call(run, input.attribute(run, method), ())


for _name in ("numel", "is_floating_point"):
    table.model(f"gradten.{_name}")(partial(_ask_tensor, _name))
for _name in ("e", "inf", "nan", "pi"):
    table.enter(f"gradten.{_name}", getattr(math, _name))
table.model("gradten.get_default_dtype")(lambda run: kinds.DTYPES["float32"])
table.model("gradten.finfo")(partial(_limits, float))
table.model("gradten.iinfo")(partial(_limits, int))
for _name, _dtype in kinds.DTYPES.items():
    table.enter(f"gradten.{_name}", _dtype)
table.enter("gradten.Dense", kinds.LayoutValue(Dense))
table.enter("gradten.Sparse", kinds.LayoutValue(Sparse))
table.enter_fallback("gradten", _find)


class _Hooks(table.Hooks):
    def finish_script(self, run: Run) -> None:
        gradients.report_unreached(run)

    def finish_proof(self, run: Run, result: object) -> None:
        """The layers of a `Sequential` that a function returns must fit each other."""
        if isinstance(result, Instance) and result.cls.dotted_name == "gradten.nn.Sequential":
            with run.in_mode("variant", True):
                run.node = result.site.node
                calls.call(run, result, (Tensor(UNCHECKED),))

    def use_unknown(self, run: Run, value: Opaque, attribute: str) -> None:
        if attribute == "backward":
            gradients.note_unknown_pass(run)
        is_operation = (
            run.strict and attribute not in _COMMON and api.exists(f"gradten.Tensor.{attribute}")
        )
        if is_operation and value.may_be_tensor and find_rule(attribute):
            strictness.check_operands(run, attribute, [value], is_lost=True)

    def call_unknown(self, run: Run, name: str, arguments: tuple[object, ...]) -> None:
        hooks.note_unknown_call(run, name, arguments)

    def is_method(self, name: str) -> bool:
        return api.exists(f"gradten.Tensor.{name}")

    def is_part_of_model(self, run: Run, value: object) -> bool:
        return modules.holds_model(run, value)


# Strings, files and other libraries' objects have members of these names too.
_COMMON = (
    "split",
    "values",
    "size",
    "add",
    "to",
    "sort",
    "item",
    "tolist",
    "numpy",
    "log",
    "rename",
    "sub",
    "checked",
    "unchecked",
)

table.hooks = _Hooks()
