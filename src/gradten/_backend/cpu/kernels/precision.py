"""The float dtype of a kernel, and its processor. `compiler` replaces this part to choose them."""

DTYPE = "float32"
REGISTER_BYTES = 32
PANEL_BYTES = 64
