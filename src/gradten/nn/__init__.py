"""Modules."""

__all__: list[str] = []
