"""Modules: the base class, the layers, and the initialisers in `init`."""

from gradten.nn._containers import ModuleDict, ModuleList, Sequential
from gradten.nn._linear import Embedding, Linear
from gradten.nn._module import Module

__all__ = ["Embedding", "Linear", "Module", "ModuleDict", "ModuleList", "Sequential"]
