"""The table of all operations, which the site adds to `docs/operations.md`."""

import inspect
from collections import defaultdict
from collections.abc import Iterator

import gradten as gt
from manual import surface

PLACEHOLDER = "<!-- The site shows the table of all operations here. -->"

_TOOLS = "tools"


def table() -> str:
    """A row for each family, with a line for each module and a link for each operation."""
    links: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for link, function in _operations():
        match function.__module__.split("."):
            case ["gradten", "_ops", family, module]:
                links[family][module].append(link)
            case ["gradten", "_tensor"]:
                # `size`, `dim` and `numel` are defined in the class itself.
                links["shape"]["size"].append(link)
            case _:
                links[_TOOLS][""].append(link)
    rows = ["| Family | All its operations |", "|---|---|"]
    for family in sorted(links, key=lambda family: (family == _TOOLS, family)):
        lines = [", ".join(group) for _, group in sorted(links[family].items())]
        rows.append(f"| {family.capitalize()} | {'<br>'.join(lines)} |")
    return "\n".join(rows)


def _operations() -> Iterator[tuple[str, object]]:
    """Each function, and each method that is not a function too, with a link to its reference."""
    functions = {name: value for name, value in surface.exports(gt) if inspect.isfunction(value)}
    for name, function in functions.items():
        yield f"[`{name}`](reference/gradten.md#{name})", function
    for dotted, function in surface.submodule_operations().items():
        module, _, name = dotted.rpartition(".")
        yield f"[`{dotted}`](reference/gradten.{module}.md#{name})", function
    for name, method in surface.members(gt.Tensor).items():
        if inspect.isfunction(method) and name[0] != "_" and name not in functions:
            yield f"[`x.{name}`](reference/gradten.Tensor.md#{name})", method
