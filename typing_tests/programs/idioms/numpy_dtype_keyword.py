"""`from_numpy` has the dtype that NumPy's own types give."""

import numpy as np

import gradten as gt

reveal_type(gt.from_numpy(np.linspace(0, 1, 3)).sum())  # is: float64[]
reveal_type(gt.from_numpy(np.linspace(0, 1, 3, dtype=np.float64)).sum())  # is: float64[]
