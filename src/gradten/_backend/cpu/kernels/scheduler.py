"""Sharing a job's tasks between the calling thread and the workers of `pool`.

Handing work to a Python thread takes longer than a pointwise kernel over a megabyte does. So the
workers stay in native code, and meet the caller on a `Board` of sequentially consistent atomics.
An idle worker polls for a short while, yielding its core to any thread that wants it (such as
BLAS's), and then sleeps on a lock.

The threads that take part in a job are its *team*. Each has an equal share of the tasks, and helps
with the others' shares when its own is done. So the caller never waits for a worker to arrive.
"""

from .codegen import inline
from .memory import atomic_load, call_address, exchange, fetch_add
from .records import Atomic, Job, Record

# How often an idle worker yields before it sleeps: long enough to bridge the Python code between
# two operations, and well under a millisecond.
IDLE_POLLS = 400
# How often the caller looks for the end of the workers' last tasks before it starts to yield.
# Those tasks mostly end sooner than a system call would.
BUSY_POLLS = 2048


class Board(Record):
    """What all the threads share."""

    yield_core: int
    acquire_lock: int
    release_lock: int
    """The addresses of three C functions."""
    threads: int
    seats: int
    """The address of a `Seat` for each thread. The caller has the first."""
    owned: Atomic
    """Whether some Python thread is using the workers."""
    job: Atomic
    team: Atomic
    launches: Atomic
    open_job: Atomic
    """The serial number of the job that workers may join, or 0."""
    inside: Atomic
    """How many workers may be reading the job."""
    stopped: Atomic


class Seat(Record):
    """The state of one thread."""

    next_task: Atomic
    """The first task of this thread's share that no thread has taken."""
    asleep: Atomic
    lock: Atomic


SEAT_BYTES = Seat.nbytes
seat_at, job_at = Seat.reader(), Job.reader()


@inline
def work(board: Board, thread: int, workspace: int) -> None:
    """Do this thread's share, which its cache may hold from the last job, and then the others'."""
    job, team = job_at(atomic_load(board.job)), atomic_load(board.team)
    items, grain = job.items, job.grain
    tasks = (items + grain - 1) // grain
    for turn in range(team):
        owner = (thread + turn) % team
        seat, end = seat_at(board.seats + owner * SEAT_BYTES), (owner + 1) * tasks // team
        while True:
            task = fetch_add(seat.next_task, 1)
            if task >= end:
                break
            call_address(job.kernel, job, task * grain, min(items, (task + 1) * grain), workspace)


@inline
def wake(board: Board, team: int) -> None:
    for thread in range(1, team):
        seat = seat_at(board.seats + thread * SEAT_BYTES)
        if atomic_load(seat.asleep) and exchange(seat.asleep, 0):
            call_address(board.release_lock, atomic_load(seat.lock))


def launch(board: Board, job: Job, workspace: int) -> None:
    """Run a job to its end; alone, if it is short or another Python thread has the workers."""
    tasks = (job.items + job.grain - 1) // job.grain
    team = min(board.threads, tasks // 2)
    if team < 2 or exchange(board.owned, 1):
        call_address(job.kernel, job, 0, job.items, workspace)
        return
    exchange(board.job, job)
    exchange(board.team, team)
    for thread in range(team):
        exchange(seat_at(board.seats + thread * SEAT_BYTES).next_task, thread * tasks // team)
    exchange(board.open_job, fetch_add(board.launches, 1) + 1)
    wake(board, team)
    work(board, 0, workspace)
    exchange(board.open_job, 0)
    polls = 0
    while atomic_load(board.inside):
        polls += 1
        if polls > BUSY_POLLS:
            call_address(board.yield_core)
    exchange(board.owned, 0)


def serve(board: Board, thread: int, lock: int, workspace: int) -> None:
    """Join each job as a worker, until `halt`. `lock` is held already, so taking it sleeps."""
    seat, seen, polls = seat_at(board.seats + thread * SEAT_BYTES), 0, 0
    exchange(seat.lock, lock)
    while not atomic_load(board.stopped):
        serial = atomic_load(board.open_job)
        if serial != 0 and serial != seen:
            # The job may have closed meanwhile, so it is read again. `launch` does not return
            # while a worker is inside, so the job that is open then stays valid.
            fetch_add(board.inside, 1)
            seen = atomic_load(board.open_job)
            if seen and thread < atomic_load(board.team):
                work(board, thread, workspace)
                polls = 0
            fetch_add(board.inside, -1)
        elif polls < IDLE_POLLS:
            polls += 1
            call_address(board.yield_core)
        else:
            exchange(seat.asleep, 1)
            # `halt` may have passed this seat already. If so, the worker clears its own flag and
            # stays awake. Any other thread that clears the flag also releases the lock.
            if not (atomic_load(board.stopped) and exchange(seat.asleep, 0)):
                call_address(board.acquire_lock, lock, 1)
            polls = 0


def halt(board: Board) -> None:
    """Make every `serve` return. The board still runs jobs, on the caller alone."""
    exchange(board.stopped, 1)
    wake(board, board.threads)
