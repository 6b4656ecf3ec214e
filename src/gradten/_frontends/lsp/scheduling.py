"""When each open document is analysed, and what becomes of an analysis that an edit overtakes."""

from __future__ import annotations

import asyncio
import gc
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Protocol, TypeVar

from gradten._checker import Cancelled
from gradten._frontends.lsp.buffers import Buffer
from gradten._frontends.lsp.diagnostics import Shown, diagnose, due_to_callers
from gradten._frontends.lsp.files import Analysis, Files

_T = TypeVar("_T")

_QUICK_SECONDS = 0.1
"""A document whose callers take longer to check is first checked without them."""


class Listener(Protocol):
    def show_diagnostics(self, buffer: Buffer, shown: list[Shown]) -> None: ...

    def show_fault(self, buffer: Buffer, error: Exception) -> None: ...

    def refresh_hints(self) -> None: ...


class Scheduler:
    """The methods are for the event loop. Only the one worker thread touches the `Files`."""

    def __init__(self, files: Files, listener: Listener) -> None:
        self._files, self._listener = files, listener
        self._worker = ThreadPoolExecutor(1)
        self._buffers: dict[str, Buffer] = {}
        self._analyses: dict[str, Analysis] = {}
        self._seconds: dict[str, float] = {}
        self._pending: dict[str, asyncio.Event] = {}
        """The documents whose analyses may be out of date, the most urgent one last."""
        self._cancel = threading.Event()
        self._task: asyncio.Task[None] | None = None

    def put(self, buffer: Buffer) -> None:
        if self._buffers.get(buffer.path) != buffer:
            self._buffers[buffer.path] = buffer
            self.check_again()
            self._hurry(buffer.path)

    def remove(self, path: str) -> None:
        for table in (self._buffers, self._analyses, self._seconds):
            table.pop(path, None)
        self._settle(path)
        self.check_again()

    def check_again(self, is_relisted: bool = False) -> None:
        """Something has changed. `is_relisted` tells that files may have come or gone."""
        self._cancel.set()
        if is_relisted:
            self._worker.submit(self._files.list_again)
        for path in self._buffers:
            self._pending.setdefault(path, asyncio.Event())
        if not self._task or self._task.done():
            self._task = asyncio.create_task(self._work())

    def stop(self) -> None:
        self._pending.clear()
        self._cancel.set()

    async def analysis(self, path: str) -> Analysis | None:
        """The analysis of a document as it is now, once there is one."""
        if path in self._pending:
            self._hurry(path)
            await self._pending[path].wait()
        return self._analyses.get(path)

    async def in_worker(self, work: Callable[[Files], _T]) -> _T:
        buffers = dict(self._buffers)

        def with_buffers() -> _T:
            self._files.buffers = buffers
            return work(self._files)

        return await asyncio.wrap_future(self._worker.submit(with_buffers))

    def _hurry(self, path: str) -> None:
        self._pending[path] = self._pending.pop(path)

    def _settle(self, path: str) -> None:
        if waiting := self._pending.pop(path, None):
            waiting.set()

    async def _work(self) -> None:
        gc.disable()  # The garbage of an analysis is collected once its answer has been sent.
        while self._pending:
            path, self._cancel = next(reversed(self._pending)), threading.Event()
            try:
                await self._update(self._buffers[path])
            except Cancelled:
                continue
            except Exception as error:
                if self._cancel.is_set():
                    continue
                self._analyses.pop(path, None)
                self._listener.show_fault(self._buffers[path], error)
            self._settle(path)
        gc.enable()

    async def _update(self, buffer: Buffer) -> None:
        path, cancel, old = buffer.path, self._cancel, self._analyses.get(buffer.path)
        callers = await self._step(lambda files: files.callers(path))
        is_current = await self._step(lambda files: old and files.is_current(old, callers))
        if is_current:
            return
        is_edited = not old or old.document.buffer != buffer
        analyse = partial(Files.analyse, path=path, cancel=cancel)
        if callers and is_edited and self._seconds.get(path, _QUICK_SECONDS) >= _QUICK_SECONDS:
            alone = await self._step(partial(analyse, callers=[]))
            shown = diagnose(alone)
            taken = [own.diagnostic.range for own in shown]
            carried = due_to_callers(old, alone.document) if old else ()
            shown += [own for own in carried if own.diagnostic.range not in taken]
            self._listener.show_diagnostics(buffer, shown)
        start = time.perf_counter()
        self._analyses[path] = new = await self._step(partial(analyse, callers=callers))
        self._seconds[path] = time.perf_counter() - start
        self._listener.show_diagnostics(buffer, diagnose(new))
        if not is_edited:  # After an edit, the editor asks for the hints by itself.
            self._listener.refresh_hints()

    async def _step(self, work: Callable[[Files], _T]) -> _T:
        """The result of some work, unless anything has changed in the meantime."""
        result = await self.in_worker(work)
        if self._cancel.is_set():
            raise Cancelled
        return result
