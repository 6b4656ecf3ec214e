"""The programs that host gradten: the `gradten` command, notebooks and pytest."""
