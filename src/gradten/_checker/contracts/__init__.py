"""Annotations: reading them, holding calls and assignments to them, and proving functions alone.

These modules build on the interpreter, which also calls them. So the interpreter imports only this
package, and `analysis.py` loads its modules once the interpreter is loaded.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gradten._checker.contracts import declarations as declarations
    from gradten._checker.contracts import hints as hints
    from gradten._checker.contracts import signatures as signatures
