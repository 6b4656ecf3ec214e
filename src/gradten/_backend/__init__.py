"""The devices' kernels, behind `protocol.Backend`. Nothing here is public."""
