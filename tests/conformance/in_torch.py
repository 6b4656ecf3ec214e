"""Running a row of the operation table in PyTorch."""

import warnings

import numpy as np
import torch

from gradten._backend.common import numpy_dtype
from tests.ops.running import Outcome, direction, evaluate


def _host(x):
    if not isinstance(x, torch.Tensor):
        return x
    x = x.detach().to_dense()
    if x.dtype is torch.bfloat16:
        return x.float().numpy().astype(numpy_dtype("bfloat16"))
    return x.numpy(force=True)


def run_torch(case, dtype, arrays=None):
    operands = {}
    for name, values in (arrays or case.arrays()).items():
        operand = case.operands[name]
        x = torch.tensor(values).to(getattr(torch, operand.dtype or dtype))
        operands[name] = (x.to_sparse() if operand.sparse else x).requires_grad_(operand.grad)
    # oneDNN's results at infinity depend on the processor, and PyTorch's own do not.
    with warnings.catch_warnings(action="ignore"), torch.backends.mkldnn.flags(enabled=False):
        results = evaluate(case.reference, operands, torch=torch, F=torch.nn.functional, np=np)
        for index, y in enumerate(results):
            if isinstance(y, torch.Tensor) and y.requires_grad:
                seed = torch.tensor(direction(index, tuple(y.shape), y.is_complex()), dtype=y.dtype)
                y.to_dense().backward(seed, retain_graph=True)
    gradients = {name: _host(x.grad) for name, x in operands.items() if x.grad is not None}
    return Outcome([_host(y) for y in results], gradients)
