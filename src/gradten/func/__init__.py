"""Function transforms, with the names and arguments of `torch.func`. They compose in any order."""

from gradten._transforms.derivatives import grad, grad_and_value, jvp, vjp
from gradten._transforms.jacobians import hessian, jacfwd, jacrev
from gradten._transforms.vmap import vmap
from gradten.func._modules import functional_call, stack_module_state

__all__ = [
    "functional_call",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "stack_module_state",
    "vjp",
    "vmap",
]
