"""Pointwise formulas and their derivatives, written once and rendered by each back end."""
