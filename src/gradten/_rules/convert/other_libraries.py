"""Rules for `from_dlpack`, `from_torch`, `to_torch` and `to_dlpack`."""

from dataclasses import replace

from gradten._rules.common.table import register, rule
from gradten._rules.convert.names import unnamed, with_names
from gradten._rules.convert.to_python import numpy
from gradten._rules.create.constants import new
from gradten._spec.kinds import Dense
from gradten._spec.spec import Group, Spec


def _foreign_spec(source: object, names: object, requires_grad: object) -> Spec:
    """The type of another library's array. Only the run time knows it, and passes a spec."""
    known = (
        unnamed.function(source)
        if isinstance(source, Spec)
        else Spec(shape=(Group(nameless=True),))
    )
    result = new(known.shape, known.dtype, None, requires_grad)
    result = replace(result, layout=known.layout, device=known.device)
    return result if names is None else with_names(result, names)


@rule
def from_dlpack(source: object, names: object = None, requires_grad: object = False) -> Spec:
    return replace(_foreign_spec(source, names, requires_grad), layout=Dense)


@rule
def from_torch(tensor: object, names: object = None, requires_grad: object = False) -> Spec:
    return _foreign_spec(tensor, names, requires_grad)


@rule
def to_torch(input: Spec) -> None:
    """Refuses nothing, since PyTorch can hold every tensor."""


to_dlpack = register("to_dlpack", numpy.function)
