"""Parsers and rules for the patterns of `rearrange` and the equations of `einsum`."""
