import pickle
from collections.abc import Callable
from typing import Any, BinaryIO

class Pickler(pickle.Pickler):
    def __init__(
        self,
        file: BinaryIO,
        protocol: int | None = None,
        buffer_callback: Callable[[pickle.PickleBuffer], object] | None = None,
    ) -> None: ...
    def reducer_override(self, obj: Any, /) -> Any: ...
