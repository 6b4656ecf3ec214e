"""Running a program for real, and comparing its tensors with the types that the checker infers.

    python -m typing_tests.tracing FILE...

prints each contradiction, the places at which an unknown shape arises, and the share of known
shapes. With `--all` it prints every place whose shape is unknown. It fails on a contradiction.

A *place* is a variable or an attribute where it is assigned, or a `return` statement, in the file
or in a file of the project that it imports. The share is taken over the places that held a tensor
in the run, and each counts once, however often it ran. A place's shape is *known* if, in all the
checker's types for the place, every size is a number or is made of named variables. It is not
known if one of those types is unknown, or if the checker never came to the place.

The checker's types for a place are those from following the program's calls. Only where it has
followed none are they those from proving the function alone. A value *contradicts* the checker if
it fits none of the types from calls, or none of those from the proof. All five kinds are compared,
and the shape with its names.
"""

import ast
import io
import os
import sys
import warnings
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, field
from importlib.machinery import PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from unittest import mock

from gradten._checker import Project, analyse
from gradten._checker.report import Place
from gradten._spec.spec import Spec
from typing_tests.inference import fact_of, has_known_shape, is_true, spell
from typing_tests.recording import NOTE, Recorder


@dataclass
class Trace:
    """Each list holds messages, in the order in which the run came to their places."""

    tensors: int = 0
    """How many places held a tensor."""
    contradictions: list = field(default_factory=list)
    unknown: list = field(default_factory=list)
    origins: list = field(default_factory=list)
    """The unknown places whose values are not computed from those of earlier ones."""
    raised: list = field(default_factory=list)
    """What the file's top-level statements raised. Their tensors are left out."""


def claims_by_place(report):
    return {Place(os.path.abspath(t.place.path), *t.place[1:]): t for t in report.types}


def contradiction(typed, fact):
    """The checker's types for a place, if a value that the place held fits none of them."""
    for claims in (typed.in_runs, typed.types) if typed else ():
        if claims and not any(is_true(claim, fact) for claim in claims):
            return claims
    return None


def is_known(typed):
    claims = (typed.in_runs or typed.types) if typed else ()
    tensors = [claim for claim in claims if not isinstance(claim, str)]
    return bool(tensors) and all(map(has_known_shape, tensors))


def trace(path):
    path = os.path.abspath(path)
    project = Project([os.path.dirname(path), "."])
    claims = claims_by_place(analyse(project, [project.source(path)], lists_types=True))
    result, facts, pending, origins = Trace(), {}, {}, _Origins()

    def listen(place, value):
        pending.setdefault(place, {})[fact := fact_of(value)] = None
        if isinstance(fact, Spec) and not is_known(claims.get(place)):
            origins.note(place, *recorder.statements[place], value, sys._getframe(2))

    recorder = Recorder(listen)
    for line, error in _run(path, project.sources, recorder):
        if error:
            result.raised.append(f"{os.path.relpath(path)}:{line}: raised {error!r}")
        for place, seen in () if error else pending.items():
            facts.setdefault(place, {}).update(seen)
        pending.clear()
    for place, seen in facts.items():
        typed, node = claims.get(place), recorder.statements[place][0]
        where = f"{os.path.relpath(place.path)}:{place.line}: {_name(node) or 'the result'}"
        for fact in seen:
            if wrong := contradiction(typed, fact):
                result.contradictions.append(f"{where} is {spell(fact)}, not {spell(*wrong)}")
                break
        if tensors := [fact for fact in seen if isinstance(fact, Spec)]:
            result.tensors += 1
            if not is_known(typed):
                inferred = spell(*(typed.in_runs or typed.types)) if typed else "not reached"
                result.unknown.append(f"{where} is {spell(tensors[0])}, and inferred: {inferred}")
                result.origins += result.unknown[-1:] * origins.is_origin[place]
    return result


def _name(node):
    return getattr(node, "id", None) or getattr(node, "attr", None)


class _Origins:
    """Tells where a shape first is unknown, by the names that each unknown value is made from.

    This guides the reader, and no figure depends on it.
    """

    def __init__(self):
        self.is_origin, self.names, self.values = {}, set(), set()

    def note(self, place, node, source, value, frame):
        if place not in self.is_origin:
            read = {self._key(part, frame) for part in ast.walk(source) if _name(part)}
            used = [value, *(frame.f_locals.get(name) for _, name in read)]
            is_derived = any((id(each), fact_of(each)) in self.values for each in used)
            self.is_origin[place] = not is_derived and read.isdisjoint(self.names)
        self.names.add(self._key(node, frame))
        self.values.add((id(value), fact_of(value)))

    @staticmethod
    def _key(node, frame):
        return frame.f_code if isinstance(node, ast.Name) else None, _name(node)


def _run(path, sources, recorder):
    """Run a file as a script, and give the line and the error of each top-level statement."""
    module = ModuleType("__main__")
    vars(module).update({NOTE: recorder, "__file__": path, "reveal_type": lambda value: value})
    tree = recorder.rewrite(Path(path).read_text("utf-8"), path)
    futures = [node for node in tree.body if getattr(node, "module", "") == "__future__"]
    with _as_script(path, module, _Importer(sources, recorder)):
        failed_until = 0
        for node in tree.body:
            # A failed assignment leaves nothing for the notes that follow it.
            if node.lineno > failed_until:
                try:
                    exec(compile(ast.Module([*futures, node], []), path, "exec"), vars(module))
                    yield node.lineno, None
                except (Exception, SystemExit) as error:
                    failed_until = node.end_lineno
                    yield node.lineno, error if getattr(error, "code", True) else None


@contextmanager
def _as_script(path, module, importer):
    own = [name for name, each in sys.modules.items() if importer.covers(each)]
    hidden = {name: sys.modules.pop(name) for name in own} | {"__main__": sys.modules["__main__"]}
    sys.modules["__main__"] = module
    try:
        with (
            mock.patch.object(sys, "argv", [path]),
            mock.patch.object(sys, "path", [os.path.dirname(path), *sys.path]),
            mock.patch.object(sys, "meta_path", [importer, *sys.meta_path]),
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(io.StringIO()),
        ):
            yield
    finally:
        for name in [name for name, each in sys.modules.items() if importer.covers(each)]:
            del sys.modules[name]
        sys.modules.update(hidden)


@dataclass
class _Importer:
    """Rewrites each file that the checker has read, when the program imports it."""

    sources: dict
    recorder: Recorder

    def covers(self, module):
        return isinstance(module, ModuleType) and vars(module).get("__file__") in self.sources

    def find_spec(self, name, path=None, target=None):
        spec, recorder = PathFinder.find_spec(name, path), self.recorder
        if spec is None or spec.origin not in self.sources:
            return None

        class Loader(SourceFileLoader):
            def exec_module(self, module):
                vars(module)[NOTE] = recorder
                tree = recorder.rewrite(self.get_source(name), self.path)
                exec(compile(tree, self.path, "exec"), vars(module))

        spec.loader = Loader(name, spec.origin)
        return spec


def main(arguments):
    tensors = unknown = contradictions = 0
    for path in (argument for argument in arguments if argument != "--all"):
        found = trace(path)
        for text in found.raised:
            print(text[:200])
        for text in found.contradictions:
            print(f"CONTRADICTED {text}")
        for text in found.unknown if "--all" in arguments else found.origins:
            print(f"unknown {text}")
        print(f"{path}: {found.tensors - len(found.unknown)} of {found.tensors} known")
        tensors, unknown = tensors + found.tensors, unknown + len(found.unknown)
        contradictions += len(found.contradictions)
    share = 1 - unknown / max(tensors, 1)
    print(f"{contradictions} contradicted; {tensors - unknown} of {tensors} known, {share:.1%}")
    return bool(contradictions)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
