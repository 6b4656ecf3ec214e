"""A search along a line for a point that meets the strong Wolfe conditions.

It follows algorithms 3.5 and 3.6 of Nocedal and Wright's "Numerical Optimization", with the
constants and safeguards that make its trial points those of PyTorch's `LBFGS`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from gradten._tensor import Tensor

_DECREASE, _CURVATURE = 1e-4, 0.9
_SHORTEST_MOVE = 1e-9


class LinePoint(NamedTuple):
    """The loss at a `distance` along the line, its `slope` along the line, and its gradient."""

    distance: float
    loss: float
    slope: float
    gradient: Tensor


def strong_wolfe(
    evaluate: Callable[[float], LinePoint], start: LinePoint, first: float, reach: float, most: int
) -> LinePoint:
    """The point found with the distance `first`, and at `most` so many further evaluations.

    `reach` is the largest change of an element for each unit of distance.
    """

    def is_too_high(point: LinePoint) -> bool:
        return not point.loss <= start.loss + _DECREASE * point.distance * start.slope  # Or NaN.

    def is_flat(point: LinePoint) -> bool:
        return abs(point.slope) <= -_CURVATURE * start.slope

    # Go further until an acceptable point must lie between the last two.
    last, point, used = start, evaluate(first), 0
    while used < most:
        if is_too_high(point) or (used > 1 and point.loss >= last.loss):
            break
        if is_flat(point):
            return point
        if point.slope >= 0:
            break
        nearest = point.distance + 0.01 * (point.distance - last.distance)
        last, point = point, evaluate(_cubic_minimum(last, point, nearest, 10 * point.distance))
        used += 1
    else:
        last = start

    best, other = (point, last) if point.loss < last.loss else (last, point)
    was_near_end = False
    for _ in range(used, most):
        low, high = sorted((best.distance, other.distance))
        if (high - low) * reach < _SHORTEST_MOVE:
            break
        distance, margin = _cubic_minimum(best, other, low, high), 0.1 * (high - low)
        gap = min(high - distance, distance - low)
        # A trial near an end shrinks the interval little, so two of them in a row are not allowed.
        if gap < margin and (was_near_end or gap <= 0):
            distance, was_near_end = (
                high - margin if high - distance == gap else low + margin,
                False,
            )
        else:
            was_near_end = gap < margin
        point = evaluate(distance)
        if is_too_high(point) or point.loss >= best.loss:
            best, other = (point, best) if point.loss < best.loss else (best, point)
        elif is_flat(point):
            return point
        else:
            has_passed_minimum = point.slope * (other.distance - best.distance) >= 0
            best, other = point, best if has_passed_minimum else other
    return best


def _cubic_minimum(a: LinePoint, b: LinePoint, low: float, high: float) -> float:
    """Where the cubic through both points is least, or the middle if it has no minimum."""
    a, b = (a, b) if a.distance <= b.distance else (b, a)
    width, middle = b.distance - a.distance, (low + high) / 2
    try:
        bend = a.slope + b.slope - 3 * (b.loss - a.loss) / width
        root = math.sqrt(bend * bend - a.slope * b.slope)
        found = b.distance - width * (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
    except (ValueError, ZeroDivisionError):
        return middle
    return middle if math.isnan(found) else min(max(found, low), high)
