"""The rows of the operation table, filed as `_ops/` is; see `tests/ops/table.py`."""
