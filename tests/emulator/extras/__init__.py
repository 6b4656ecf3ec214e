"""More of the names of `cupy`: each module here has a dict `NAMES`."""
