"""Finding out which Python state one call of a function depends on.

`observer` sees each line that the call runs, and `mentions` lists the names on that line. `state`
follows those names to the objects that the line can reach, and checks each object against the
lists in `allowed`. `guard` turns what was read into a quick test of whether it is still the same.
"""
