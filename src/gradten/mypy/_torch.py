"""Results that are PyTorch's own types.

The library declares them as `Any`, or mypy would read all of PyTorch for every user who has it.
"""

from functools import partial

from mypy.plugin import FunctionContext
from mypy.types import Type

from gradten.mypy._site import Site


def _of_torch(fullname: str, site: Site, call: FunctionContext) -> Type:
    imported = any(name.partition(".")[0] == "torch" for name in site.checker.imports())
    known = imported and site.build.info(fullname)
    return site.build.instance(fullname) if known else call.default_return_type


FUNCTIONS = {
    "gradten._ops.convert.other_libraries.to_torch": partial(_of_torch, "torch._tensor.Tensor"),
    "gradten.interop._as_torch.as_torch": partial(_of_torch, "torch.nn.modules.module.Module"),
}
