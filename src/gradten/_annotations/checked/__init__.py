"""`@checked`: a function's signature, verified on each call.

`decorator` makes the wrapper, and `verifying` a like one for the import hook. Both use `signature`,
which finds the tensors in the arguments (`nestings`), matches them (`verdicts`, `braces`), notes
the outcome (`outlines`), and leaves other hints to beartype (`reading`, `stand_ins`). `reloading`
serves IPython's `%autoreload`.
"""

from gradten._annotations.checked.decorator import checked, record_sizes

__all__ = ["checked", "record_sizes"]
