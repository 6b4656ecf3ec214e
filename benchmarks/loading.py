"""The peak memory of building a model and loading its weights, over the size of those weights.

    python benchmarks/loading.py

Each way runs in a fresh interpreter. Its peak is the most resident memory that it had, less what it
had after the imports. The exit status is 1 if the target is missed. It needs Linux or macOS.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gradten as gt
from gradten import nn

TARGET = 1.5

# The dtype in the file, the model's, and whether the file's matrices are transposed.
WAYS = {
    "float32": (gt.float32, gt.float32, False),
    "bfloat16": (gt.bfloat16, gt.bfloat16, False),
    "bfloat16 as float32": (gt.bfloat16, gt.float32, False),
    "float32, transposed": (gt.float32, gt.float32, True),
    "float32, without skip_init": (gt.float32, gt.float32, False),
}


class Model(nn.Module):
    """The weights of a GPT-2 with six layers: 81 million, nearly half of them in one table."""

    def __init__(self) -> None:
        self.embed = nn.Embedding(50257, 768)
        self.layers = [nn.TransformerEncoderLayer(768, 12, 3072) for _ in range(6)]
        self.head = nn.Linear(768, 50257, bias=False)
        self.head.weight = self.embed.weight


def transposed(state: dict[str, gt.Tensor]) -> dict[str, gt.Tensor]:
    return {k: x.mT if x.ndim == 2 and k.startswith("layers") else x for k, x in state.items()}


def write(way: str, path: str) -> None:
    stored, _, transposes = WAYS[way]
    with nn.skip_init():
        model = Model()
    for p in model.parameters():
        p.assign(gt.ones(p.shape))
    state = model.to(stored).state_dict()
    if transposes:
        state = {key: gt.from_numpy(x.numpy()) for key, x in transposed(state).items()}
        del state["head.weight"]
    gt.save(state, path)


def peak() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def measure(way: str, path: str) -> None:
    _, dtype, transposes = WAYS[way]
    before, start = peak(), time.perf_counter()
    if "without" in way:
        model = Model()
    else:
        with nn.skip_init():
            model = Model().to(dtype)
    state = gt.load(path, dtype=dtype)
    model.load_state_dict(transposed(state) if transposes else state)
    seconds = time.perf_counter() - start
    # Every weight is touched, so that none can hide by being loaded late.
    if not all(p.numpy().min() == 1 for p in model.parameters()):
        sys.exit("the weights were not loaded")
    print(peak() - before, sum(p.numel() for p in model.parameters()) * dtype.itemsize, seconds)


def main() -> int:
    missed = False
    for way in WAYS:
        with tempfile.TemporaryDirectory() as folder:
            arguments = [way, str(Path(folder) / "model.safetensors")]
            subprocess.run([sys.executable, __file__, "write", *arguments], check=True)
            output = subprocess.check_output([sys.executable, __file__, "measure", *arguments])
        used, weights, seconds = map(float, output.split())
        ratio, held = used / weights, "without" not in way
        verdict = f"(target {TARGET}): {'met' if ratio < TARGET else 'MISSED'}" if held else ""
        print(f"{way:<27} {weights / 1e6:4.0f} MB in {seconds:5.2f} s, peak {ratio:.2f} {verdict}")
        missed |= held and ratio >= TARGET
    return int(missed)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        {"write": write, "measure": measure}[sys.argv[1]](*sys.argv[2:])
    else:
        sys.exit(main())
