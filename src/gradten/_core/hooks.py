"""The handle by which a hook is taken out of the dict that holds it."""

from __future__ import annotations

from collections.abc import MutableMapping
from itertools import count
from typing import Any, Self

_next_id = count().__next__


class RemovableHandle:
    """What registering a hook gives. `remove()` ends the hook, and so does the end of a `with`.

    The hook is the entry of `hooks_dict` under the key `id`.

    >>> layer, seen = gt.nn.ReLU(), []
    >>> with layer.register_forward_hook(lambda module, args, output: seen.append(output)):
    ...     _ = layer(gt.ones(1))
    >>> _ = layer(gt.ones(1))
    >>> len(seen)
    1
    """

    def __init__(self, hooks_dict: MutableMapping[int, Any]) -> None:
        self._hooks = hooks_dict
        self.id = _next_id()
        # A dict from a pickle has the keys of another process.
        while self.id in hooks_dict:
            self.id = _next_id()

    def remove(self) -> None:
        """End the hook. A second call does nothing."""
        self._hooks.pop(self.id, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()
