"""Projects in a folder of their own, checked by plain mypy."""

import os
import subprocess
import sys

from typing_tests import harness

# Leaving out NumPy and the back ends halves a cold run.
SETTINGS = """\
[mypy]
plugins = {plugins}
allow_redefinition = True

[mypy-numpy.*,ml_dtypes.*,gradten._backend.*]
follow_imports = skip
follow_imports_for_stubs = True
"""


def write(folder, **files):
    """Each file gets a later time than it had, since mypy trusts the time and the length."""
    for name, text in files.items():
        path = folder / ("mypy.ini" if name == "ini" else f"{name}.py")
        later = path.exists() and path.stat().st_mtime + 2
        path.write_text(text, encoding="utf-8")
        if later:
            os.utime(path, (later, later))


def python(folder, *arguments):
    environment = {name: value for name, value in os.environ.items() if name != "MYPY_CACHE_DIR"}
    return subprocess.run(
        [sys.executable, *arguments],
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
    lines = [line for line in run.stdout.splitlines() if ".py:" in line]
    return sorted(lines, key=lambda line: (line.split(":")[0], int(line.split(":")[1])))


def mypy(folder, *flags):
    return messages(python(folder, "-m", "mypy", *flags, "."))


def assert_as_commented(output, source):
    """The output is about one file, and is what the comments in its source say."""
    found, expected = list(harness.parse(output).values()), harness.expected_in(source)
    assert [len(printed) for printed in found] == [len(expected)], output
    for own, message in zip(expected, found[0], strict=True):
        assert own.fits(*message[:3]), output
