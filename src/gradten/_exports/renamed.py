"""The export that is defined under another name.

`gt.unfold` and `x.unfold` are different operations, as in PyTorch. The checker finds a rule by the
name in the `def`, so the two need different names there.
"""

from gradten._ops.neural.fold import unfold_images as unfold

__all__ = ["unfold"]
