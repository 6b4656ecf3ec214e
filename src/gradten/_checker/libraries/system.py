"""`sys`, `os`, `time`, `string`, `re` and `json`: texts, and the world around a program."""

from __future__ import annotations

import json
import string
from functools import partial

from gradten._checker import containers, integers, joining, sequences
from gradten._checker.libraries import builtin_functions, plain, table
from gradten._checker.libraries.table import model
from gradten._checker.run import Run, Stop
from gradten._checker.values import Condition, Items, Opaque, Slice, Value


class CommandLine(Value):
    """`sys.argv`, or a part of it."""

    def subscript(self, run: Run, key: object) -> object:
        return CommandLine() if isinstance(key, Slice) else Opaque(str)

    def items(self, run: Run) -> Items:
        return sequences.unknown_items(run, Opaque(str))

    def truth(self, run: Run) -> Condition:
        return Condition()

    def join(self, other: object, joiner: joining.Joiner) -> object:
        return self if isinstance(other, CommandLine) else NotImplemented

    def describe(self, run: Run) -> str:
        return "list"


class _Environment(Value):
    """`os.environ`."""

    type_names = ("os._Environ", *containers.Dict.type_names[1:])

    def subscript(self, run: Run, key: object) -> object:
        return Opaque(str)


table.enter("sys.argv", CommandLine())
table.enter("os.environ", _Environment())
model("sys.exit", takes_options=True)(builtin_functions.exit_program)


@model("os._exit", "os.abort", takes_options=True)
def _exit(run: Run, status: object = None) -> None:
    run.doubts += 1
    raise Stop


@model("os.getenv", takes_options=True)
def _get_variable(run: Run, key: object, default: object = None) -> object:
    return joining.join_all(run, [Opaque(str), default])


model("os._Environ.get")(lambda run, own, key, default=None: _get_variable(run, key, default))


def _some(kind: type, run: Run, /, *given: object, **named: object) -> object:
    return Opaque(kind)


_RESULTS: dict[type, dict[str, str]] = {
    float: {"time": "time perf_counter monotonic process_time thread_time"},
    int: {"time": "time_ns perf_counter_ns monotonic_ns", "os": "getpid", "os.path": "getsize"},
    bool: {"os.path": "exists isdir isfile isabs islink"},
    str: {
        "time": "strftime ctime asctime",
        "os": "getcwd",
        "os.path": "join abspath basename dirname expanduser expandvars normpath realpath relpath",
    },
}
for _kind, _modules in _RESULTS.items():
    for _module, _names in _modules.items():
        _dotted = (f"{_module}.{name}" for name in _names.split())
        model(*_dotted, takes_options=True, takes_unknowns=True)(partial(_some, _kind))

model("os.path.split", "os.path.splitext")(lambda run, path: (Opaque(str), Opaque(str)))
model("os.cpu_count")(lambda run: integers.some_int(run, 1))
model("os.listdir")(
    lambda run, path=None: containers.List(run, sequences.unknown_items(run, Opaque(str)))
)

for _name in string.__all__:
    if isinstance(_letters := getattr(string, _name), str):
        table.enter(f"string.{_name}", _letters)


@model("re.sub")
def _substitute(run: Run, pattern: object, repl: object, text: object, **_: object) -> object:
    """No pattern is ever run, since a search may take very long."""
    return Opaque(str) if isinstance(repl, str) else NotImplemented


@model("re.findall", "re.split")
def _find_all(run: Run, pattern: object, text: object, **_: object) -> object:
    has_no_groups = isinstance(pattern, str) and "(" not in pattern
    return containers.List(
        run, sequences.unknown_items(run, Opaque(str if has_no_groups else None))
    )


@model("json.loads")
def _loads(run: Run, text: object) -> object:
    try:
        return plain.compute(run, json.loads, (text,), {})
    except RecursionError:
        return NotImplemented


@model("json.dumps", takes_options=True)
def _dumps(run: Run, value: object, **options: object) -> object:
    # The options only lay the text out, and a large indent would take much memory.
    try:
        text = NotImplemented if options else plain.compute(run, json.dumps, (value,), {})
    except RecursionError:
        text = NotImplemented
    return Opaque(str) if text is NotImplemented else text


model("json.load")(lambda run, file: Opaque(why="it is read from a file"))
