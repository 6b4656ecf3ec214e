"""Rules for `addmm` and `baddbmm`."""

from gradten._rules.common.operands import combine, require_dense
from gradten._rules.common.table import rule
from gradten._rules.common.values import check_fits, check_scalar
from gradten._rules.linalg.products import bmm, mm
from gradten._rules.shape.expand import stretched_to
from gradten._spec.spec import Spec


def _added(input: Spec, product: Spec, beta: object, alpha: object) -> Spec:
    kinds = combine(input, product)
    for name, factor in (("beta", beta), ("alpha", alpha)):
        check_scalar(name, factor)
        check_fits(factor, kinds.dtype)
    return kinds.shaped(stretched_to(input.shape, product.shape))


@rule
def addmm(input: Spec, mat1: Spec, mat2: Spec, beta: object = 1, alpha: object = 1) -> Spec:
    require_dense(mat1)
    return _added(input, mm.function(mat1, mat2), beta, alpha)


@rule
def baddbmm(input: Spec, batch1: Spec, batch2: Spec, beta: object = 1, alpha: object = 1) -> Spec:
    return _added(input, bmm.function(batch1, batch2), beta, alpha)
