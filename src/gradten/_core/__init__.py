"""What every operation is built on: values, dispatch, views, writes and the autograd graph.

From the bottom up (the import contracts hold this order):

- `interception` lets a block of code see all kernel calls, and `boundary` marks public functions.
- `autograd` has the graph and the backward pass.
- `storage` splits a tensor into its type, a `Meta`, and its data, a `Value`.
- `type_aliases` has the types that the signatures of operations share.
- `size_patterns` runs a rule, or finds its result from that for other sizes.
- `plans` pairs an operation's rule with a kernel for each set of types (kept by `plan_cache`).
- `dispatch.apply` finds the plan, runs the kernel and records the node. Read this module first.
- `arguments`, `checks` and `fusing` are helpers for those who write operations.
- `packing` finds how a view would lie in memory if its root were contiguous.
- `aliases` makes views and detached tensors, and `handles` lists the tensors on one value.
- `places` finds the tensor that a write changes, and `writing` performs the write.
- `view_shortcuts` and `direct_updates` are quicker ways to the most frequent views and writes.
"""
