"""`%load_ext gradten`. The kernel describes its variables, and another process runs mypy."""
