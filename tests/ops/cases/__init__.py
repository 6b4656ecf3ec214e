"""The rows of the operation table, a module for each family; see `tests/ops/table.py`."""
