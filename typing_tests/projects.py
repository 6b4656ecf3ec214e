"""Projects in a folder of their own, checked by plain mypy with the plugin."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from mypy.version import __version__ as mypy_version

from typing_tests import harness

# All projects have the same settings, so that they can share a cache. Leaving out the back ends and
# the large libraries shortens a cold run.
SETTINGS = """\
[mypy]
plugins = {plugins}
allow_redefinition = True
strict = True

[mypy-ml_dtypes.*,gradten._backend.*,torch.*,jax.*,scipy.*,matplotlib.*,IPython.*]
follow_imports = skip
follow_imports_for_stubs = True

[mypy-anyio.*,beartype.*,click.*,filelock.*,httpcore2.*,httpx2.*,rich.*]
follow_imports = skip
follow_imports_for_stubs = True
"""
INI = SETTINGS.format(plugins="gradten.mypy")


def write(folder, **files):
    """Each file gets a later time than it had, since mypy trusts the time and the length."""
    for name, text in files.items():
        path = folder / ("mypy.ini" if name == "ini" else f"{name}.py")
        later = path.exists() and path.stat().st_mtime + 2
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
        if later:
            os.utime(path, (later, later))


def create(folder, **files):
    """A project with the plugin on, whose cache already has gradten and NumPy."""
    write(folder, ini=INI, **files)
    shutil.copytree(_warm_cache(), folder / ".mypy_cache")


@cache
def _warm_cache():
    """It is kept between runs. Each test process has its own, since mypy locks it."""
    worker = os.environ.get("PYTEST_XDIST_WORKER", "gw0")
    warm = harness.ROOT / ".mypy_cache" / "typing_tests" / f"plugin_{mypy_version}_{worker}"
    with TemporaryDirectory() as folder:
        write(Path(folder), ini=INI, warming="import gradten, gradten.formula, gradten.rules")
        assert mypy(folder, f"--cache-dir={warm}", ".") == []
    return warm


def python(folder, *arguments):
    environment = {name: value for name, value in os.environ.items() if name != "MYPY_CACHE_DIR"}
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        cwd=folder,
        env=environment,
        capture_output=True,
        text=True,
        encoding="utf-8",
    )


def messages(run):
    """What mypy said about the files, in an order that does not depend on the mode."""
    assert run.returncode in (0, 1), run.stdout + run.stderr
    assert not run.stderr
    lines = [line for line in run.stdout.splitlines() if ": error: " in line or ": note: " in line]
    return sorted(lines, key=lambda line: (line.split(":")[0], int(line.split(":")[1])))


def mypy(folder, *arguments):
    return messages(python(folder, "-m", "mypy", *arguments))


def assert_as_commented(output, source):
    """The output is about one file, and is what the comments in its source say."""
    found, expected = list(harness.parse(output).values()), harness.expected_in(source)
    assert [len(printed) for printed in found] == [len(expected)], output
    for own, message in zip(expected, found[0], strict=True):
        assert own.fits(*message[:3]), output
