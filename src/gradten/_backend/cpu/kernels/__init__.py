"""The parts that compiled kernels are put together from.

Nothing imports these modules. `compiler` joins their text into one self-contained file for each
kernel, following and dropping the imports between them. So they share one namespace, and their
top-level names must all differ.

A kernel is `kernel(job, start, stop)`: `job` is the address of its int64 arguments, and it does
the items from `start` to `stop`. All strides are in bytes. It may take a fourth argument, the
address of `pool.WORKSPACE_BYTES` that only its thread uses.
"""
