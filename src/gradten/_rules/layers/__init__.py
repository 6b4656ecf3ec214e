"""Rules for the layers of `gradten.nn`. Each is called by keyword.

`nn.Linear` takes the arguments of `forward`, and those of the constructor that it names.
`nn.Linear.weight` gives an attribute's spec, or `None`, from the constructor's arguments.
`nn.Linear.__init__` refuses constructor arguments.
"""

from gradten._rules.layers import (  # noqa: F401  # Importing a module enters its rules.
    attention,
    convolution,
    linear,
    normalization,
    recurrent,
    stateless,
    transformer,
)
