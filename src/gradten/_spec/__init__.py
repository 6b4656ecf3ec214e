"""What is known about a tensor, statically or at run time. Standard library only."""
