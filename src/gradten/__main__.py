import os
import sys

# `python -m` searches the current folder first, where a `random.py` of the user's would hide the
# standard one, and so be run.
if not sys.flags.safe_path and sys.path[0] == os.getcwd():
    del sys.path[0]

from gradten._frontends.cli import main

sys.exit(main())
