"""This process's rank, for code that must not import `job`, whose exit handler may start MPI."""

rank: int | None = None
"""`None` until the process has joined a job of several ranks."""
