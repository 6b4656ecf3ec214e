"""The peak memory of loading each pretrained example, over the size of its weights in memory.

    python benchmarks/loading_models.py

It measures as `loading.py` does, and downloads the models if they are not in the cache.
"""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

from loading import TARGET, peak

import gradten as gt

MODELS = [
    ("gpt2", "distilbert/distilgpt2", "float32"),
    ("bert", "sentence-transformers/all-MiniLM-L6-v2", "float32"),
    ("t5", "google-t5/t5-small", "float32"),
    ("llama", "HuggingFaceTB/SmolLM2-135M-Instruct", "float32"),
    ("llama", "HuggingFaceTB/SmolLM2-135M-Instruct", "bfloat16"),
    ("resnet", "timm/resnet18.a1_in1k", "float32"),
]


def measure(family: str, name: str, dtype: str) -> None:
    sys.path.append(str(Path(__file__).parent.parent / "examples"))
    example = import_module(family)
    # With the files in a folder, the client of the hub is no part of the figure.
    folder = example.Checkpoint(name).path("model.safetensors").parent
    options = {} if dtype == "float32" else {"dtype": getattr(gt, dtype)}
    before = peak()
    model = example.load(str(folder), **options)
    arrays = [x.numpy() for x in model.parameters()]
    if not all(array.min() <= array.max() for array in arrays):
        sys.exit("the weights were not loaded")
    print(peak() - before, sum(array.nbytes for array in arrays))


def main() -> int:
    missed = False
    for family, name, dtype in MODELS:
        output = subprocess.check_output([sys.executable, __file__, family, name, dtype])
        used, weights = map(float, output.split())
        missed |= (miss := used / weights >= TARGET)
        verdict = f"peak {used / weights:.2f} (target {TARGET}): {'MISSED' if miss else 'met'}"
        print(f"{name:<39} {dtype:<8} {weights / 1e6:4.0f} MB, {verdict}")
    return int(missed)


if __name__ == "__main__":
    sys.exit(measure(*sys.argv[1:]) if len(sys.argv) > 1 else main())
