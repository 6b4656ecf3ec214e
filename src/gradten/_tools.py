"""The exports that no operation needs. The package imports this when one is asked for."""

# ruff: noqa: F403
from gradten._checking import checked as checked
from gradten._checkpoints import *
from gradten._compile import compile as compile
from gradten._custom.decorators import *
from gradten._debugging import *
from gradten._sizes import *
from gradten._spellings import *
