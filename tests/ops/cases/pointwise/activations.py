"""Rows for the operations in `_ops/pointwise/activations.py`."""

from tests.ops.operands import SEQUENCES
from tests.ops.table import INF, NAN, Case, alike, exact, floats, ints

CALLS = {
    "gt.threshold(x, 0.5, -7.0)": "F.threshold(x, 0.5, -7.0)",
    "gt.relu(x)": "F.relu(x)",
    "gt.gelu(x)": "F.gelu(x)",
    "gt.gelu(x, approximate='tanh')": "F.gelu(x, approximate='tanh')",
    "gt.gelu_new(x)": "F.gelu(x, approximate='tanh')",
    "gt.hardtanh(x)": "F.hardtanh(x)",
    "gt.hardtanh(x, -0.5, 3.0)": "F.hardtanh(x, -0.5, 3.0)",
    "gt.hardswish(x)": "F.hardswish(x)",
    "gt.elu(x)": "F.elu(x)",
    "gt.elu(x, alpha=0.3)": "F.elu(x, alpha=0.3)",
    "gt.selu(x)": "F.selu(x)",
    "gt.celu(x)": "F.celu(x)",
    "gt.celu(x, alpha=0.5)": "F.celu(x, alpha=0.5)",
    "gt.leaky_relu(x)": "F.leaky_relu(x)",
    "gt.leaky_relu(x, negative_slope=-2)": "F.leaky_relu(x, negative_slope=-2)",
    "gt.sigmoid(x)": "torch.sigmoid(x)",
    "gt.tanh(x)": "torch.tanh(x)",
}
KINKS = [-3.0, -1.0, -0.5, -0.0, 0.0, 0.5, 1.0, 3.0, -20.0, 20.0, -1e4, 1e4, 1e-30, -1e-30]
NOT_FINITE = [-INF, INF, NAN]
ACTIVATIONS = ["silu", "softplus", "logsigmoid", "mish", "relu6", "hardsigmoid", "softsign"]

CASES = []

for name in ACTIVATIONS:
    # PyTorch's slope of hardsigmoid is a float32 in every dtype.
    reference = "(F.relu6(x + 3) / 6)" if name == "hardsigmoid" else f"F.{name}(x)"
    for x in (floats("batch=2 9", -7, 7), exact([0.0, -0.0, -3, 3, 6, 20, 21, -100, 100])):
        CASES.append(Case(f"gt.{name}(x)", reference, x=x))
    CASES.append(alike(f"{name}(x)", x=exact([INF, -INF, NAN], grad=False)))

CASES += [
    *(
        Case(call, reference, x=x)
        for call, reference in CALLS.items()
        for x in (floats("batch=2 feature=19", -4, 4), exact(KINKS), exact(NOT_FINITE))
    ),
    *(
        Case(call, CALLS[call], x=floats(dims))
        for call in ("gt.relu(x)", "gt.gelu(x)", "gt.elu(x)", "gt.hardtanh(x)")
        for dims in ("", "0 3")
    ),
    Case("(x.relu(), x.sigmoid(), x.tanh())", "(x.relu(), x.sigmoid(), x.tanh())", x=floats("3")),
    Case("gt.relu(x, inclusive=True)", "x.clamp(min=0)", x=exact(KINKS)),
    Case("gt.hardtanh(x, inclusive=True)", "x.clamp(-1, 1)", x=exact(KINKS)),
    Case("gt.hardtanh(x, 1.0, 1.0)", "F.hardtanh(x, 1.0, 1.0)", x=exact(KINKS)),
    Case("gt.hardtanh(x, -inf, inf)", "F.hardtanh(x, -inf, inf)", x=exact(KINKS)),
    Case("gt.celu(x, -2.0)", "F.celu(x, -2.0)", x=floats("7")),
    Case("gt.relu(x)", "F.relu(x)", x=ints("2 5")),
    Case("gt.hardtanh(x)", "F.hardtanh(x)", x=ints("2 5", dtype="int8")),
    Case("gt.threshold(x, 2, 5)", "F.threshold(x, 2, 5)", x=ints("2 5", dtype="int32")),
    Case("gt.prelu(x, w)", "F.prelu(x, w)", x=floats("batch=2 feature=9"), w=floats("1")),
    Case("gt.prelu(x, w)", "F.prelu(x, w)", x=floats("batch=2 feature=9"), w=floats("feature=9")),
    Case("gt.prelu(x, w)", "F.prelu(x, w)", x=floats(""), w=floats("")),
    Case("gt.prelu(x, w)", "torch.where(x > 0, x, w * x)", x=floats("2 3"), w=floats("2 3")),
    Case("gt.prelu(x, w)", "F.prelu(x, w)", x=exact(KINKS), w=exact([0.25])),
    Case("gt.prelu(x, w)", "F.prelu(x, w)", x=exact(NOT_FINITE), w=exact([0.25])),
    Case("gt.prelu(x, w)", "F.prelu(x, w)", x=floats("0 3"), w=floats("3")),
    Case("gt.prelu(x, w, 'channel')", "F.prelu(x, w)", x=floats("2 channel=3 4"), w=floats("3")),
    Case("gt.prelu(x, w, dim=1)", "F.prelu(x, w)", x=floats("2 3 4"), w=floats("channel=3")),
    Case("gt.prelu(x, w, dim=1)", "F.prelu(x, w)", x=floats("2 3 4", grad=False), w=floats("1")),
    alike("softplus(x, 2, 1.0)", x=floats("9")),
    alike("softplus(x, -0.5)", x=floats("9")),
    alike("relu6(x)", x=ints("9")),
    Case("gt.glu(x, 'channel')", "F.glu(x, 1)", x=SEQUENCES),
]
