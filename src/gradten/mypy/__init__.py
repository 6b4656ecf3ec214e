"""The mypy plugin: `plugins = gradten.mypy`. It never imports NumPy."""

from mypy.plugin import Plugin

__all__ = ["plugin"]


def plugin(version: str) -> type[Plugin]:
    """The entry point that mypy calls."""
    from gradten.mypy._plugin import GradtenPlugin

    return GradtenPlugin
