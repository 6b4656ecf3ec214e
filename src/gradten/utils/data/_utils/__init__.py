"""The parts of `DataLoader`.

A loop takes lists of indices from the sampler, through `replay`, which can repeat them after a
load. `fetch` turns each list into a batch, with the help of `collate`. With workers, `pool` hands
the lists to processes that run `worker`, and `transport` carries the batches back.
"""
