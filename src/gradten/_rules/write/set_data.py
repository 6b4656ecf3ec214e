"""Rules for the operations in `_ops/write/set_data.py`."""

from dataclasses import replace

from gradten._rules.common.table import Rule
from gradten._rules.write.in_place import fits
from gradten._spec.spec import Spec
from gradten.errors import DTypeError, ShapeError


def _data(tensor: Spec, value: Spec) -> None:
    try:
        fits(tensor, replace(value, gradient=None))
    except (DTypeError, ShapeError) as error:
        error.remedy = "convert a module with module.to(...), or make a new tensor"
        raise


set_data = Rule("data", _data)
