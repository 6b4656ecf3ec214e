"""Declaring a kernel's job, packing it in Python and reading it in compiled code."""

import ast
from importlib.resources import files

import numpy as np
import pytest
from numba.core.errors import TypingError

from gradten._backend.cpu import compiler, kernels, pool
from gradten._backend.windows import Track

# A kernel that writes each field of its job into the result.
ECHO = """
from gradten._backend.protocol import Array
from gradten._backend.windows import Track

from .lanes import load_element, store_element
from .memory import data_of, size_of
from .records import Job
from .target import ITEMSIZE

class Base(Job):
    number: int
    track: Track
    result: Array

class EchoJob(Base):
    flag: bool
    fraction: float
    x: Array | None

def echo(job: EchoJob, start: int, stop: int) -> None:
    first = load_element(data_of(job.x)) + size_of(job.x, -1) if job.x else -1.0
    numbers = float(job.number), float(job.track.stride), float(job.flag), job.fraction, first
    for i in range(start, stop):
        store_element(data_of(job.result) + i * ITEMSIZE, numbers[i])

def misspelt(job: EchoJob, start: int, stop: int) -> None:
    store_element(data_of(job.result), job.fractoin)
"""
TRACK = Track(size=10, taps=11, stride=12, padding=13, dilation=14, windows=15)


def launcher(dtype="float32", **fixed):
    return pool.launcher(compiler.load_source(ECHO, dtype).echo, items=5, grain=1, **fixed)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_each_field_arrives_under_its_name(dtype):
    result, x = np.zeros(5, dtype), np.full(3, 100, dtype)
    run = launcher(dtype, fraction=0.25, track=TRACK)
    run(x=x, flag=True, result=result, number=-7)
    assert result.tolist() == [-7, 12, 1, 0.25, 103]
    run(8, result, False, None)
    assert result.tolist() == [8, 12, 0, 0.25, -1]


def test_a_wrong_or_missing_name_is_refused():
    with pytest.raises(TypeError, match="no field 'fractoin'"):
        launcher(fractoin=0.25)
    run = launcher(number=1, track=TRACK, flag=True, fraction=0.25)
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'x'"):
        run(result=np.zeros(5, "float32"))
    with pytest.raises(TypingError, match="fractoin"):
        compiler.address(compiler.load_source(ECHO).misspelt)


def test_kernel_modules_import_one_another_relatively():
    """An absolute import would give a float64 kernel the tools for float32."""
    sources = [file for file in files(kernels).iterdir() if file.name.endswith(".py")]
    assert len(sources) > 10
    for file in sources:
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                assert "cpu.kernels" not in ast.unparse(node), file.name
