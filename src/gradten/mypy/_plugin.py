"""The hooks that mypy calls."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from mypy.checker import TypeChecker
from mypy.errors import CompileError
from mypy.nodes import MypyFile
from mypy.options import Options
from mypy.plugin import AnalyzeTypeContext, FunctionContext, Plugin, ReportConfigContext
from mypy.semanal import SemanticAnalyzer
from mypy.typeanal import TypeAnalyser
from mypy.types import Type

from gradten._checker import Finding, Place, Report
from gradten._checker.report import REVEALED
from gradten._frontends.user_rules import SETTINGS_FILES, RulesError, load_user_rules
from gradten.mypy import _excuses, _hooks, _probe
from gradten.mypy._files import Files
from gradten.mypy._messages import CODES, Messages

_Hook = Callable[[Any], Any]
_COMMAND = "<string>"
"""The path that mypy gives to the text of `-c`."""


class GradtenPlugin(Plugin):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        try:
            self._rules = load_user_rules([*SETTINGS_FILES, *filter(None, [options.config_file])])
        except RulesError as error:
            raise CompileError([f"gradten: {error}"]) from None
        self._files = self._read_files()
        self._reports: dict[tuple[str, bool], tuple[str | None, Report]] = {}
        self._faults: dict[str, Finding] = {}
        self._analyzer: SemanticAnalyzer | None = None
        self._probed: MypyFile | None = None
        self._daemon_round: object = None

    def _read_files(self) -> Files:
        search_path = [*os.environ.get("MYPYPATH", "").split(os.pathsep), *self.options.mypy_path]
        texts = {
            os.path.abspath(path): Path(shadow).read_text("utf-8-sig", "replace")
            for path, shadow in self.options.shadow_file or []
            if os.path.isfile(shadow)
        }
        if lines := [text for flag, text in pairwise(sys.argv) if flag in ("-c", "--command")]:
            texts[os.path.abspath(_COMMAND)] = "\n".join(lines)
        return Files([".", "src", *filter(None, search_path)], texts, self._rules)

    def report_config_data(self, ctx: ReportConfigContext) -> str | None:
        """mypy's cache of a file is stale once the body of anything that it imports has changed."""
        return self._files.digest(ctx.path) if _is_users(ctx.id, ctx.path) else None

    # Running the checker

    def get_type_analyze_hook(self, fullname: str) -> Callable[[AnalyzeTypeContext], Type] | None:
        """mypy asks this first in each file, for the type of `__name__`."""
        if self._analyzer is None:
            return self._meet_analyzer
        file = self._analyzer.cur_mod_node
        if file is not self._probed:
            self._probed = file
            if _is_users(file.fullname, file.path):
                _probe.add_probe(file, self._analyzer.named_type("builtins.function"))
        return None

    def _meet_analyzer(self, context: AnalyzeTypeContext) -> Type:
        assert isinstance(context.api, TypeAnalyser)
        assert isinstance(context.api.api, SemanticAnalyzer)
        self._analyzer = context.api.api
        return context.api.analyze_type(context.type)

    def _run_probe(self, target: str, call: FunctionContext) -> Type:
        checker = call.api
        assert isinstance(checker, TypeChecker)
        errors, path = checker.errors, checker.path
        if path in errors.ignored_files:
            return call.default_return_type
        messages = Messages(errors, path, target)
        if self.options.fine_grained_incremental:
            messages.keep_in_daemon()
            # The daemon starts a new table of messages whenever a file has changed.
            if errors.error_info_map is not self._daemon_round:
                self._daemon_round, self._files = errors.error_info_map, self._read_files()
        try:
            if self._files.digest(path):
                _probe.repeat_in_next_pass(checker)
                strict = errors.is_error_code_enabled(CODES["tensor-unchecked"])
                self._report(path, strict, messages)
        except Exception as fault:
            line = (isinstance(fault, SyntaxError) and fault.lineno) or 1
            messages.add(_as_finding(fault, path, line))
        if path in self._faults:
            messages.add(self._faults[path])
        return call.default_return_type

    def _report(self, path: str, strict: bool, messages: Messages) -> None:
        report, source = self._analyse(path, strict), self._files.source(path)
        types = [typed for typed in report.types if typed.place.path == source.path]
        for info in messages.of_mypy:
            if info.severity == "error" and _excuses.is_excused(info, source.tree, types):
                messages.hide(info)
        messages.show_tensor_types(types)
        messages.keep_comments_for_callers(source)
        for finding in report.ignored:
            messages.note_ignored(finding, source)
        for finding in report.findings:
            if finding.code != REVEALED and not self._is_found_elsewhere(finding, strict, messages):
                messages.add(finding)

    def _is_found_elsewhere(self, finding: Finding, strict: bool, messages: Messages) -> bool:
        """Whether a finding is in another file, which gives it without this file's calls too."""
        if messages.is_here(finding.place):
            return False
        others = self._analyse(finding.place.path, strict).findings
        return any((x.place, x.code) == (finding.place, finding.code) for x in others)

    def _analyse(self, path: str, strict: bool) -> Report:
        key, digest = (os.path.abspath(path), strict), self._files.digest(path)
        if key not in self._reports or self._reports[key][0] != digest:
            self._reports[key] = digest, self._files.analyse(path, strict)
        return self._reports[key][1]

    # Correcting mypy's types

    def _in_tensor_code(self, hook: Callable[[Plugin, Any], Type], default: str) -> _Hook:
        """The hook, for files that can reach gradten. Others get the context's `default`."""

        def run(context: Any) -> Any:
            file = context.api.tree
            try:
                if _is_users(file.fullname, file.path) and self._files.digest(file.path):
                    return hook(self, context)
            except Exception as fault:
                # The probe reports it, since mypy drops the errors of the overloads that it tries.
                self._faults[file.path] = _as_finding(fault, file.path, context.context.line)
            return getattr(context, default)

        return run

    def get_function_hook(self, fullname: str) -> _Hook | None:
        if fullname.endswith(f".{_probe.NAME}"):
            return partial(self._run_probe, fullname)
        if fullname == "builtins.sum":
            return self._in_tensor_code(_hooks.infer_sum, "default_return_type")
        if fullname in _hooks.TORCH_RESULTS:
            hook = partial(_hooks.infer_torch_result, fullname)
            return self._in_tensor_code(hook, "default_return_type")
        return None

    def get_method_hook(self, fullname: str) -> _Hook | None:
        if fullname in _hooks.POWERS:
            return self._in_tensor_code(_hooks.infer_power, "default_return_type")
        if fullname in _hooks.EQUALITIES:
            return self._in_tensor_code(_hooks.infer_equality, "default_return_type")
        if fullname == _hooks.UFUNC_CALL:
            return self._in_tensor_code(_hooks.infer_ufunc, "default_return_type")
        return None

    def get_function_signature_hook(self, fullname: str) -> _Hook | None:
        if fullname.startswith("gradten."):
            hook = partial(_hooks.adjust_library_signature, fullname)
            return self._in_tensor_code(hook, "default_signature")
        return None

    def get_method_signature_hook(self, fullname: str) -> _Hook | None:
        if fullname in _hooks.ADDITIONS:
            return self._in_tensor_code(_hooks.admit_any_layer, "default_signature")
        return self.get_function_signature_hook(fullname)

    def get_attribute_hook(self, fullname: str) -> _Hook | None:
        if _hooks.is_open_attribute(self, fullname):
            return self._in_tensor_code(_hooks.open_attribute, "default_attr_type")
        return None


def _is_users(module: str, path: str) -> bool:
    """Whether a file is neither a stub, nor installed, nor gradten's own."""
    is_library = module.partition(".")[0] == "gradten" or f"-packages{os.sep}" in path
    return not (is_library or path.endswith(".pyi") or os.path.isdir(path))


def _as_finding(fault: Exception, path: str, line: int) -> Finding:
    return Finding(Place(path, line, 0, line, 1), "tensor-internal", _explain(fault))


def _explain(fault: Exception) -> str:
    if isinstance(fault, SyntaxError):
        version = ".".join(map(str, sys.version_info[:2]))
        return (
            f"this file's tensors are unchecked, as Python {version} cannot parse it: {fault.msg}\n"
            "  run mypy with the Python that runs the program"
        )
    frame = traceback.extract_tb(fault.__traceback__)[-1]
    return (
        f"the gradten plugin failed, so this is unchecked: {type(fault).__name__}: {fault}\n"
        f"  in {frame.name}, at {Path(frame.filename).name}:{frame.lineno}; please report it"
    )
