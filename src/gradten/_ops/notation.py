"""`einsum` and `rearrange`."""

__all__: list[str] = []
