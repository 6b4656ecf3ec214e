"""The full names by which mypy knows the library's classes."""

TENSOR = "gradten._tensor.Tensor"
KINDS = "gradten._spec.kinds"
DTYPES = "gradten._spec.dtypes"
SIZE = "gradten._annotations.sizes.Size"
CONFIG = "gradten._annotations.sizes.Config"
OPERATIONS = ("gradten._ops.", "gradten.data.")
LAYERS = "gradten.nn."
SHAPED = (LAYERS, "gradten.optim.")
"""The parts of the library whose shape strings count."""
MODULE = "gradten.nn._module.Module"
SEQUENTIAL = "gradten.nn._containers.Sequential"
MODULE_LIST = "gradten.nn._containers.ModuleList"
MODULE_DICT = "gradten.nn._containers.ModuleDict"
CONTAINERS = (SEQUENTIAL, MODULE_LIST, MODULE_DICT)
UNCHECKED_DIM = "gradten._ops.convert.checked.unchecked"
AUTOGRAD_GRAD = "gradten.autograd.grad"
CHECKED = "gradten._annotations.checked.decorator.checked"
COMPILE = "gradten._compile.compile"
CUSTOM_OP = "gradten._extending.decorators.custom_op"
FROM_TORCH_FUNCTION = "gradten.interop._from_torch.from_torch_function"
POINTWISE = "gradten._extending.decorators.Pointwise"
LIVE = "gradten._frontends.cells.live"
ANNOTATED = ("typing.Annotated", "typing_extensions.Annotated")

# The callees of the calls that the plugin adds to a program. No real name has a space.
ENTER = "gradten enter"
RETURN = "gradten return"
DECLARE = "gradten declare"
CONSTRUCTED = "gradten constructed"
