"""A family of operations."""

__all__: list[str] = []


class Methods:
    __slots__ = ()
