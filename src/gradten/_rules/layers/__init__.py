"""Rules for the layers of `gradten.nn`. A layer has three sorts, all called by keyword.

The rule "nn.Linear" gives a call's result, from the arguments of `forward` and of the constructor.
The rule "nn.Linear.weight" gives that attribute's spec or `None`, from the constructor's arguments.
The rule "nn.Linear.__init__" refuses bad arguments of the constructor.
"""

from gradten._rules.layers import (  # noqa: F401  # Importing a module enters its rules.
    attention,
    convolution,
    linear,
    normalization,
    padding,
    recurrent,
    stateless,
    transformer,
)
