"""The exports that no operation needs. The package imports this when one is asked for."""

# ruff: noqa: F403
from gradten._annotations.checked import checked as checked
from gradten._annotations.sizes import *
from gradten._annotations.spellings import *
from gradten._checkpoints import *
from gradten._compile import compile as compile
from gradten._debugging import *
from gradten._extending.decorators import *
from gradten._transforms.vmap import vmap as vmap
