"""CUDA source: an entry point that instantiates a template from `kernels/`."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Sequence
from functools import cache
from importlib import resources
from typing import NamedTuple

OPTIONS = ("--std=c++17",)

OLDEST_GPU = 60
"""The least compute capability. Before 6.0, there is no atomic addition of float64."""

# From compute capability 7.0, a kernel can index an `IN_PLACE` argument without first copying it.
_IN_PLACE = """\
#if __CUDA_ARCH__ >= 700
#define IN_PLACE __grid_constant__
#else
#define IN_PLACE
#endif
"""


class ElementType(NamedTuple):
    """How a dtype appears in a kernel."""

    ctype: str
    itemsize: int
    compute: str
    """The dtype that its arithmetic is done in."""
    total: str
    """The dtype that it is summed in."""


ELEMENTS = {
    "float64": ElementType("double", 8, "float64", "float64"),
    "float32": ElementType("float", 4, "float32", "float32"),
    "float16": ElementType("f16", 2, "float32", "float32"),
    "bfloat16": ElementType("bf16", 2, "float32", "float32"),
    "int64": ElementType("i64", 8, "int64", "int64"),
    "int32": ElementType("i32", 4, "int32", "int64"),
    "int16": ElementType("i16", 2, "int16", "int64"),
    "int8": ElementType("i8", 1, "int8", "int64"),
    "uint8": ElementType("u8", 1, "uint8", "int64"),
    "bool": ElementType("bool", 1, "bool", "int64"),
}


def ctype(dtype: str) -> str:
    return ELEMENTS[dtype].ctype


class KernelSource(NamedTuple):
    """One kernel: its symbol, the headers that it needs beside the core, and its definition."""

    name: str
    header: str
    definition: str


def entry_point(
    label: str, header: str, parameters: Sequence[str], body: Iterable[str], threads: int
) -> KernelSource:
    """Define a kernel for blocks of at most `threads`.

    `label` only makes profiles readable. It may be anyone's text, so just its letters and digits
    are used; a digest of the code tells kernels apart.
    """
    lines = "".join(f"  {line}\n" for line in body)
    code = f"({', '.join(parameters)}) {{\n{lines}}}\n"
    digest = hashlib.sha256(f"{threads}{code}".encode()).hexdigest()[:12]
    name = "_".join(["gt", *re.findall("[A-Za-z0-9]+", label[:48]), digest])
    head = f'extern "C" __global__ void __launch_bounds__({threads}) {name}'
    return KernelSource(name, header, (_IN_PLACE if "IN_PLACE" in code else "") + head + code)


def wrap_template(
    label: str, header: str, call: str, parameters: str, threads: int
) -> KernelSource:
    """Define a kernel that hands its `parameters`, in order, to the function `call`."""
    names = re.findall(r"(\w+)(?:, |$)", re.sub("<.*?>", "", parameters))
    return entry_point(label, header, [parameters], [f"{call}({', '.join(names)});"], threads)


def program(sources: Sequence[KernelSource]) -> str:
    """A self-contained translation unit that defines these kernels."""
    headers = dict.fromkeys(["core", *(name for each in sources for name in each.header.split())])
    definitions = dict.fromkeys(source.definition for source in sources)
    return "\n".join([*map(_header, headers), "namespace gt {", *definitions, "}\n"])


@cache
def _header(name: str) -> str:
    return (resources.files(__package__) / "kernels" / f"{name}.cuh").read_text(encoding="ascii")
