"""Rules for `max_unpool1d` and its kin. Every dim keeps its name."""

from gradten._rules.common.fitting import match_shapes
from gradten._rules.common.shapes import index_kinds
from gradten._rules.common.table import Rule, register
from gradten._rules.neural.pooling import pooled_axes
from gradten._rules.neural.windows import SPATIAL, covered_axis, per_dim, requested_sizes, slides
from gradten._spec.sizes import subtract
from gradten._spec.spec import Axis, Spec
from gradten.errors import ShapeError


def _max_unpool(rank: int) -> Rule[Spec]:
    def max_unpool(
        input: Spec,
        indices: Spec,
        kernel_size: object,
        stride: object = None,
        padding: object = 0,
        output_size: object = None,
    ) -> Spec:
        refusal = "indices must have the input's shape {0}, got {1}"
        result = index_kinds(input, indices, "indices")
        shape = match_shapes(input.shape, indices.shape, refusal)
        leading, axes = pooled_axes(input.shaped(shape), rank)
        kernel = per_dim("kernel_size", kernel_size, rank)
        moves = slides(kernel, kernel_size if stride is None else stride, padding, 1)
        covered = [covered_axis(axis, slide, 0) for axis, slide in zip(axes, moves, strict=True)]
        if output_size is None:
            return result.shaped((*leading, *covered))
        sizes = requested_sizes(output_size, rank)
        for axis, size, slide in zip(covered, sizes, moves, strict=True):
            extra, step = subtract(size, axis.size), slide.stride
            if isinstance(extra, int) and isinstance(step, int) and abs(extra) >= step:
                raise ShapeError(
                    f"output_size must be less than stride={step} from {axis.size}, got {size}"
                )
        return result.shaped((*leading, *map(Axis, [axis.name for axis in axes], sizes)))

    return register(f"max_unpool{rank}d", max_unpool)


max_unpool1d, max_unpool2d, max_unpool3d = map(_max_unpool, SPATIAL)
