"""Rows for the operations in `_ops/convert/`."""
