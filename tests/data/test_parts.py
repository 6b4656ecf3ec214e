"""Datasets, samplers and collation. `tests/conformance/test_data.py` compares them with PyTorch."""

from collections import OrderedDict, namedtuple
from dataclasses import dataclass

import numpy as np
import pytest

import gradten as gt
from gradten.utils import data
from gradten.utils.data import DataLoader, default_collate
from tests.data.samples import Uneven, epoch, plain
from tests.ops.running import a_gpu

Pair = namedtuple("Pair", "x y")


@dataclass(frozen=True)
class Example:
    x: object
    name: str

    def __post_init__(self):
        assert isinstance(self.name, str)


def test_collation_keeps_the_structure_the_names_and_the_dtypes():
    def item(i):
        return OrderedDict(
            pair=Pair(gt.full((2,), i, dtype=gt.bfloat16).named("feature"), np.uint8(i)),
            record=Example(np.full(300, i, ">f4"), f"n{i}"),
            numbers=(i, i / 2, i > 0, i or 0.5),
        )

    batch = default_collate([item(0), item(1)])
    assert (type(batch), type(batch["pair"]), batch["record"].name) == (
        OrderedDict,
        Pair,
        ["n0", "n1"],
    )
    assert (batch["pair"].x.names, plain(batch["pair"])) == (
        (None, "feature"),
        [[[0, 0], [1, 1]], [0, 1]],
    )
    assert batch["record"].x.tolist() == [[0] * 300, [1] * 300]
    assert plain(batch["numbers"]) == [[0, 1], [0, 0.5], [False, True], [0.5, 1]]
    found = [x.dtype for x in (*batch["pair"], batch["record"].x, *batch["numbers"])]
    assert found == [gt.bfloat16, gt.uint8, gt.float32, gt.int64, gt.float64, gt.bool, gt.float64]


@pytest.mark.parametrize("size", [3, 30_000])
def test_a_batch_has_memory_of_its_own(size):
    x, array = gt.zeros(size), np.zeros(size)
    batches = [default_collate([(x, array)]) for _ in range(2)]
    batches[0][0].add_(1), batches[0][1].add_(1)
    assert [each.sum().item() for each in (x, array, *batches[1])] == [0] * 4


@pytest.mark.parametrize(
    ("good", "bad", "words"),
    [
        ({"a": [gt.zeros(2)]}, {"a": [gt.zeros(3)]}, r"items 4 and 5 .* at \['a'\]\[0\]"),
        (Pair(np.zeros(2), 0), Pair(np.zeros(3), 0), r"item 5\.x +float64\[3\]"),
        (gt.zeros(time=2), gt.zeros(feature=2), "items 4 and 5 do not match"),
        (np.zeros(2), np.zeros(2, "f4"), "convert the items to one dtype"),
        ({"a": 1}, {"a": 1, "b": 2}, r"item 5 +dict with the keys \['a', 'b'\]"),
        ([1, 2], [1], "differ in length"),
        ({"a": 1}, {"a": None}, r"item 5\['a'\] +NoneType"),
        (1, 2**63, "item 5 does not fit int64"),
        (object(), object(), "item 4 is of type object"),
        (np.zeros(1, "u2"), np.zeros(1, "u2"), "item 4: NumPy's uint16"),
        (np.zeros(1), np.ma.masked_all(1), "item 5: the array has masked values"),
    ],
)
def test_a_mismatch_names_the_items_and_the_key(good, bad, words):
    with pytest.raises(gt.TensorError, match=words):
        next(iter(DataLoader([good] * 5 + [bad], batch_sampler=[[4, 5]])))


def test_tensor_datasets_give_the_same_batches_by_rows_and_by_items():
    with a_gpu() as device:
        x = gt.arange(12.0, device=device).view(6, 2).named("example", "feature")
        whole = data.TensorDataset(x, gt.arange(6, device=device))
        part = data.Subset(data.Subset(whole, gt.tensor([5, 3, 1, 0])), [2, 0, 1])
        for dataset in (part, list(part), data.ConcatDataset([part])):
            first, second = DataLoader(dataset, 2)
            assert plain([first, second]) == [[[[2, 3], [10, 11]], [1, 5]], [[[6, 7]], [3]]]
            assert (first[0].names, first[0].device) == ((None, "feature"), device)


def test_gradients_reach_a_dataset_in_the_same_process():
    x = gt.ones(3, 2, requires_grad=True)
    for dataset in (data.TensorDataset(x), [(row,) for row in x]):
        next(iter(DataLoader(dataset, 2)))[0].sum().backward()
    assert x.grad.tolist() == [[2, 2], [2, 2], [0, 0]]


def test_a_dry_run_loads_types_and_costs_no_epoch():
    loader = DataLoader(data.TensorDataset(gt.zeros(5, 3)), 2, shuffle=True, num_workers=2)
    with gt.dry_run():
        assert [x.shape for (x,) in loader] == [(2, 3), (2, 3), (1, 3)]
    assert loader.epoch == 0


def test_a_compiled_function_takes_no_batch_for_a_constant():
    loader = DataLoader(range(1000), shuffle=True, generator=gt.Generator(0))
    function = gt.compile(lambda x: x + next(iter(loader)))
    with pytest.warns(Warning, match="it loads batches"):
        assert len({function(gt.tensor([0])).item() for _ in range(4)}) == 4


def test_seeding_decides_the_order_whenever_it_is_done():
    one, other = (DataLoader(range(50), 50, shuffle=True) for _ in range(2))
    runs = []
    for seed in (3, 3, 4):
        gt.manual_seed(seed)
        runs.append([epoch(one), epoch(other), epoch(one)])
    assert runs[0] == runs[1] != runs[2]
    assert len(set(map(str, runs[0]))) == 3


def test_random_samplers():
    generator = gt.Generator(0)
    drawn = list(data.RandomSampler(range(5), num_samples=12, generator=generator))
    assert (sorted(drawn[:5]), sorted(drawn[5:10]), len(drawn)) == ([*range(5)], [*range(5)], 12)
    for sampler, shares in [
        (data.RandomSampler(range(4), True, 8000, generator), [0.25] * 4),
        (
            data.WeightedRandomSampler(gt.tensor([1, 0, 3]), 8000, generator=generator),
            [0.25, 0, 0.75],
        ),
    ]:
        np.testing.assert_allclose(np.bincount(list(sampler)) / len(sampler), shares, atol=0.02)
    assert sorted(data.WeightedRandomSampler([1e-9, 0, 5, 1], 3, replacement=False)) == [0, 2, 3]
    parts = data.random_split(range(20), [0.5, 0.3, 0.2], generator)
    assert (
        sorted(x for part in parts for x in part) == [*range(20)] != [x for p in parts for x in p]
    )


def test_the_ranks_share_each_epoch():
    samplers = [data.DistributedSampler(range(12), 3, rank) for rank in range(3)]
    first = [list(each) for each in samplers]
    samplers[0].set_epoch(1)
    assert sorted(np.hstack(first)) == [*range(12)]
    assert list(samplers[0]) != first[0]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("DataLoader(3)", "must have __getitem__ or __iter__, got int"),
        ("DataLoader(x for x in 'ab')", "used up after one epoch"),
        ("DataLoader('ab', 0)", "batch_size must be at least 1"),
        ("DataLoader('ab', 2.0)", "must be an int"),
        ("DataLoader('ab', shuffle='no')", "shuffle must be True or False"),
        ("DataLoader('ab', shuffle=True, sampler=[0])", "both choose the order"),
        ("DataLoader('ab', 2, batch_sampler=[[0]])", "leave out batch_size"),
        ("DataLoader('ab', None, drop_last=True)", "drop_last needs a batch_size"),
        ("DataLoader('ab', num_workers=-1)", "num_workers must be at least 0"),
        ("DataLoader('ab', timeout=-1)", "timeout must be"),
        ("DataLoader('ab', collate_fn=3)", "must be a function"),
        ("DataLoader('ab', generator=0)", "must be a gt.Generator"),
        ("DataLoader('ab', multiprocessing_context='thread')", "must be a context"),
        ("DataLoader([], shuffle=True)", "the dataset is empty"),
        ("DataLoader(Dataset())", "define __len__ in Dataset"),
        ("DataLoader(stream, shuffle=True)", "takes no shuffle"),
        ("len(DataLoader(stream))", "Uneven has no length"),
        ("list(DataLoader('ab', batch_sampler=[0]))", "must give lists of indices"),
        ("setattr(DataLoader('ab'), 'batch_size', 2)", "cannot be changed"),
        ("TensorDataset(gt.zeros(2), gt.zeros(3))", "TensorDataset: .* differ: 2 and 3"),
        ("TensorDataset([1])", "expected tensors, got list"),
        ("StackDataset('ab', 'c')", "differ in length"),
        ("ConcatDataset([stream])", "use ChainDataset"),
        ("ConcatDataset(['ab'])[-3]", "out of range"),
        ("random_split('abc', [1, 1])", "add up to the dataset's 3 items"),
        ("WeightedRandomSampler([1, -1], 1)", "weight 1 is -1"),
        ("WeightedRandomSampler([1, 0], 2, False)", "1 of the weights are positive"),
        ("DistributedSampler('ab', 2, 2)", "rank must be below"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(gt.TensorError, match=words):
        eval(call, {**vars(data), "gt": gt, "stream": Uneven()})
