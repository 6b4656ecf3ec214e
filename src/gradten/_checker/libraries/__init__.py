"""What the checker knows of libraries. `table.py` says how a model is entered and found."""
