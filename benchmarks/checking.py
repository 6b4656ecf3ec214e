"""What checking costs: the plugin beside plain mypy, and `@gt.checked` beside jaxtyping.

    python benchmarks/checking.py

A check is timed as a whole command, from a warm cache and after an edit of the file. The runs
take turns, and the fastest counts. The exit status is 1 if a target is missed.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from beartype import beartype
from jaxtyping import Float, jaxtyped
from timing import best_times

import gradten as gt
from gradten import Tensor

EXAMPLES = Path(__file__).parent.parent / "examples"
RUNS = 3
SETTINGS = "[mypy]\nallow_redefinition = True\ncheck_untyped_defs = True\n"
COPIES = 20
BLOCK = """
class Block{0}(nn.Module):
    def __init__(self, width: Size, heads: Size) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width)
        self.mlp = nn.Sequential(nn.Linear(width, 256), nn.GELU(), nn.Linear(256, width))

    def forward(self, x: Float[Tensor, "batch seq width"]) -> Float[Tensor, "batch seq width"]:
        q, k, v = gt.rearrange(self.qkv(x), "b t (n h c) -> n b h t c", n=3, h=self.heads).unbind(0)
        weights = gt.softmax(q.unnamed() @ k.unnamed().mT * q.size(-1) ** -0.5, -1)
        return self.mlp(x + gt.rearrange(weights @ v, "b h t c -> b t (h c)"))


@gt.checked
def pooled{0}(x: Float[Tensor, "batch seq 64"]) -> Float[Tensor, "batch 64"]:
    return Block{0}(64, 4)(x).mean("seq")


y{0} = pooled{0}(gt.zeros(batch=2, time=3, feature=64))
"""

# A label, two times, and the largest ratio of them that meets the target.
Comparison = tuple[str, float, float, float]


def _check(path: Path, settings: str) -> float:
    with path.open("a", encoding="utf-8") as file:
        file.write("# An edit.\n")
    start = time.perf_counter()
    run = subprocess.run(
        [sys.executable, "-m", "mypy", f"--config-file={settings}.ini", path.name],
        cwd=path.parent,
        # An installed package has its bytecode, so let the first run write it.
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "", "MYPY_CACHE_DIR": f"{settings}_cache"},
        capture_output=True,
        text=True,
    )
    # Plain mypy may object to what only the plugin understands.
    if run.returncode > (settings == "plain"):
        sys.exit(run.stdout + run.stderr)
    return time.perf_counter() - start


def _fastest(*checks: tuple[Path, str]) -> list[float]:
    # The first round fills the caches.
    rounds = [[_check(*check) for check in checks] for _ in range(1 + RUNS)]
    return [min(times) for times in zip(*rounds[1:], strict=True)]


def checking(folder: Path) -> Iterator[Comparison]:
    shutil.copytree(EXAMPLES, folder, dirs_exist_ok=True)
    (folder / "plain.ini").write_text(SETTINGS)
    (folder / "plugin.ini").write_text(SETTINGS + "plugins = gradten.mypy\n")
    for name in ("char_model.py", "gpt.py"):
        ours, theirs = _fastest((folder / name, "plugin"), (folder / name, "plain"))
        yield f"{name}, with the plugin and without", ours, theirs, 2
    header = "import gradten as gt\nfrom gradten import Float, Size, Tensor, nn\n"
    paths = {count: folder / f"blocks_{count}.py" for count in (10 * COPIES, COPIES)}
    for count, path in paths.items():
        path.write_text(header + "".join(map(BLOCK.format, range(count))))
    large, small = _fastest(*((path, "plugin") for path in paths.values()))
    yield f"{10 * COPIES} models in a file, and {COPIES}", large, small, 12


def calling() -> Comparison:
    """Both are given the same function, which does nothing, so that the time is all theirs."""

    def make():
        def attend(
            q: Float[Tensor, "batch seq d"], k: Float[Tensor, "batch past d"], scale: float
        ) -> Float[Tensor, "batch seq d"]:
            return q

        return attend

    q, k = gt.zeros(batch=2, time=3, feature=8), gt.zeros(batch=2, key=5, feature=8)
    ours, theirs = gt.checked(make()), jaxtyped(typechecker=beartype)(make())
    times = best_times([lambda: ours(q, k, 0.5), lambda: theirs(q, k, 0.5)], rounds=5)
    return "a call under @gt.checked, and @jaxtyped", times[0], times[1], 0.2


def _duration(seconds: float) -> str:
    return f"{seconds:7.2f} s " if seconds > 1e-3 else f"{seconds * 1e6:7.1f} us"


def main() -> int:
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        for label, ours, theirs, target in (calling(), *checking(Path(folder))):
            ratio = ours / theirs
            missed |= ratio > target
            verdict = "met" if ratio <= target else "MISSED"
            print(
                f"{label:<44} {_duration(ours)} {_duration(theirs)}"
                f"   ratio: {ratio:5.2f} (target {target}): {verdict}"
            )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
