"""`gt.data.batches`. Its static types are in `typing_tests/programs/training.py`."""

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


@pytest.mark.parametrize(("drop_last", "sizes"), [(False, [6, 6, 3]), (True, [6, 6])])
def test_shards_share_each_joint_batch_equally(drop_last, sizes):
    def loader(**options):
        return batches(gt.arange(17), generator=gt.Generator(0), drop_last=drop_last, **options)

    shards = [loader(batch_size=2, shard=(rank, 3)) for rank in range(3)]
    joint = [
        np.array(parts).T.reshape(-1).tolist() for parts in zip(*map(rows, shards), strict=True)
    ]
    whole = rows(loader(batch_size=6))
    assert joint == [batch[:size] for batch, size in zip(whole, sizes, strict=True)]
    assert len(shards[0]) == len(sizes)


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
