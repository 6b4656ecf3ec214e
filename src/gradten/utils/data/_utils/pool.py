"""Starting a loader's worker processes, handing them tasks, and ending them."""

from __future__ import annotations

import math
import pickle
import signal
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from importlib import import_module
from itertools import count, cycle, islice
from multiprocessing import util
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from gradten._core.interrupts import uninterrupted
from gradten.errors import ArgumentError, TensorError, WorkerError
from gradten.utils.data._utils import transport, worker
from gradten.utils.data._utils.fetch import END, IDLE, describe_work
from gradten.utils.data._utils.worker import Assignment, Failure, Task

# A loader that is waiting for one worker looks this often, in seconds, whether any has died.
_WATCH = 0.5


class _Parcel:
    """Pickles its contents while a process is spawned, which is when a shared value allows that.

    The bytes are sent afterwards. As an argument of the process, they would block the loader for
    ever if the process died before it had read them.
    """

    def __init__(self, contents: object) -> None:
        self._contents, self.message = contents, b""

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        try:
            self.message = transport.dump_for_spawning(self._contents)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise ArgumentError(
                f"the dataset, collate_fn and worker_init_fn cannot be sent to a worker: {error}",
                remedy="open files and connections on first use, and not in the constructor",
            ).during("DataLoader") from error
        return type(None), ()


class _WorkerHandle:
    """The loader's side of one worker."""

    def __init__(self, id: int, context: Any, assignment: Assignment) -> None:
        self.id, self.sent = id, 0
        self.pending: deque[Task] = deque()
        self.cursor = context.RawArray("q", [IDLE])
        their_tasks, self.tasks = context.Pipe(duplex=False)
        results, their_results = context.Pipe()
        self.channel = transport.Channel(results)
        # A forked copy of these ends would keep a worker from noticing that the loader has gone.
        for end in (self.tasks, results):
            util.register_after_fork(end, type(end).close)
        given = assignment, self.cursor
        self.parcel = None if context.get_start_method() == "fork" else _Parcel(given)
        arguments = id, their_tasks, their_results, self.parcel or given
        self.process = context.Process(
            target=worker.work, args=arguments, name=f"gradten worker {id}", daemon=True
        )
        with their_tasks, their_results:
            self.process.start()

    def post(self, message: bytes) -> None:
        # If the worker has died, waiting for its answer will say so.
        with suppress(OSError):
            self.tasks.send_bytes(message)


def _end(workers: list[_WorkerHandle]) -> None:
    with uninterrupted():
        for each in workers:
            each.post(b"")
            each.tasks.close()
            each.channel.connection.close()
        deadline = time.monotonic() + worker.GRACE
        while workers:
            each = workers.pop()
            each.process.join(max(deadline - time.monotonic(), 0))
            each.process.kill()
            each.process.join()
            each.process.close()
            each.channel.close()


class WorkerPool:
    """A loader's workers. They end at `stop()`, when the pool is collected, or with the program."""

    def __init__(
        self, assignment: Assignment, context: Any, prefetch: int, allocate: transport.Allocator
    ) -> None:
        self._assignment, self._prefetch, self._allocate = assignment, prefetch, allocate
        self._workers: list[_WorkerHandle] = []
        self.timeout = 0.0
        # At exit this runs before `multiprocessing` waits for its processes, and never in a fork.
        self.stop = util.Finalize(self, _end, (self._workers,), exitpriority=10)
        import_module("threadpoolctl")  # Each forked worker would otherwise import it again.
        try:
            for id in range(assignment.workers):
                with uninterrupted():
                    self._workers.append(_WorkerHandle(id, context, assignment))
            for each in self._workers:
                if each.parcel:
                    each.post(each.parcel.message)
                    each.parcel = None
        except BaseException:
            self.stop()
            raise

    def batches_at(
        self, indices: Iterator[Any], loop_seed: int, first: int
    ) -> Generator[Any, None, None]:
        """The batch for each of `indices`, in order. `first` is the number of the first one."""
        self._discard_pending()
        workers = self._workers
        tasks = (Task(loop_seed, number, each) for number, each in enumerate(indices, first))
        turns: deque[_WorkerHandle] = deque()
        for task in islice(tasks, self._prefetch * len(workers)):
            turns.append(workers[task.number % len(workers)])
            self._send(turns[-1], task)
        while turns:
            (batch,) = self._receive(each := turns.popleft())
            for task in islice(tasks, 1):
                turns.append(each)
                self._send(each, task)
            yield batch

    def batches_of_stream(self, loop_seed: int, skipped: int) -> Generator[Any, None, None]:
        """A batch of each worker's stream in turn. The first `skipped` may come as `None`."""
        self._discard_pending()
        workers = self._workers
        streams = worker.hugging_face_streams(self._assignment.fetcher.dataset)
        epochs, numbers = [each.epoch for each in streams], [count() for _ in workers]

        def ask(each: _WorkerHandle) -> None:
            number = next(numbers[each.id])
            is_wanted = number * len(workers) + each.id >= skipped
            self._send(each, Task(loop_seed, number, epochs, is_wanted))

        for each in islice(cycle(workers), self._prefetch * len(workers)):
            ask(each)
        turns = deque(workers)
        while turns:
            if (result := self._receive(each := turns.popleft())) is not END:
                ask(each)
                turns.append(each)
                yield result[0]

    def _discard_pending(self) -> None:
        """Take the answers that an earlier loop over persistent workers did not wait for."""
        for each in self._workers:
            while each.pending:
                self._receive(each)

    def _send(self, each: _WorkerHandle, task: Task) -> None:
        task = task._replace(slot=each.sent % self._prefetch)
        each.sent += 1
        each.pending.append(task)
        each.post(pickle.dumps(tuple(task)))

    def _receive(self, each: _WorkerHandle) -> Any:
        self._wait_for(each)
        try:
            parts = each.channel.receive(self._allocate)
        except (EOFError, ConnectionError):
            self._report_death(each)
        result, task = transport.unpack(parts), each.pending.popleft()
        if isinstance(result, Failure):
            doing = "starting" if result.cursor is None else self._describe(result.cursor, task)
            error = _with_place(result.error, f"raised in worker {each.id} while {doing}")
            try:
                raise error from _RemoteTraceback(f"in worker {each.id}\n{result.traceback}")
            finally:
                del error, result  # The traceback and this frame would keep each other alive.
        return result

    def _wait_for(self, each: _WorkerHandle) -> None:
        connection: Connection = each.channel.connection
        deadline = time.monotonic() + (self.timeout or math.inf)
        while not connection.poll(max(min(deadline - time.monotonic(), _WATCH), 0)):
            for other in self._workers:
                if not other.process.is_alive():
                    self._report_death(other)
            if time.monotonic() >= deadline:
                doing = self._describe(each.cursor[0], each.pending[0])
                each.process.kill()
                reason = f"timed out after {self.timeout} seconds: worker {each.id} was {doing}"
                raise WorkerError(reason, remedy="raise the timeout, or pass 0").during(
                    "DataLoader"
                )

    def _report_death(self, each: _WorkerHandle) -> NoReturn:
        each.process.join(worker.GRACE)
        # The task at fault is the first that has no answer.
        with suppress(EOFError, OSError):
            while each.pending and each.channel.connection.poll():
                each.channel.receive(self._allocate)
                each.pending.popleft()
        code, remedy = each.process.exitcode or 0, None
        how = f"exited with code {code}" if code >= 0 else f"was killed by {_signal_name(-code)}"
        cursor = each.cursor[0] if each.pending else IDLE
        if code == -9:
            remedy = "if the system ran out of memory, lower num_workers or prefetch_factor"
        elif code == 1 and cursor == IDLE:
            remedy = "a spawned worker imports the script: use `if __name__ == '__main__':` there"
        doing = self._describe(cursor, each.pending[0] if each.pending else None)
        error = WorkerError(f"worker {each.id} {how} while {doing}", remedy=remedy)
        raise error.during("DataLoader") from None

    def _describe(self, cursor: int, task: Task | None) -> str:
        assignment, indices = self._assignment, task and task.indices
        return describe_work(cursor, indices, assignment.is_stream, assignment.fetcher.is_batched)


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in set(signal.Signals) else f"signal {number}"


class _RemoteTraceback(Exception):
    """Shows a worker's traceback, as the cause of its error."""


class _Verbatim(str):
    """A `KeyError` prints the `repr` of its argument."""

    __repr__ = str.__str__


def _with_place(error: BaseException, place: str) -> BaseException:
    """Add `place` to the error's message, or as a note if the message cannot be changed."""
    if isinstance(error, StopIteration):
        # Raised as it is, this error would read as the end of the loop.
        error = RuntimeError(repr(error))
    if isinstance(error, TensorError):
        error.remedy = f"{error.remedy}\n  {place}" if error.remedy else place
    elif isinstance(error, OSError) and error.strerror:
        error.strerror += f" ({place})"
    elif len(error.args) < 2 and type(error).__str__ in (BaseException.__str__, KeyError.__str__):
        error.args = (_Verbatim(f"{error} ({place})".lstrip()),)
    else:
        error.add_note(place)
    return error
