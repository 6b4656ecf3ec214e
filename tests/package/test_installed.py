"""gradten as a user gets it: in a new environment, outside the checkout, with no extras."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

MODEL = """\
import gradten as gt
from gradten import Float, Size, Tensor, nn


class Model(nn.Module):
    def __init__(self, width: Size) -> None:
        self.hidden = nn.Linear(width, 128)
        self.out = nn.Linear(128, 1)

    def forward(self, x: Float[Tensor, "batch width"]) -> Float[Tensor, "batch"]:
        return self.out(gt.gelu(self.hidden(x))).squeeze(-1)


gt.manual_seed(0)
model, x = Model(4), gt.randn(batch=256, feature=4)  # Enough for a compiled kernel.
optimizer = gt.optim.Adam(model.parameters(), lr=0.01)
for step in range(30):
    optimizer.zero_grad()
    loss = gt.mse_loss(model(x), x.sum("feature"))
    loss.backward()
    gt.distributed.average_gradients(model)
    optimizer.step()
    print(loss.item())
"""


def run(*command, cwd, status=0):
    """What a command prints. Nothing in its environment leads to the checkout."""
    kept = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "MYPYPATH")}
    done = subprocess.run([*map(str, command)], cwd=cwd, env=kept, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed."""
    folder = tmp_path_factory.mktemp("repository")
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    settings = ["-c", "user.name=test", "-c", "user.email=test", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], [*settings, "commit", "--message", "Test"]):
        run("git", *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environment")
    run(sys.executable, "-m", "venv", folder, cwd=folder)
    yield folder / ("Scripts" if os.name == "nt" else "bin")
    shutil.rmtree(folder)


@pytest.fixture(scope="module", params=["wheel", "git"])
def user(request, repository, environment, tmp_path_factory):
    """Runs a program of the environment, in a project of the user's."""
    project = tmp_path_factory.mktemp("project")

    def user(program, *arguments, status=0):
        return run(environment / program, *arguments, cwd=project, status=status)

    source = f"git+{repository.as_uri()}"
    if request.param == "wheel":
        built = tmp_path_factory.mktemp("wheel")
        user("pip", "wheel", "--no-deps", "--wheel-dir", built, repository)
        (source,) = built.iterdir()
    user("pip", "uninstall", "--yes", "gradten")
    user("pip", "install", source)
    (project / "model.py").write_text(MODEL)
    user.project = project
    return user


def test_every_source_file_is_shipped(user, repository, environment):
    def files(folder):
        paths = (path for path in folder.rglob("*") if "__pycache__" not in path.parts)
        return {path.relative_to(folder).as_posix() for path in paths if path.is_file()}

    package = Path(user("python", "-c", "import gradten; print(gradten.__file__)").strip()).parent
    assert package.is_relative_to(environment.parent)
    assert files(package) == files(repository / "src" / "gradten")
    assert {"py.typed", "_backend/cuda/kernels/core.cuh"} <= files(package)


def test_the_installed_version_is_that_of_the_source(user):
    script = "import importlib.metadata as metadata; print(metadata.version('gradten'))"
    assert user("gradten", "--version") == f"gradten {user('python', '-c', script)}"


def test_a_model_trains(user):
    first, *_, last = map(float, user("python", "-W", "error", "model.py").split())
    assert last < first / 10


def test_gradten_check_passes_it_and_finds_a_mistake(user):
    assert user("gradten", "check", "--strict", "model.py").startswith("Success")
    (user.project / "faulty.py").write_text(MODEL.replace("feature=4", "feature=5"))
    printed = user("gradten", "check", "faulty.py", status=1)
    assert "x does not fit: width is 4, got feature=5  [tensor-shape]" in printed


@pytest.mark.parametrize("plugin", ["", "plugins = gradten.mypy\nallow_redefinition = True\n"])
def test_a_users_strict_mypy_reports_nothing(user, plugin):
    (user.project / "strict.ini").write_text(f"[mypy]\nstrict = True\n{plugin}")
    assert user("mypy", "--config-file", "strict.ini", "model.py").startswith("Success")


def test_each_public_module_imports(user):
    script = "import gradten as gt; print(*[type(getattr(gt, name)).__name__ for name in dir(gt)])"
    assert "module" in user("python", "-W", "error", "-c", script).split()


def test_pytest_finds_the_option_and_rewrites_none_of_our_modules(user):
    user("pip", "install", "pytest")
    (user.project / "mine.py").write_text(
        'import gradten as gt\ndef f(x: gt.Float[gt.Tensor, "2"]): ...'
    )
    (user.project / "test_mine.py").write_text("""
import gradten as gt, mine
def test():
    assert type(gt.errors.__loader__).__name__ == "SourceFileLoader"
    mine.f(gt.ones(3))
""")
    user("pytest", "test_mine.py")
    assert "f: x does not fit" in user(
        "pytest", "--gradten-packages=mine", "test_mine.py", status=1
    )
