"""What rules are written with, and the table that holds them all."""
