"""The mypy plugin, `plugins = gradten.mypy`, which makes mypy report what the checker finds.

The plugin infers no shapes itself, and never imports NumPy.

| Job | In |
|---|---|
| The hooks that mypy calls | `_plugin` |
| Getting control once in each file | `_probe` |
| Running the checker, and knowing when its result is stale | `_files` |
| Putting the findings among mypy's messages | `_messages` |
| Keeping mypy from refusing correct tensor code | `_hooks`, `_excuses` |
"""

from mypy.plugin import Plugin

__all__ = ["plugin"]


def plugin(version: str) -> type[Plugin]:
    """The entry point that mypy calls."""
    from gradten.mypy._plugin import GradtenPlugin

    return GradtenPlugin
