"""Watch the checker refuse a faulty model and pass the correct one, which is then trained."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import char_model
import text

MODEL = Path(char_model.__file__).resolve()
CORRECT = "return -log_probs[rows, targets]"
FAULTY = "return -log_probs[:, targets]"


def check(file: Path) -> subprocess.CompletedProcess[str]:
    """Run `gradten check` on a file, and print what it says."""
    print(f"$ gradten check --strict {file.name}", flush=True)
    run = subprocess.run(
        [sys.executable, "-m", "gradten", "check", "--strict", file.name],
        cwd=file.parent,
        env={**os.environ, "MYPYPATH": str(MODEL.parent)},
        stdout=subprocess.PIPE,
        text=True,
    )
    print(run.stdout, flush=True)
    return run


def main() -> None:
    settings = char_model.Settings.parse(__doc__)
    # A bad option or file should not have to wait for the checks.
    settings.start()
    text.read(settings.file, settings.context + 1, settings.encoding)

    print("1. A mistake that PyTorch runs in silence: each window is scored on every target.\n")
    print(f"   - {CORRECT}\n   + {FAULTY}\n")
    with tempfile.TemporaryDirectory() as folder:
        faulty = Path(folder, "faulty_model.py")
        faulty.write_bytes(text.decode(MODEL.read_bytes()).replace(CORRECT, FAULTY).encode())
        refusal = check(faulty)
    if refusal.returncode != 1 or "[tensor-shape]" not in refusal.stdout:
        sys.exit("the checker did not refuse the faulty model")

    print("2. The correct model.\n")
    if check(MODEL).returncode != 0:
        sys.exit("the checker did not pass the correct model")

    print(f"3. Training it on {settings.file or 'the help texts of Python'}.\n", flush=True)
    char_model.main(settings)


if __name__ == "__main__":
    main()
