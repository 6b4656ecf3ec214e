"""Rows for the operations in `_ops/linalg/solving.py`."""

from tests.ops.cases.linalg.matrices import NO_SQUARES, SQUARE, SQUARES, SQUARES_OF_NOTHING, row
from tests.ops.table import floats

CASES = [
    row("gt.linalg.solve(REGULAR, b)", a=SQUARES, b=floats("row=3 k=2")),
    row("gt.linalg.solve(REGULAR, b)", a=SQUARE, b=floats("4 1 row=3 k=2")),
    row("gt.linalg.solve(REGULAR, b)", a=floats("2 1 3 3", -1, 1), b=floats("1 4 3 1")),
    row("gt.linalg.solve(REGULAR, b)", a=SQUARES, b=floats("row=3")),
    row("gt.linalg.solve(REGULAR, b)", a=SQUARES, b=floats("batch=2 row=3", grad=False)),
    row("gt.linalg.solve(REGULAR, b, left=False)", a=SQUARES, b=floats("k=4 column=3")),
    row("gt.linalg.solve(a, b)", a=SQUARES_OF_NOTHING, b=floats("0 3")),
    row("gt.linalg.solve_ex(REGULAR, b)", a=SQUARES, b=floats("3")),
    *(
        row(f"gt.linalg.solve_triangular(TRIANGULAR, b, {options})", a=SQUARES, b=floats(dims))
        for options, dims in [
            ("upper=False", "row=3 k=2"),
            ("upper=True", "2 3 1"),
            ("upper=True, left=False", "4 1 2 column=3"),
            ("upper=False, unitriangular=True", "3 4"),
        ]
    ),
    *(row("gt.linalg.inv(REGULAR)", a=a) for a in (SQUARES, SQUARE, NO_SQUARES)),
    row("gt.linalg.inv_ex(REGULAR)", a=SQUARES),
    row("gt.linalg.tensorinv(REGULAR.reshape(2, 2, 4))", a=floats("4 4", -0.5, 0.5)),
    row(
        "gt.linalg.tensorsolve(REGULAR.reshape(2, 2, 4), b, (0, 1))",
        a=floats("4 4", -0.5, 0.5),
        b=floats("4"),
    ),
]
