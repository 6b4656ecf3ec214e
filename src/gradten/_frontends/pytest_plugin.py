"""pytest's option `--gradten-packages`. Without it, nothing more of gradten is imported."""

from typing import Any

_HELP = "packages, between commas, in which gradten verifies every annotated function"


def pytest_addoption(parser: Any, pluginmanager: Any) -> None:
    parser.getgroup("gradten").addoption("--gradten-packages", metavar="NAMES", help=_HELP)
    # pytest would rewrite and compile again each module of a distribution that has a plugin.
    hook = pluginmanager.rewrite_hook
    getattr(hook, "_must_rewrite", set()).discard("gradten")
    getattr(hook, "_marked_for_rewrite_cache", {}).clear()


def pytest_load_initial_conftests(early_config: Any) -> None:
    """The earliest moment, since a `conftest.py` may import the packages."""
    given = early_config.known_args_namespace.gradten_packages
    if given is None:
        return
    from gradten.errors import ArgumentError
    from gradten.interop import install_import_hook

    names = [name.strip() for name in given.split(",")]
    try:
        early_config.add_cleanup(install_import_hook(names).uninstall)
    except ArgumentError as error:
        raise _usage_error(error.reason) from None
    early_config.pluginmanager.register(_Unused(names))


def _usage_error(reason: str) -> BaseException:
    import sys

    error: BaseException = sys.modules["pytest"].UsageError(f"--gradten-packages: {reason}")
    return error


class _Unused:
    """A misspelt name would else verify nothing, in silence."""

    def __init__(self, names: list[str]) -> None:
        self._names = names

    def pytest_collection_finish(self) -> None:
        from importlib.util import find_spec

        for name in self._names:
            try:
                found = find_spec(name) is not None
            except ModuleNotFoundError:
                found = False
            if not found:
                raise _usage_error(f"there is no package {name!r}")
