"""A pipeline of Numba's for helpers that are only ever compiled into kernels.

Numba would optimise each helper and make machine code of it, though nothing calls that code. With
helpers that call further helpers, this is a large part of the time that a kernel takes to compile.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import register_pass
from numba.core.typed_passes import NativeLowering


class _UnoptimisedLibrary(JITCodeLibrary):
    """LLVM IR, which stays as it is until a kernel links it in."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@register_pass(mutates_CFG=True, analysis_only=False)
class _HelperLowering(NativeLowering):
    _name = "gradten_helper_lowering"

    def run_pass(self, state: Any) -> bool:
        context = state.targetctx
        library: Callable[..., object] = _UnoptimisedLibrary
        lower: Callable[..., bool] = super().run_pass
        state.library = library(context.codegen(), state.func_id.func_qualname)
        state.flags = state.flags.copy()
        state.flags.no_compile = True
        lower(state)

        # Numba finds a helper's IR by its entry point for Python, which may be any built-in method.
        entry_point = object().__sizeof__
        context.insert_user_function(entry_point, state.cr.fndesc, [state.library])
        state.cr = state.cr._replace(cfunc=entry_point)
        return True


class HelperCompiler(CompilerBase):
    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_HelperLowering if step is NativeLowering else step, description)
            for step, description in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]
