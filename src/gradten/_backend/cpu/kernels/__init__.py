"""The CPU's compiled kernels, in the subset of Python that Numba compiles.

A *job* is one run of a kernel. Its work is divided into numbered *items*, such as rows, and the
threads of `pool` share the items out. So a kernel takes a job and a range of items:

    class DoubleJob(Job):
        size: int
        result: Array
        x: Array

    def double(job: DoubleJob, start: int, stop: int) -> None:
        for row in range(start, stop):
            for i in range(0, job.size, LANES):
                at, count = (row * job.size + i) * ITEMSIZE, job.size - i
                x = load(data_of(job.x) + at, count)
                store(data_of(job.result) + at, x + x, count)

The class is the only declaration of the job's fields. Python code sets them by name:

    kernels = compiler.load_module("doubling", "float32")
    run = pool.launcher(kernels.double, items=rows, grain=pool.grain(size), size=size)
    run(result=y, x=x)

A kernel may take a fourth argument, `workspace`: the address of `pool.WORKSPACE_BYTES` bytes that
only its thread uses. Memory is reached by integer addresses, all strides are in bytes, and nothing
checks bounds.

Every module here is loaded once for each dtype (see `target`). So the modules import one another
only as in `from .lanes import load`, and other code reaches them through `compiler.load_module`.

These modules are the tools that kernels are written with:

    records     jobs, and other records of named fields
    memory      arrays, integers and bytes at addresses
    lanes       SIMD vectors of floats
    stored      vectors of 16-bit floats, widened as they are read
    elementary  `exp`, `log` and similar functions of vectors
    trigonometry, powers, special, series  further such functions, for formulas
    tiles       the walk over arrays of any strides, for copies and formulas
    blocks      small matrix products and copies, built on `registers`
    target      the dtype and the processor that are compiled for
    codegen     the link to Numba and LLVM
"""
