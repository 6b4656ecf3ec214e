"""Notebook cells as Python text. Every step keeps each line at its number."""
