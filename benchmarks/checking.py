"""What checking costs: `gradten check` beside `pyrefly check`, and `@gt.checked` beside jaxtyping.

    python benchmarks/checking.py

A check is timed as a whole command, in a folder that holds only the program. Neither checker keeps
a cache. The runs take turns, and the fastest counts. The exit status is 1 if a target is missed.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from beartype import beartype
from jaxtyping import Float, jaxtyped
from timing import best_times

import gradten as gt
from gradten import Tensor

EXAMPLES = Path(__file__).parent.parent / "examples"
RESEARCH = sorted((EXAMPLES.parent / "typing_tests" / "twins" / "research").glob("*.py"))
RUNS = 5
LINES = 10_000
SECONDS = 5
NOISE = 1.1
"""The largest ratio of two times that still counts as no difference."""

HEADER = "import gradten as gt\nfrom gradten import Float, Size, Tensor, nn\n"
# One model with shape strings and one without, since the checker treats them differently.
MODELS = """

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


class Critic{0}(nn.Module):
    def __init__(self, inputs, hidden, depth=2):
        super().__init__()
        self.first = nn.Linear(inputs, hidden)
        self.layers = nn.ModuleList([nn.Linear(hidden, hidden) for _ in range(depth)])
        self.head = nn.Linear(hidden, 1)

    def forward(self, state, action):
        x = self.first(gt.cat([state, action], -1))
        for layer in self.layers:
            x = x + gt.relu(layer(x))
        return self.head(x).squeeze(-1)


def train{0}(batch, steps):
    critic = Critic{0}(64 + 3, hidden=32 + {0})
    optimizer = gt.optim.Adam(critic.parameters(), lr=0.01)
    state = pooled{0}(gt.zeros(batch, 5, 64)).detach()
    for step in range(steps):
        loss = gt.mse_loss(critic(state, gt.randn(batch, 3)), gt.zeros(batch))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 10 == 0:
            print(step, loss.item())
    return critic


critic{0} = train{0}(batch=2 + {0}, steps=100)
"""

# A label, two times, and the largest ratio of them that meets the target.
Comparison = tuple[str, float, float, float]


def time_check(checker: str, program: Path) -> float:
    command = shutil.which(checker, path=sysconfig.get_path("scripts"))
    if command is None:
        sys.exit(f"{checker} is not installed; it comes with gradten[conformance]")
    start = time.perf_counter()
    run = subprocess.run(
        [command, "check", program.name],
        cwd=program.parent,
        # An installed package has its bytecode, so let the first run write it.
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": ""},
        capture_output=True,
        text=True,
    )
    # pyrefly may object to what only gradten understands.
    if run.returncode not in (0, checker == "pyrefly"):
        sys.exit(run.stdout + run.stderr)
    return time.perf_counter() - start


def _fastest(*checks: tuple[str, Path]) -> list[float]:
    rounds = [[time_check(*check) for check in checks] for _ in range(RUNS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def write_program(folder: Path, text: str) -> Path:
    """With the modules that the examples share, and with the settings that make pyrefly check."""
    folder.mkdir()
    for shared in ("text.py", "training.py"):
        shutil.copy(EXAMPLES / shared, folder)
    (folder / "pyrefly.toml").touch()
    (folder / "program.py").write_text(text, "utf-8")
    return folder / "program.py"


def make_models(lines: int) -> str:
    return HEADER + "".join(map(MODELS.format, range(-(-lines // MODELS.count("\n")))))


def checking(folder: Path) -> Iterator[Comparison]:
    programs = {"three small models": make_models(140)}
    programs |= {name: (EXAMPLES / name).read_text("utf-8") for name in ("convnet.py", "gpt.py")}
    for label, text in programs.items():
        program = write_program(folder / label, text)
        ours, theirs = _fastest(("gradten", program), ("pyrefly", program))
        yield f"{label}, {len(text.splitlines())} lines, and pyrefly", ours, theirs, 1

    files = [write_program(folder / path.stem, path.read_text("utf-8")) for path in RESEARCH]
    pairs = [_fastest(("gradten", each), ("pyrefly", each)) for each in files]
    pairs.sort(key=lambda pair: pair[0] / pair[1])
    for label, (ours, theirs) in (("median", pairs[len(pairs) // 2]), ("worst", pairs[-1])):
        yield f"{len(pairs)} research programs, {label}, and pyrefly", ours, theirs, 1

    if find_spec("transformers") is None:
        sys.exit("transformers is not installed; it comes with gradten[conformance]")
    uses = (
        "from transformers import AutoTokenizer\ntokenizer = AutoTokenizer.from_pretrained('a')\n"
    )
    importing = write_program(folder / "importing", make_models(140) + uses)
    plain = write_program(folder / "plain", make_models(140))
    ours, theirs = _fastest(("gradten", importing), ("gradten", plain))
    yield "with an import of transformers, and without", ours, theirs, NOISE

    large, small = (write_program(folder / str(n), make_models(n)) for n in (LINES, LINES // 10))
    ours, theirs = _fastest(("gradten", large), ("gradten", small))
    yield f"{LINES:,} lines, and the time allowed", ours, SECONDS, 1
    yield f"{LINES:,} lines, and {LINES // 10:,}", ours, theirs, 11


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
