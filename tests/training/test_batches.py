"""`gt.data.batches`. Its static types are in `typing_tests/programs/training.py`."""

from itertools import islice

import numpy as np
import pytest

import gradten as gt
from gradten.data import batches
from tests.ops.running import a_gpu


def rows(loader):
    return [batch.tolist() for batch in loader]


def test_in_order():
    x = gt.arange(5)
    assert rows(batches(x, batch_size=2, shuffle=False)) == [[0, 1], [2, 3], [4]]
    assert rows(batches(x, batch_size=2, shuffle=False, drop_last=True)) == [[0, 1], [2, 3]]
    assert rows(batches(x, batch_size=9, shuffle=False)) == [[0, 1, 2, 3, 4]]


def test_each_epoch_has_each_row_once_and_the_seed_decides_the_order():
    one, same, other = (
        batches(gt.arange(1001), batch_size=2, generator=gt.Generator(seed)) for seed in (1, 1, 2)
    )
    first, second = rows(one), rows(one)
    assert len(first) == len(one) == 501
    assert sorted(np.hstack(first)) == sorted(np.hstack(second)) == list(range(1001))
    assert [rows(same), rows(same)] == [first, second]
    assert second != first != rows(other)


def test_a_loop_that_was_left_is_not_taken_up_again():
    loader = batches(gt.arange(100), batch_size=50, generator=gt.Generator(0))
    assert next(iter(loader)).tolist() != next(iter(loader)).tolist()
    assert len(rows(loader)) == 2


def test_sources_of_every_kind_stay_aligned(tmp_path):
    mapped = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", ">i2", (2, 7))
    mapped[:] = np.arange(7)
    with a_gpu() as device:
        x = gt.arange(7.0).expand(3, 7).named("feature", "example").to(gt.bfloat16)
        for a, b, c in batches(x, gt.arange(7, device=device), mapped, batch_size=3, dim=-1):
            assert a[2].tolist() == b.tolist() == c[1].tolist()
            assert (a.names, a.dtype, b.device, c.dtype) == (x.names, x.dtype, device, gt.int16)
        moved = next(iter(batches(x, mapped, batch_size=3, dim=1, device=device)))
        assert [each.device for each in moved] == [device, device]


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize(("total", "size"), [(17, 2), (13, 2), (12, 2), (7, 1), (800, 1)])
def test_shards_share_each_joint_batch(total, size, drop_last):
    def loader(**options):
        return batches(gt.arange(total), generator=gt.Generator(0), drop_last=drop_last, **options)

    shards = [loader(batch_size=size, shard=(rank, 3)) for rank in range(3)]
    joint = [sorted(np.hstack(parts)) for parts in zip(*map(rows, shards), strict=True)]
    whole = rows(loader(batch_size=3 * size))
    if len(whole[-1]) < 3:  # Too few to give each rank a row.
        whole[-2:] = [whole[-2] + whole[-1]]
    assert joint == [sorted(batch) for batch in whole]
    assert len(shards[0]) == len(whole)


def test_shards_outside_a_job_agree_without_a_seed_and_whichever_is_looked_at():
    shards = [batches(np.arange(101), batch_size=4, shard=(rank, 3)) for rank in range(3)]
    for _ in range(3):
        next(iter(shards[1]))
    assert sorted(np.hstack([np.hstack(rows(each)) for each in shards])) == list(range(101))


def by_next(loader):
    next(iter(loader))


def by_break(loader):
    for _ in loader:
        break


def by_a_held_iterator(loader):
    loop = iter(loader)
    next(loop)
    return loop


def at_three(loader):
    list(islice(loader, 3))


@pytest.mark.parametrize("look", [by_next, by_break, by_a_held_iterator, at_three])
def test_a_look_costs_no_epoch(look):
    loader, epochs = batches(gt.arange(20), batch_size=2), []
    while loader.epoch < 2:
        held = look(loader), look(loader)
        epochs.append(sorted(np.hstack(rows(loader))))
        del held
    assert epochs == [list(range(20))] * 2


def test_looks_at_the_only_batch_cost_no_epoch():
    loader = batches(gt.arange(3), batch_size=3)
    by_next(loader), by_break(loader), by_break(loader)
    assert (len(rows(loader)), loader.epoch) == (1, 1)


@pytest.mark.parametrize(("steps", "loops"), [(5, 5), (10, 3)])
def test_loops_that_are_always_cut_short_add_up_to_epochs(steps, loops):
    loader, seen = batches(gt.arange(100), batch_size=10), []
    while loader.epoch < 2:
        seen.append(tuple(np.hstack(rows(islice(loader, steps)))))
    # The next loop finds that the epoch is over, since the last one might have gone on.
    assert len(set(seen)) == len(seen) == loops


def resumed_from(loader):
    other = batches(gt.arange(20), batch_size=2)
    other.load_state_dict(loader.state_dict())
    return other


@pytest.mark.parametrize("look", [by_next, by_break, by_a_held_iterator])
@pytest.mark.parametrize("taken", [1, 4, 10])
def test_looks_before_saving_and_after_loading_leave_resuming_exact(look, taken):
    loader = batches(gt.arange(20), batch_size=2)
    look(loader)
    loop = iter(loader)
    list(islice(loop, taken))
    by_next(loader)
    other = resumed_from(loader)
    if taken < len(loader):
        look(other), look(other)
    assert [rows(other), rows(other)] == [rows(loop), rows(loader)]


def test_a_state_taken_after_a_look_resumes_a_whole_epoch_and_after_a_break_the_rest():
    loader = batches(gt.arange(20), batch_size=2)
    by_next(loader)
    assert rows(resumed_from(loader)) == rows(loader)
    by_break(loader)
    assert len(rows(resumed_from(loader))) == 9


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("batches(batch_size=2)", "nothing to batch"),
        ("batches(x, 2, batch_size=2)", "batch_size by keyword"),
        ("batches([1, 2], batch_size=2)", "tensors or NumPy arrays, got list"),
        ("batches(np.array(['a']), batch_size=2)", "no gradten dtype"),
        ("batches(x[0], batch_size=2)", "no dim 0"),
        ("batches(x[:0], batch_size=2)", "no batch: 0 rows"),
        ("batches(x, batch_size=6, drop_last=True)", "5 rows, of 6 needed"),
        ("batches(x, np.zeros(4), batch_size=2)", "differ: 5 and 4"),
        ("batches(x, batch_size=2.0)", "must be an int"),
        ("batches(x, batch_size=True)", "must be an int"),
        ("batches(x, batch_size=2, shuffle='no')", "shuffle must be True or False"),
        ("batches(x, batch_size=2, generator=0)", "must be a gt.Generator"),
        ("batches(x, batch_size=2, device='tpu')", "no device"),
        ("batches(x, batch_size=2, shard=(2, 2))", "a rank and a greater count"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(gt.TensorError, match=words):
        eval(call, {"batches": batches, "np": np, "x": gt.arange(5)})
