"""This process's rank, for code that must not start MPI. Importing `job` would, at the exit."""

rank: int | None = None
"""`None` until the process has joined a job of several ranks."""
