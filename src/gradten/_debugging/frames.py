"""Finding the line of the user's code that the library is working for."""

from __future__ import annotations

import linecache
import sys
from types import FrameType
from typing import NamedTuple

from gradten._core.boundary import is_internal


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        source = linecache.getline(self.file, self.number).strip()
        return f"{self.file}:{self.number}" + (f": {source}" if source else "")


def user_line() -> Line:
    """The innermost line on the stack that is not the library's."""
    frame: FrameType = sys._getframe()
    while is_internal(frame) and frame.f_back:
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno)
