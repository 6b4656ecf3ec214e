"""The exports that a program may never need. The package imports this when one is asked for."""

# ruff: noqa: F403
from gradten._checkpoints import *
from gradten._compile import compile as compile
from gradten._custom.decorators import *
from gradten._debugging import *
