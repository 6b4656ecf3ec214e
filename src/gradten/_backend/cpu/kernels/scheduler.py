"""Sharing a job's tasks between the caller and the pool's workers.

Handing work to a Python thread takes longer than a pointwise kernel over a megabyte does. So
workers stay in native code, and meet the caller on a board of int64 words, through sequentially
consistent atomics. An idle worker polls for a short while, yielding its core to any thread that
wants it (such as BLAS's), and then sleeps on a lock.

The caller never waits for a worker to arrive: it takes whatever tasks are left.
"""

from gradten._backend.cpu.kernels.bridge import compiled
from gradten._backend.cpu.kernels.memory import (
    atomic_load,
    call_address,
    exchange,
    fetch_add,
    word,
)

# The board. `pool` fills in the first five words: three C functions, and two numbers.
YIELD, ACQUIRE, RELEASE, THREADS, POLLS = range(5)
OWNED, JOB, TEAM, SERIAL, STOPPED = range(8, 13)
OPEN = 16  # The serial number of the job that workers may join, or 0.
INSIDE = 24  # How many workers may be reading the job.
# From here each thread has a seat, on a cache line of its own. The caller's is the first.
SEATS, SEAT = 32, 8
LOCK, WORKSPACE, ASLEEP, NEXT_TASK = range(4)


@compiled
def work(board: int, me: int, workspace: int) -> None:
    """Do this thread's share, which its cache may hold from the last job, and then the others'."""
    job, team = word(board, JOB), word(board, TEAM)
    items, grain = word(job, 1), word(job, 2)
    tasks = (items + grain - 1) // grain
    for turn in range(team):
        owner = (me + turn) % team
        end = (owner + 1) * tasks // team
        while True:
            task = fetch_add(board, SEATS + owner * SEAT + NEXT_TASK, 1)
            if task >= end:
                break
            stop = min(items, (task + 1) * grain)
            call_address(word(job, 0), job, task * grain, stop, workspace)


@compiled
def wake(board: int, team: int) -> None:
    for seat in range(SEATS + SEAT, SEATS + team * SEAT, SEAT):
        if atomic_load(board, seat + ASLEEP) and exchange(board, seat + ASLEEP, 0):
            call_address(word(board, RELEASE), word(board, seat + LOCK))


def launch(board: int, job: int, workspace: int) -> int:
    """Run a job to its end; alone, if it is short or another Python thread has the workers."""
    items, grain = word(job, 1), word(job, 2)
    tasks = (items + grain - 1) // grain
    team = min(word(board, THREADS), tasks // 2)
    if team < 2 or exchange(board, OWNED, 1):
        return call_address(word(job, 0), job, 0, items, workspace)
    exchange(board, JOB, job)
    exchange(board, TEAM, team)
    for member in range(team):
        exchange(board, SEATS + member * SEAT + NEXT_TASK, member * tasks // team)
    exchange(board, OPEN, fetch_add(board, SERIAL, 1) + 1)
    wake(board, team)
    work(board, 0, workspace)
    exchange(board, OPEN, 0)
    patience = 2048  # A worker's last task mostly ends sooner than a system call would.
    while atomic_load(board, INSIDE):
        patience -= 1
        if patience < 0:
            call_address(word(board, YIELD))
    exchange(board, OWNED, 0)
    return 0


def serve(board: int, me: int) -> int:
    """A worker's whole life."""
    seat, seen, idle = SEATS + me * SEAT, 0, 0
    while not atomic_load(board, STOPPED):
        serial = atomic_load(board, OPEN)
        if serial != 0 and serial != seen:
            # The job may have closed since. Once inside, whichever is open cannot end unseen.
            fetch_add(board, INSIDE, 1)
            seen = atomic_load(board, OPEN)
            if seen and me < word(board, TEAM):
                work(board, me, word(board, seat + WORKSPACE))
                idle = 0
            fetch_add(board, INSIDE, -1)
        elif idle < word(board, POLLS):
            idle += 1
            call_address(word(board, YIELD))
        else:
            exchange(board, seat + ASLEEP, 1)
            # `halt` may have looked at the flag already. Whoever clears it releases the lock.
            if not (atomic_load(board, STOPPED) and exchange(board, seat + ASLEEP, 0)):
                call_address(word(board, ACQUIRE), word(board, seat + LOCK), 1)
            idle = 0
    return 0


def halt(board: int) -> int:
    """Make every `serve` return. The board still runs jobs, on the caller alone."""
    exchange(board, STOPPED, 1)
    wake(board, word(board, THREADS))
    return 0
