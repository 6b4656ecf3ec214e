"""The calls that `operations.py` times: the table of test cases, made larger."""
