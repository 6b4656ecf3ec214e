"""Two changes to how Numba compiles, which its public interface does not offer.

`HelperCompiler` is for helpers that are only ever compiled into kernels. Numba would optimise each
and make machine code of it, though nothing calls that code. `compile_callback` caches a kernel that
Numba would compile anew in each process.

Compiling a helper by itself also gives wrong results. Making machine code rewrites the helper's IR,
and may express an integer address as an offset from the null pointer. The kernel that links this IR
is optimised again, and LLVM then deletes each read of such an address as undefined.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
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


class _CacheOfOneKernel(FunctionCache):
    """Each kernel has a folder to itself, so the key need not tell functions apart.

    Numba's key covers a function's closure, and a helper in it differs from process to process.
    """

    def _index_key(self, signature: object, codegen: Any) -> object:
        return signature, codegen.magic_tuple()


def compile_callback(
    function: Callable[..., object], signature: object, cache: bool, options: dict[str, Any]
) -> Any:
    """As `numba.cfunc`. The `signature` is a pair of the arguments' types and the result's."""
    make_callback: Callable[..., Any] = CFunc
    make_cache: Callable[..., object] = _CacheOfOneKernel
    callback = make_callback(function, signature, {}, options)
    if cache:
        callback._cache = make_cache(function)
    callback.compile()
    return callback
