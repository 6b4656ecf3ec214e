"""Gradients, the state of modules, the steps of optimisers, and exchanges among ranks."""
