"""The checker: an interpreter that runs a program on types and sizes in place of values.

`analyse` is the one way in. The command, the notebook extension and the mypy plugin all call it.
The checker imports neither NumPy nor mypy, and runs none of the user's code.

| Part | In |
|---|---|
| Values, and the heap that holds the changeable ones | `values`, `containers`, `classes`, `heap` |
| Python's statements and expressions | `statements`, `expressions`, `calls`, `loops`, `trying` |
| Following several paths, and joining them | `paths`, `conditions`, `joining` |
| Annotations, and the proof of a function alone | `contracts/` |
| What is known of gradten, NumPy and the standard library | `libraries/` |
"""

# The interpreter's modules call each other, and import each other as modules. Some derive classes
# from those of `containers`, which is complete in time if the import starts at `expressions`.
import gradten._checker.expressions  # noqa: F401
from gradten._checker.analysis import analyse
from gradten._checker.project import Project
from gradten._checker.report import Finding, Place, Report
from gradten._checker.run import Cancelled

__all__ = ["Cancelled", "Finding", "Place", "Project", "Report", "analyse"]
