"""The transforms of `gt.func`, which turn a function on tensors into another.

- `vmap` runs its function in a block of `mapping`, which hands each kernel call to a batching rule
  (`calls`). `crossing` brings tensors and their graph into that block and out of it.
- `derivatives` has `grad`, `vjp` and `jvp`, which use the ordinary graph. `linearity` guards `jvp`.
- `jacobians` maps `vjp` or `jvp` over the unit vectors.
- `nests` walks the tuples, lists and dicts that hold the arguments and results.
"""
