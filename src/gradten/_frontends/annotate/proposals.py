"""A proposed signature for each function that the program calls, and its weaker forms."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import combinations

from gradten._checker import functions
from gradten._checker.provenance import RecordedCall, Recorder, Snapshot
from gradten._checker.sources import Source, body_of
from gradten._frontends.annotate import forms, wording
from gradten._frontends.annotate.forms import RESULT, Samples, Slot
from gradten._frontends.annotate.solving import Origins, Solution, literals_around
from gradten._spec.sizes import Size

# Any other decorator may read the annotations, or call the function with other arguments.
_HARMLESS = {"staticmethod", "classmethod", "property", "checked", "compile", "contextmanager"}
_HARMLESS |= {"no_grad", "enable_grad", "inference_mode", "autocast", "override"}
_WORD = re.compile(r"\b[^\W\d_]\w*(?![\w(])")
_CALLS_OF_A_KIND = 4


@dataclass(eq=False)
class Proposal:
    source: Source
    node: ast.FunctionDef
    name: str
    """The function's name in the checker's messages."""
    is_enforced: bool
    """Whether the run time verifies the signature, and makes dim names of its words."""
    slots: list[Slot] = field(default_factory=list)
    added: dict[str, str] = field(default_factory=dict)
    """The new annotations with bare tensors, by parameter. Other slots are in the file's own."""
    values: dict[str, dict[int, Size]] = field(default_factory=dict)
    """What each word is in each call."""

    @property
    def inputs(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.parameter != RESULT]

    @property
    def results(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.parameter == RESULT]

    def words(self) -> set[str]:
        return {word for slot in self.slots for dim in slot.dims for word in words_in(dim)}

    def input_words(self) -> set[str]:
        return {word for slot in self.inputs for dim in slot.dims for word in words_in(dim)}

    def drop_vague_containers(self) -> None:
        """Of a dict of unlike tensors, a shape string can say nothing."""
        for name in {slot.parameter for slot in self.slots if slot.is_nested}:
            if all(slot.dims == ["..."] for slot in self.slots if slot.parameter == name):
                self.slots = [slot for slot in self.slots if slot.parameter != name]

    def settle(self) -> None:
        """A result's `_` would let a dim name out, and would hide that from the checker."""
        is_loose = any(x[0] in "_." for slot in self.results for x in slot.dims)
        if self.is_enforced and is_loose and self.input_words():
            self.slots = self.inputs

    def weaken(self, message: str) -> None:
        """Give up the least that may have caused a refusal. In the end no slot is left."""
        reason = message.partition("\n")[0].removeprefix(f"{self.name}: ")
        # A word that stands on both sides of a mismatch is not its cause.
        once = {word for word, count in Counter(_WORD.findall(reason)).items() if count == 1}
        if message.startswith(f"{self.name}: result") and self.results:
            if not (self._free_results(reason) or self._free_results(message)):
                self.slots = self.inputs
        elif pair := self._equal_pair(reason):
            self._unite(pair)
        elif not any(
            map(self._hide_words, (once, *map(words_in, (reason, message)), self.words()))
        ):
            if any(slot.dims != ["..."] for slot in self.inputs):
                for slot in self.inputs:
                    is_numbered = any(dim[0] not in "_." for dim in slot.dims)
                    slot.dims = [_hidden(x) for x in slot.dims] if is_numbered else ["..."]
            else:
                self.slots = self.inputs if self.results else []
        self.settle()

    def _equal_pair(self, reason: str) -> set[str]:
        """The two words that a refusal sets against each other, if all calls make them equal."""
        items = set(re.split(r"[\s,=\[\]]+", reason)) & self.input_words() & self.values.keys()
        pairs = [{a, b} for a, b in combinations(items, 2) if self.values[a] == self.values[b]]
        return pairs[0] if len(pairs) == 1 else set()

    def _unite(self, pair: set[str]) -> None:
        dims = (dim for slot in self.inputs for dim in slot.dims)
        kept = next(word for dim in dims for word in _WORD.findall(dim) if word in pair)
        for slot in self.slots:
            slot.dims = [_WORD.sub(lambda x: kept if x[0] in pair else x[0], d) for d in slot.dims]

    def _hide_words(self, words: set[str]) -> bool:
        """`_width` is unchecked, but still tells a reader what the dim is."""
        before = [list(slot.dims) for slot in self.inputs]
        for slot in self.inputs:
            slot.dims = [_hidden(dim) if words_in(dim) & words else dim for dim in slot.dims]
        return before != [slot.dims for slot in self.inputs]

    def _free_results(self, message: str) -> bool:
        """Untie those dims of the result that a message mentions from all other dims."""
        mentioned, is_changed = set(re.findall(r"\w+", message)), False
        for slot in self.results:
            for place, dim in enumerate(slot.dims):
                uses = sum(dim.lstrip("*") in words_in(x) for y in self.slots for x in y.dims)
                is_free = dim[0] in "_." or uses == 1
                if not is_free and mentioned & {dim, *words_in(dim)}:
                    spare = "*" * dim.startswith("*") + next(wording.spare_words(self.words()))
                    slot.dims[place] = spare if self.is_enforced else _hidden(dim)
                    is_changed = True
        return is_changed


def words_in(text: str) -> set[str]:
    return set(_WORD.findall(text))


def _hidden(dim: str) -> str:
    if dim[0] in "*.":
        return "..."
    return f"_{dim.lstrip('_')}" if dim.isidentifier() and len(dim) > 1 else "_"


def propose(recorder: Recorder) -> Iterator[Proposal]:
    by_node: dict[ast.AST, list[RecordedCall]] = {}
    for call in recorder.calls:
        by_node.setdefault(call.function.node, []).append(call)
    origins = Origins(recorder)
    for node, calls in by_node.items():
        function = calls[0].function
        # The run time would hold the calls that the checker has not seen to the new signature.
        if function.owner in recorder.handed_out:
            continue
        if isinstance(node, ast.FunctionDef) and _is_open(function, node):
            proposal = _propose(origins, node, calls)
            if proposal.slots:
                yield proposal


def _is_open(function: functions.Function, node: ast.FunctionDef) -> bool:
    """Whether a function has no shapes yet, and can take them."""
    called = (getattr(each, "func", each) for each in node.decorator_list)
    names = {getattr(each, "id", None) or getattr(each, "attr", "") for each in called}
    has_shapes = function.contract is None or function.contract.has_shapes
    return names <= _HARMLESS and not (has_shapes or function.overloads)


def _propose(origins: Origins, node: ast.FunctionDef, every_call: list[RecordedCall]) -> Proposal:
    calls = _choose_calls(every_call)
    function = calls[0].function
    is_enforced = function.is_checked or bool(function.owner and function.owner.checks_methods)
    proposal = Proposal(function.source, node, function.name, is_enforced)
    if is_enforced and _is_unreadable(function.source, node):
        return proposal
    declared = node.args
    places = {
        x.arg: x.annotation for x in (*declared.posonlyargs, *declared.args, *declared.kwonlyargs)
    }
    if not (function.is_constructor or body_of(node).is_generator):
        places[RESULT] = node.returns
    for name, annotation in places.items():
        samples = _samples(calls, name)
        samples += [(0, each) for each in origins.recorder.scalars.get((node, name), ())]
        if name == RESULT:
            samples += [(0, x) for call in every_call for x in call.result if x.is_scalar]
        if name in function.defaults and function.defaults[name] is None:
            samples.append((0, Snapshot("NoneType")))
        if annotation is None and (text := forms.write_annotation(samples)):
            proposal.added[name] = text
            annotation = ast.parse(text, mode="eval").body
        slots = list(forms.find_slots(name, annotation, samples)) if annotation else []
        proposal.slots += slots
        # Shapes make the run time test the function's other annotations too.
        if is_enforced and annotation and not forms.passes(annotation, samples, slots):
            proposal.slots = []
            return proposal
    if proposal.slots:
        literals = literals_around(function)
        solutions = [Solution(origins, call, literals) for call in calls]
        proposal.values = wording.choose_words(proposal.slots, solutions, is_enforced)
        proposal.drop_vague_containers()
        proposal.settle()
    if is_enforced and not _may_name_dims(origins.recorder, proposal, every_call):
        for slot in proposal.slots:
            slot.dims = [dim if dim.isdecimal() else _hidden(dim) for dim in slot.dims]
    return proposal


def _is_unreadable(source: Source, node: ast.FunctionDef) -> bool:
    """Whether a tensor's annotation has a name that is imported only under `TYPE_CHECKING`."""
    blocks = (x for x in source.tree.body if isinstance(x, ast.If))
    hidden = {
        alias.asname or alias.name
        for block in blocks
        if "TYPE_CHECKING" in ast.unparse(block.test)
        for alias in ast.walk(block)
        if isinstance(alias, ast.alias)
    }
    annotations = [*(each.annotation for each in functions.parameters_of(node.args)), node.returns]
    texts = map(ast.unparse, filter(None, annotations))
    return any("Tensor" in text and words_in(text) & hidden for text in texts)


def _choose_calls(calls: list[RecordedCall]) -> list[RecordedCall]:
    """A few calls with each combination of types. The rounds of a loop add nothing new."""
    kinds: dict[object, list[RecordedCall]] = {}
    for call in calls:
        kinds.setdefault((*call.arguments.values(), call.result), []).append(call)
    # Where no flag is known, many sizes are not. The verification covers those calls.
    usual = [x for same in kinds.values() for x in _spread([x for x in same if not x.is_variant])]
    return usual or [x for same in kinds.values() for x in _spread(same)]


def _spread(calls: list[RecordedCall]) -> list[RecordedCall]:
    """The first calls from each place in the program, since each may have sizes of its own."""
    by_site: dict[object, list[RecordedCall]] = {}
    for call in calls:
        by_site.setdefault(call.sites, []).append(call)
    return [call for same in by_site.values() for call in same[:_CALLS_OF_A_KIND]]


def _samples(calls: list[RecordedCall], name: str) -> Samples:
    return [
        (number, option)
        for number, call in enumerate(calls)
        for option in (call.result if name == RESULT else call.arguments.get(name, ()))
    ]


def _may_name_dims(recorder: Recorder, proposal: Proposal, calls: list[RecordedCall]) -> bool:
    """Whether the checker can follow the new dim names wherever they go."""
    usual = [call for call in calls if not call.is_variant] or calls
    if calls[0].function.is_constructor or any(call.is_blind or call.stores for call in usual):
        return False
    leaves = [leaf for call in usual for option in call.result for leaf in option.leaves()]
    covered = {spec for slot in proposal.results for _, spec in slot.specs}
    escapes = any(
        x.kind in ("object", "unknown") or (x.spec and x.spec not in covered) for x in leaves
    )
    return not (escapes and recorder.blind_spots)
