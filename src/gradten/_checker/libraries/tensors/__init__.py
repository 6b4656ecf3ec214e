"""The checker's table for gradten itself.

Each operation runs the rule that the run time runs. `api.py` has the signatures, `applying.py` runs
a rule, and `tensor.py` holds what is known of a tensor beyond its five kinds. `namespace.py` enters
all of it in the table of libraries.

A `Tensor`'s methods lead into modules that build on that class, so they reach those modules through
this package. `namespace.py` has loaded them before any tensor is made.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gradten._checker.libraries.tensors import gradients as gradients
    from gradten._checker.libraries.tensors import hooks as hooks
    from gradten._checker.libraries.tensors import members as members
    from gradten._checker.libraries.tensors import operations as operations
    from gradten._checker.libraries.tensors import strictness as strictness
    from gradten._checker.libraries.tensors import writes as writes
