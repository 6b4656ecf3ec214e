"""The time for a token of SmolLM2 in bfloat16, as a ratio to gradten's own time in float32.

    python benchmarks/decoding.py [--busy] [--threads 1 2] [--tokens 32]

The model is that of `examples/llama.py`, and is downloaded. The exit status is 1 if the two dtypes
disagree, or if a ratio misses the target.
"""

import argparse
import sys
import time
from functools import partial
from importlib import import_module
from pathlib import Path

from timing import best_times, processor

import gradten as gt

MODEL, TARGET = "HuggingFaceTB/SmolLM2-135M-Instruct", 0.65
QUESTION = "Explain in a few paragraphs why the sky is blue."


def decode(model, caches, token: int, count: int) -> None:
    """Write `count` tokens after the prompt, whose keys and values are `caches`."""
    for _ in range(count):
        states, caches = model(gt.tensor([[token]]), caches)
        token = int(model.logits(states[0, -1]).argmax("vocab"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--tokens", type=int, default=32, help="how many are written in a row")
    parser.add_argument("--busy", action="store_true", help="count processor time, on one thread")
    options = parser.parse_args()
    sys.path.append(str(Path(__file__).parent.parent / "examples"))
    llama = import_module("llama")
    chat = llama.pretrained.Chat(llama.Checkpoint(MODEL))
    chat.say("user", QUESTION)
    jobs, chances, missed = [], [], []
    for dtype in gt.bfloat16, gt.float32:
        model = llama.load(MODEL, dtype=dtype)
        states, caches = model(gt.tensor([chat.prompt()]))
        chances.append(model.logits(states[0, -1]).float().softmax("vocab"))
        jobs.append(partial(decode, model, caches, int(chances[-1].argmax()), options.tokens))
    if (gap := float((chances[0] - chances[1]).abs().max())) > 0.1:
        missed.append(f"the probabilities of the first token differ by {gap:.2f}")

    print(f"{processor()}; milliseconds for a token in bfloat16 and in float32, and their ratio")
    clock = time.process_time if options.busy else time.perf_counter
    for threads in [1] if options.busy else options.threads:
        gt.set_num_threads(threads)
        half, single = (1e3 * each / options.tokens for each in best_times(jobs, clock=clock))
        print(f"threads: {threads} {half:8.1f} {single:8.1f} {half / single:6.2f}")
        if half / single > TARGET:
            missed.append(f"with {threads} threads the ratio is above {TARGET}")
    for line in missed:
        print(line)
    return int(bool(missed))


if __name__ == "__main__":
    with gt.no_grad():
        sys.exit(main())
