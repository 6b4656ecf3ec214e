"""Training steps of many kinds, written once for both libraries. `training_steps.py` times them."""
