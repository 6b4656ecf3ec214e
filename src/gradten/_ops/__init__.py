"""The operations: each runs its rule (cached by spec), then its kernel, then records itself."""

# The class and its operations refer to each other; starting from the class resolves that.
import gradten._tensor  # noqa: F401
