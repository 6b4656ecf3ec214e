"""A `DataLoader` goes on from a saved state as the loader that saved it does."""

import random
from itertools import islice

import numpy as np
import pytest

import gradten as gt
from gradten.utils import data
from gradten.utils.data import DataLoader
from tests.data.samples import Noisy, Uneven, epoch

ITEMS = range(10)


class GlobalShuffle:
    def __iter__(self):
        return iter(np.random.permutation(10).tolist())


class OwnDraws:
    def __init__(self):
        self.rng = random.Random()

    def __iter__(self):
        return (self.rng.randrange(10) for _ in ITEMS)


class CountsEpochs:
    def __init__(self):
        self.epoch = 0

    def __iter__(self):
        self.epoch += 1
        return iter(np.random.default_rng(self.epoch).permutation(10))


def seed_worker(id):
    np.random.seed(gt.initial_seed() % 2**32)
    random.seed(gt.initial_seed())


def resume(make, taken, folder, make_other=None):
    """The rest of an epoch and the next one: from the first loader, and from one that loads it."""
    loader = make()
    epoch(loader)
    loop = iter(loader)
    list(islice(loop, taken))
    gt.Checkpoint(loader=loader).save(folder / "run.safetensors")
    expected = [epoch(loop), epoch(loader)]
    gt.manual_seed(99), np.random.seed(99), random.seed(99)
    other = (make_other or make)()
    gt.Checkpoint(loader=other).load(folder / "run.safetensors")
    found = [epoch(other), epoch(other)]
    assert other.epoch == loader.epoch == 3
    return expected, found


@pytest.mark.parametrize("taken", [0, 1, 3, 4])
@pytest.mark.parametrize(
    "sampler",
    [
        lambda: data.RandomSampler(ITEMS),
        lambda: data.RandomSampler(ITEMS, generator=gt.Generator()),
        lambda: data.WeightedRandomSampler([1] * 10, 10),
        lambda: data.SubsetRandomSampler(ITEMS),
        OwnDraws,
        CountsEpochs,
    ],
)
def test_samplers(sampler, taken, tmp_path):
    expected, found = resume(lambda: DataLoader(ITEMS, 3, sampler=sampler()), taken, tmp_path)
    assert found == expected
    assert len(found[0]) == 4 - taken


def test_a_sampler_that_shuffles_by_a_global_generator(tmp_path):
    expected, found = resume(lambda: DataLoader(ITEMS, 3, sampler=GlobalShuffle()), 2, tmp_path)
    assert found[0] == expected[0]


@pytest.mark.parametrize(
    ("options", "workers_after"),
    [
        ({"shuffle": True}, 3),
        ({"shuffle": True, "worker_init_fn": seed_worker}, 2),
        ({"shuffle": True, "worker_init_fn": seed_worker, "persistent_workers": True}, 2),
    ],
)
def test_workers_repeat_their_random_numbers(options, workers_after, tmp_path):
    makers = [
        lambda workers=workers: DataLoader(Noisy(), 2, num_workers=workers, **options)
        for workers in (2, workers_after)
    ]
    expected, found = resume(makers[0], 3, tmp_path, makers[1])
    assert found == expected


def test_a_sampler_is_resumed_behind_the_workers_that_ran_ahead(tmp_path):
    def make():
        return DataLoader(ITEMS, 2, sampler=OwnDraws(), num_workers=1)

    expected, found = resume(make, 1, tmp_path)
    assert found == expected


@pytest.mark.parametrize(("workers", "taken"), [(0, 2), (2, 3), (2, 8)])
def test_streams(workers, taken, tmp_path):
    expected, found = resume(lambda: DataLoader(Uneven(), num_workers=workers), taken, tmp_path)
    assert found == expected


def test_one_ranks_state_resumes_another():
    def make(rank):
        return DataLoader(ITEMS, sampler=data.DistributedSampler(ITEMS, 2, rank))

    first, second, resumed = make(0), make(1), make(1)
    first.sampler.set_epoch(4), second.sampler.set_epoch(4)
    list(islice(first, 2))
    resumed.load_state_dict(first.state_dict())
    assert epoch(resumed) == epoch(second)[2:]


def test_a_look_costs_no_epoch_and_is_not_resumed():
    loader, other = (DataLoader(range(40), 4, shuffle=True) for _ in range(2))
    first, second = next(iter(loader)), next(iter(loader))
    assert first.tolist() != second.tolist()
    other.load_state_dict(loader.state_dict())
    assert (epoch(other), other.epoch) == (epoch(loader), 1)


def test_an_order_that_cannot_be_repeated_is_refused():
    indices = list(ITEMS)
    loader = DataLoader(ITEMS, 2, sampler=indices)
    list(islice(loader, 2))
    indices.reverse()
    loader.load_state_dict(loader.state_dict())
    with pytest.raises(gt.StateError, match="other indices than in the run that was saved"):
        epoch(loader)


@pytest.mark.parametrize(
    ("saved", "loading", "change", "words"),
    [
        (DataLoader(ITEMS, 2), DataLoader(ITEMS, 3), {}, "batch_size +expected 3, got 2"),
        (DataLoader(ITEMS), DataLoader("ab"), {}, "rows +expected 2, got 10"),
        (DataLoader(Uneven()), DataLoader(Uneven(), num_workers=2), {}, "streams +expected 2"),
        (DataLoader(ITEMS), DataLoader(ITEMS), {"sampling": gt.zeros(2)}, "sampling +is not what"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(saved, loading, change, words):
    with pytest.raises(gt.StateError, match=words):
        loading.load_state_dict(saved.state_dict() | {"epoch": gt.tensor(5)} | change)
    assert loading.epoch == 0
