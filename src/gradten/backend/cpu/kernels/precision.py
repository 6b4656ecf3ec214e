"""The float dtype of a kernel. `compiler` replaces this part to choose it."""

DTYPE = "float32"
