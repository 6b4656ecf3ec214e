"""The graph of gradients: what records one, and the mistakes that a backward pass shows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from gradten._checker.contracts import refusals
from gradten._checker.heap import MISSING
from gradten._checker.libraries import tensors
from gradten._checker.libraries.tensors import strictness
from gradten._checker.run import RECORDING as RECORDING
from gradten._checker.run import Run, Site
from gradten._checker.values import Items, Stored
from gradten._rules.training.gradients import missing_graph
from gradten._spec import dtypes
from gradten.errors import GradientError

if TYPE_CHECKING:
    from gradten._checker.libraries.tensors.applying import Application
    from gradten._checker.libraries.tensors.tensor import Tensor

CUT = "cut from the graph"
"""The origin of a Python number that was taken out of a loss."""

# These operations keep their operands or their result until the backward pass.
_SAVING = frozenset(
    [
        "matmul",
        "mm",
        "bmm",
        "linear",
        "einsum",
        "conv1d",
        "conv2d",
        "conv3d",
        "tanh",
        "sigmoid",
        "exp",
        "relu",
        "gelu",
        "silu",
        "softmax",
        "log_softmax",
        "layer_norm",
        "scaled_dot_product_attention",
        "nn.Linear",
        "nn.Conv1d",
        "nn.Conv2d",
        "nn.Conv3d",
        "nn.RNN",
        "nn.GRU",
        "nn.LSTM",
        "nn.RNNCell",
        "nn.GRUCell",
        "nn.LSTMCell",
        "nn.Tanh",
        "nn.ReLU",
        "nn.Sigmoid",
        "nn.LayerNorm",
        "mse_loss",
        "cross_entropy",
    ]
)
_SCALING = ("mul", "div", "neg")


class Trainables:
    """What the script that is running has optimised, and what its backward passes have reached."""

    def __init__(self, run: Run) -> None:
        self.optimised: dict[Tensor, Site] = {}
        self.reached: set[Tensor] = set()
        self.is_complete = True
        """Whether the graph of every backward pass so far was wholly known."""
        self.unreached: dict[str, tuple[Site, Site | None]] = {}
        """By name, the parameters that no loss has reached, with their optimisers and origins."""
        self.has_passes = False
        """Whether any path so far has run a backward pass, or has let unknown code run one."""


def loose_switches(run: Run) -> Stored:
    """Its field `False` is set once a `no_grad` may have been entered without a `with` statement.

    Its field `True` says the same of `enable_grad`.
    """
    switches = Stored()
    switches.born = 0
    return switches


def is_recording(run: Run) -> bool | None:
    """Whether operations record their gradients, or `None` if that is not known."""
    mode = run.modes.get(RECORDING, True)
    is_sure = run.heap.get(run.state(loose_switches), not mode) is MISSING
    return mode if is_sure and isinstance(mode, bool) else None


def is_loss(name: str) -> bool:
    return name.endswith(("_loss", "Loss", "cross_entropy", "with_logits", "kl_div"))


def link(call: Application, made: Tensor, is_view: bool) -> None:
    """Enter the result of an operation in the graph."""
    run, spec = call.run, made.made_spec
    operands = made.operands[:1] if is_view else made.operands
    if call.state:
        operands += (call.state.now(run),)
    made.has_unknown_parents = False
    if call.name == "detach" and operands and operands[0].recorded is False:
        operands[0].was_detached = True
    if spec.gradient is False or not spec.dtype & dtypes.INEXACT:
        made.recorded = False
        made.is_cut = spec.shape == () and _is_cut(call, operands)
        return
    if call.values.get("requires_grad", False) is not False or call.name == "parameter":
        made.recorded, made.leaf = spec.gradient, made
        return
    flags = {each.recorded for each in operands}
    has_unknowns = any(each.kind is None for each in call.unknowns)
    recorded = True if True in flags else None if None in flags or has_unknowns else False
    mode = is_recording(run)
    made.is_cut = mode is False and is_loss(call.name) and spec.shape == ()
    if recorded is not False and mode is not True:
        recorded = False if mode is False and not is_view else None
    made.recorded = recorded
    if recorded is not False:
        made.parents = tuple(each for each in operands if each.recorded is not False)
        made.has_unknown_parents = has_unknowns
        made.saves = recorded is True and call.name in _SAVING
    elif not made.is_cut and call.name in _SCALING:
        made.is_cut = any(each.is_cut for each in operands)
    if call.name == "add" and spec.shape == () and any(x.origin == CUT for x in call.unknowns):
        made.is_cut, made.operands = True, made.parents


def _is_cut(call: Application, operands: tuple[Tensor, ...]) -> bool:
    """Whether a scalar without a gradient is a loss, or was taken from a scalar that had one."""
    if call.name in ("tensor", "as_tensor") and any(x.origin == CUT for x in call.unknowns):
        return True
    if call.name == "detach" and operands:
        return operands[0].recorded is True or operands[0].is_cut
    return is_loss(call.name) or (call.name in _SCALING and any(each.is_cut for each in operands))


def ancestors(root: Tensor, surely: bool, since: int = 0) -> Iterator[Tensor]:
    """`root` and what its gradient flows to. The search stops at tensors from before `since`."""
    pending, seen = [root], {id(root)}
    while pending:
        yield (node := pending.pop())
        for parent in (
            () if node.born < since else node.parents + (() if surely else node.possible_parents)
        ):
            if id(parent) not in seen:
                seen.add(id(parent))
                pending.append(parent)


def leaves_of(root: Tensor) -> list[Tensor]:
    return [node.leaf for node in ancestors(root, surely=False) if node.leaf]


def replay(result: Tensor, since: int, arguments: Items) -> Callable[[Items, Site], object]:
    """A later call's result is one step of the graph, from the older tensors that this one used."""
    places = {id(each): place for place, each in enumerate(arguments)}
    # An argument that was changed, as by `requires_grad_`, is in the graph under its later state.
    for place, each in enumerate(arguments):
        if isinstance(each, type(result)):
            places |= dict.fromkeys(map(id, each.fields.values()), place)
    inner = list(ancestors(result, surely=True, since=since))
    older = [node for node in ancestors(result, False, since) if node.born < since]
    sure = {id(node) for node in inner}
    saver = next((node for node in inner if node.born > since and node.saves), None)

    def make(given: Items, site: Site) -> object:
        made = result.copy(result.made_spec)
        found = [given[places[id(node)]] if id(node) in places else node for node in older]
        pairs = [(new, id(old) in sure) for old, new in zip(older, found, strict=True)]
        made.parents = tuple(
            x for x, is_sure in pairs if is_sure and isinstance(x, type(result)) and not x.fields
        )
        made.possible_parents = tuple(x for x, _ in pairs if isinstance(x, type(result)))
        made.operands, made.memory, made.label, made.number = (result,), None, "", None
        made.is_sure_view = False
        made.saves, made.operation = bool(saver), saver.operation if saver else "call"
        made.is_cut &= made.recorded is False
        made.has_unknown_parents = any(node.has_unknown_parents for node in inner)
        return made

    return make


def has_graph(run: Run, output: Tensor, name: str) -> bool:
    """Refuse to differentiate a tensor of which nothing was recorded."""
    if is_constant := output.now(run).recorded is False:
        refusals.report(
            run,
            missing_graph().during(
                name, [("tensor" if name == "backward" else "input", output.describe(run))]
            ),
        )
    return not is_constant


def run_backward(run: Run, loss: Tensor, retains: bool | None, name: str = "backward") -> None:
    """Check a backward pass that the rule accepts, and note what the pass frees and reaches."""
    root = loss.now(run)
    run.state(Trainables).has_passes = True
    run.doubts += 1
    if not has_graph(run, loss, name):
        return
    _check_terms(run, root)
    tensors.hooks.run_pass(run, retains)
    token = Stored()
    for node in ancestors(root, surely=True):
        if node.saves and node.freed_by and run.facts.fields.get(node.freed_by) is True:
            _refuse_freed(run, node, name)
            return
        if node.saves and retains is False:
            node.freed_by = token
    run.heap.set(run.facts, token, True)
    if run.strict and not run.proof:
        trainables = run.state(Trainables)
        for node in ancestors(root, surely=False):
            trainables.reached.add(node.leaf or node)
            trainables.is_complete &= not node.has_unknown_parents


def _refuse_freed(run: Run, node: Tensor, name: str) -> None:
    error = GradientError(
        f"an earlier backward pass freed what {node.operation.removeprefix('nn.')} had saved",
        remedy="detach what the next round keeps, or pass retain_graph=True the first time",
    )
    refusals.report(run, error.during(name), (f"the freed values were computed at {node.site}",))


def _check_terms(run: Run, loss: Tensor) -> None:
    """Refuse a term of the loss that has lost its gradient, and so trains nothing."""
    pending, seen = [loss], set()
    while pending:
        node = pending.pop()
        is_sum = node.operation == "add" and node.made_spec.shape == ()
        if id(node) in seen or not (is_sum or node.operation in ("", *_SCALING)):
            continue
        seen.add(id(node))
        has_cut_term = node.is_cut or any(map(_is_lost_term, node.operands))
        if is_sum and node.parents and has_cut_term and not _cancels(node):
            run.refuse(
                "tensor-gradient",
                "add: this term of the loss has no gradient, so it trains nothing\n"
                "  leave out its detach(), item() or no_grad, or add it only to what is logged",
                site=node.site,
            )
        if is_sum or len(node.parents) == 1:
            pending += node.parents


def _is_lost_term(term: Tensor) -> bool:
    """A constant that the program detaches elsewhere is one that has a gradient in other calls."""
    if not term.is_cut or term.recorded is not False:
        return False
    while term.operation in _SCALING and (inner := [each for each in term.operands if each.is_cut]):
        term = inner[0]
    return not any(each.was_detached for each in term.operands)


def _cancels(total: Tensor) -> bool:
    """`y - y.detach() + z.detach()` gives one value the gradient of another, on purpose."""
    return any(each.operation == "sub" for x in total.operands for each in (x, *x.operands))


def may_have_run(run: Run) -> bool:
    """Whether a `.grad` may be anything but `None`."""
    has_passes = bool(run.proof) or run.state(Trainables).has_passes
    run.doubts += not has_passes
    return has_passes


def note_escape(run: Run, tensor: Tensor) -> None:
    if tensor.now(run).recorded is not False:
        note_unknown_pass(run)


def note_unknown_pass(run: Run) -> None:
    trainables = run.state(Trainables)
    trainables.has_passes, trainables.is_complete = True, False
    tensors.hooks.note_unknown_pass(run)


def report_unreached(run: Run) -> None:
    """Under `--strict`, point out each optimised parameter that no backward pass has reached."""
    trainables = run.state(Trainables)
    for parameter, site in trainables.optimised.items():
        name = parameter.layer.path() if parameter.layer else parameter.label or "this parameter"
        is_missed = parameter not in trainables.reached and parameter.now(run).recorded is True
        if run.modes.get("variant"):
            if parameter in trainables.reached:
                trainables.unreached.pop(name, None)
        elif is_missed and trainables.reached and trainables.is_complete:
            trainables.unreached[name] = site, parameter.site
    # Other flags than the defaults may lead to a parameter, which the second run then shows.
    if not (run.takes_defaults and run.took_defaults):
        for name, (site, origin) in trainables.unreached.items():
            message = f"no loss reaches {name}, which the optimiser at {site} is to train"
            with run.in_mode("variant", False):
                remedy = "  use it, freeze it, or remove it"
                strictness.report(run, f"{message}\n{remedy}", origin, "tensor-gradient")
        trainables.unreached = {}
    trainables.optimised, trainables.reached = {}, set()
    trainables.is_complete, trainables.has_passes = True, False
