"""One pure function per operation, from its operands' specs to its result's or a refusal.

The plugin and the run time call the same function. Standard library only.
"""
