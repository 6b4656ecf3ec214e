"""Finding the Python state that a call depends on, and testing quickly that it is unchanged.

`gt.compile` needs this because a replay runs none of the function's Python code. So does
`@gt.pointwise`, which keeps a function's formula.

- `observer` sees each line that the call runs, and `mentions` lists the names on that line.
- `state` follows those names to the objects that the line can reach, with `namespaces` for
  attributes. It refuses compiled code that `allowed` does not list.
- Each read becomes a *fact* (`facts`), such as "`self.rate` is 0.1".
- `guard` writes one function, the *guard*, that tests all the facts.
"""
