"""`x.data = y`, which writes nothing, but moves `x` to the elements of `y`."""

from __future__ import annotations

from gradten._core.aliases import SAME, View, ancestry, data_view, is_computed, is_twin, make_twin
from gradten._core.dispatch import check, stable_data
from gradten._core.handles import handles_of
from gradten._core.interception import announce_change, is_computing
from gradten._core.places import locate
from gradten._core.storage import Value
from gradten._core.type_aliases import Tensor
from gradten._core.writing import take_over
from gradten._ops.training.state import share_data
from gradten._ops.write.assignment import is_same_way
from gradten._rules.write import set_data as rules


def set_data(x: Tensor, source: Tensor) -> None:
    """Move `x` to the elements of `source`.

    Afterwards a write to either tensor shows in both, unless `source` must keep its values.
    """
    check(rules.set_data, (x, source))
    if _is_own_data(x, source):
        return  # `x.data -= y` has written already.
    if is_computed(x._value):
        locate(x, "data")  # This refuses the write.
    root, steps = ancestry(source)
    owner = root._value
    is_whole = all(step.op is SAME for step in steps)
    can_share = not x._meta.sparse and _can_be_shared(owner) and owner is not x._value
    has_role = owner.is_parameter or owner.is_buffer or owner.leaf is not None
    is_free = is_whole and owner.origin is None and owner.twin is None and not has_role
    if can_share and not is_free and not x._value.is_buffer:
        _move(x, data_view(source)._value)
        return
    if x._value.root is not None or x._value.origin is not None:
        _move(x, share_data(source, Value()))
    _release_twin(x)
    take_over(x, source, "data")
    if can_share and is_free:
        # `x` stays a tensor of its own, which is quicker to train than a view.
        announce_change(x._value, "twin")
        announce_change(owner, "origin")
        if is_computing():
            make_twin(x, owner)


def _is_own_data(x: Tensor, source: Tensor) -> bool:
    root, steps = ancestry(x)
    value, twin = source._value, root._value if is_twin(root._value) else root._value.twin
    if not (isinstance(value, View) and value.has_own_node and value.root is twin):
        return False
    return is_same_way(ancestry(source)[1][:-1], steps)


def _can_be_shared(owner: Value) -> bool:
    """Whether `x` may share the memory of `owner`.

    Snapshots, results in a graph and memory of another library hand over only their values.
    """
    if owner.pin is not None and owner.pin.lent:
        return False
    if owner.origin is not None:
        return is_twin(owner) and not is_computed(owner)
    return owner.node is None or owner.leaf is not None


def _move(x: Tensor, new: Value) -> None:
    """Put `x` on another value, with its role and its place in the graph."""
    old = x._value
    new.node, new.leaf, new.retained = old.node, old.leaf, old.retained
    new.is_parameter, new.label = old.is_parameter, old.label
    for each in handles_of(x):
        announce_change(each, "_value")
        each._value = new


def _release_twin(x: Tensor) -> None:
    """Make an earlier `x.data` a tensor of its own, which keeps the present values."""
    if (twin := x._value.twin) is not None:
        announce_change(x._value, "twin")
        announce_change(twin, "origin")
        twin.data, twin.pin, twin.graph_claim = stable_data(x), None, None
        x._value.twin = twin.origin = None
        twin.share()
