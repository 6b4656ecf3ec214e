"""Under --strict, a layer that only some flags use still counts as reached by a loss."""

import argparse

import gradten as gt
from gradten import nn

parser = argparse.ArgumentParser()
parser.add_argument("--extra", action="store_true")
main, extra = nn.Linear(3, 1), nn.Linear(3, 1)
optimizer = gt.optim.SGD([*main.parameters(), *extra.parameters()], lr=0.1)
loss = main(gt.ones(3)).sum()
if parser.parse_args().extra:
    loss = loss + extra(gt.ones(3)).sum()  # silent bug: loss = loss * 2
loss.backward()
optimizer.step()
