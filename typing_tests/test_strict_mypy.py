"""`mypy --strict` with the plugin gives the checker's findings, and refuses no correct line."""

from typing_tests import harness
from typing_tests.projects import create, mypy

EXAMPLES = sorted((harness.ROOT / "examples").glob("*.py"))
PAGES = [harness.ROOT / "README.md", *sorted((harness.ROOT / "docs").glob("*.md"))]
PATHS = sorted(harness.PROGRAMS.rglob("*.py"))
PATHS += [harness.program_of(page) for page in PAGES if page.stem not in ("cuda", "interop")]

# mypy's own types hold no shapes, and do not tell which layer of a container is meant.
LAYERS = """\
import gradten as gt
from gradten import CPU, Dense, Dim, Shape, Tensor, WithGradient, nn

class Model(nn.Module):
    def __init__(self) -> None:
        self.chain = nn.Sequential(nn.Linear(4, 4), nn.ReLU())
        self.listed = nn.ModuleList([nn.Linear(4, 4), nn.ReLU()])
        self.keyed = nn.ModuleDict({"first": nn.Linear(4, 4), "second": nn.ReLU()})
        self.plain = [nn.Linear(4, 4)]
        self.plain += [nn.Dropout()]
        self.pairs = [(nn.Linear(4, 4), nn.ReLU())]
        self.pairs.append((nn.Linear(4, 4), nn.GELU()))

    def forward(self, x: Tensor) -> Tensor:
        return sum(layer(x) for layer in self.plain)

    def chosen(self, x: Tensor, which: int) -> Tensor:
        if which == 0:
            return self.chain[0](x)
        if which == 1:
            return self.listed[0](x)
        return self.keyed["first"](x) + self.keyed.second(x)

def pooled(
    x: Tensor[WithGradient, Dense, CPU, gt.float32, Shape[Dim[None, int]]],
) -> Tensor[WithGradient]:
    return gt.zeros(1) + x.sum(-1)

def unknown(model: nn.Module, x: Tensor) -> Tensor:
    return model(x)  # no-any-return: Returning Any ...

pooled(Model()(gt.zeros(4)))
declared: list[nn.Linear] = []
declared.append(nn.ReLU())  # arg-type: Argument 1 to "append" of "list" has incompatible type ...
gt.zeros(1).squeeze()  # call-arg: Missing positional argument "dim" in call to "squeeze" ...
"""

# These programs leave out annotations on purpose, and `--strict` may say so.
UNANNOTATED = {
    "models_dcgan",
    "models_dqn",
    "models_mobilenet",
    "models_temporal_convolution",
    "pages_page_annotate",
    "pages_page_checker",
    "pages_page_data",
    "pages_page_distributions",
    "pages_page_editors",
    "pages_page_errors",
    "pages_page_extending",
    "pages_page_readme",
    "programs_distributions",
    "programs_loading",
}
# Here mypy is right, about something that the checker leaves to it.
OF_MYPY = {
    "gaussian_process": ["from sklearn"],  # scikit-learn ships no types.
    "idioms_numpy_scalars": ["gt.zeros(rate)"],
    "models_crf": ["path.append("],  # Only mypy 2.0 knows that this `item()` gives a float.
    "models_dqn": ["return self.online(gt."],
    "programs_five_kinds": ["count"],
    "programs_strict": ["return x * scale"],
}

SOURCES = {f"{path.parent.name}_{path.stem}": path.read_text("utf-8") for path in PATHS}
SOURCES |= {path.stem: path.read_text("utf-8") for path in EXAMPLES} | {"layers": LAYERS}


def _is_allowed(name, message):
    line = SOURCES[name].splitlines()[message.line - 1].strip()
    is_about_annotations = message.kind in ("no-untyped-def", "no-untyped-call")
    is_listed = any(map(line.startswith, OF_MYPY.get(name, ())))
    return (name in UNANNOTATED and is_about_annotations) or is_listed


def _fits(name, expected, message):
    """Where both find a mistake in the use of Python, mypy's own words are shown."""
    if expected.kind == "is" or expected.kind.startswith("tensor-") or name == "layers":
        return expected.fits(*message[:3])
    return expected[:2] == message[:2]


def test_the_programs_the_docs_and_the_examples(tmp_path):
    """This is one test, so that mypy runs once however the tests are spread over processes."""
    create(tmp_path, **SOURCES)
    printed = harness.parse("\n".join(mypy(tmp_path, ".")), tmp_path)
    faults = []
    for name, source in SOURCES.items():
        found = printed[(tmp_path / f"{name}.py").resolve()]
        expected = harness.expected_in(source)
        expected = [own for own in expected if own.kind not in ("raises", "tensor-unchecked")]
        surplus = [m for m in found if not any(_fits(name, own, m) for own in expected)]
        missing = [own for own in expected if not any(_fits(name, own, m) for m in found)]
        faults += [f"{name}: printed {m}" for m in surplus if not _is_allowed(name, m)]
        faults += [f"{name}: missing {own}" for own in missing]
    assert not faults, "\n".join(faults)
