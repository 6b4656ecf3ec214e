"""Rules for the operations in `_ops/write/`."""
