"""The devices' kernels, behind `protocol.Backend`. Nothing here is public."""

__all__: list[str] = []
