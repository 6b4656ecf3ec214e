"""`argparse`, and `types.SimpleNamespace`.

A program is checked for the command line on which the user gives only what is required. So a number
has its default. A flag or a string has its default in the first run of a script, and is unknown in
the second. An option without a default is unknown in both.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn

from gradten._checker import (
    calls,
    classes,
    containers,
    escaping,
    expressions,
    integers,
    joining,
    opaques,
    sequences,
)
from gradten._checker.heap import ALIVE, MISSING
from gradten._checker.libraries import builtin_functions, plain, table
from gradten._checker.libraries.system import CommandLine
from gradten._checker.run import Run
from gradten._checker.values import (
    MORE_KEYWORDS,
    Condition,
    Items,
    Keywords,
    Many,
    OneOf,
    Opaque,
    Stored,
    Value,
    one_of,
)
from gradten._spec.sizes import Poly, type_of

_PARSER = "argparse.ArgumentParser"
_WHY = "it comes from the command line"
_TYPES: dict[str | None, type] = {
    f"builtins.{kind.__name__}": kind for kind in (int, float, str, bool)
}
_TOGGLE = "argparse.BooleanOptionalAction"
_SWITCHES = {"store_true": True, "store_false": False}
_ACTIONS = ("store", "store_const", "append", "extend", "count", _TOGGLE, *_SWITCHES)
_UNSURE = "<unsure>"
"""The field of a parser that may have options which the checker has not seen."""

_CHANGED = "<changed>"
"""The field of a parser whose defaults may not be those that the checker has seen."""


@dataclass(frozen=True, eq=False)
class _Option:
    """One call of `add_argument`. An `action` of "" is one that the checker does not know."""

    dest: str
    flags: tuple[str, ...] = ()
    action: str = ""
    nargs: object = None
    const: object = None
    default: object = None
    convert: object = None
    choices: object = None
    is_required: bool = False

    @property
    def is_positional(self) -> bool:
        return not self.flags[0].startswith("-")


class Parser(Stored):
    """Its fields are keyed by ("option", dest, flags), ("default", dest) and ("command", name)."""

    type_names = (_PARSER,)

    def __init__(self, run: Run) -> None:
        super().__init__()
        run.heap.set(self, ALIVE, True)

    def entries(self, kind: str) -> list[tuple[str, object]]:
        keys = (key for key in self.fields if isinstance(key, tuple) and key[0] == kind)
        return [(key[1], self.fields[key]) for key in keys]

    def options(self) -> list[_Option]:
        return [
            x if isinstance(x, _Option) else _Option(dest) for dest, x in self.entries("option")
        ]

    def forget(self, run: Run) -> Items:
        run.heap.set(self, _UNSURE, True)
        run.heap.set(self, _CHANGED, True)
        return ()

    def store_attribute(self, run: Run, name: str, value: object) -> object:
        is_wording = name in ("description", "epilog", "prog", "usage", "formatter_class")
        return None if is_wording else NotImplemented

    def join_field(self, key: Hashable, a: object, b: object, joiner: joining.Joiner) -> object:
        """An entry that differs between paths becomes `True`, or an unknown default."""
        if isinstance(key, tuple) and key[0] == "default":
            return a if isinstance(a, Opaque) and a.is_joined else _unknown(key[1], is_joined=True)
        return True


class _Commands(Value):
    """What `add_subparsers` gives."""

    type_names = ("argparse._SubParsersAction",)

    def __init__(self, parser: Parser) -> None:
        self.parser = parser

    def store_attribute(self, run: Run, name: str, value: object) -> object:
        return None if name == "required" else NotImplemented

    def forget(self, run: Run) -> Items:
        return (self.parser,)


def _unknown(dest: str, kind: type | None = None, is_joined: bool = False) -> Opaque:
    value = Opaque(kind, dest, _WHY)
    value.is_joined = is_joined
    return value


@table.model(_PARSER, takes_options=True)
def _make_parser(run: Run, *wording: object, parents: object = (), **settings: object) -> Parser:
    parser = Parser(run)
    for parent in expressions.items_of(run, parents):
        for key, entry in parent.fields.items() if isinstance(parent, Parser) else [(_UNSURE, 1)]:
            run.heap.set(parser, key, entry)
    if settings.keys() & {"argument_default", "prefix_chars"} or len(wording) > 4:
        parser.forget(run)
    return parser


def _method(*names: str) -> Callable[[Callable[..., object]], None]:
    def enter(model: Callable[..., object]) -> None:
        def call(run: Run, own: object, /, *given: object, **named: object) -> object:
            return model(run, own, given, named) if isinstance(own, Parser) else NotImplemented

        dotted = (f"{_PARSER}.{name}" for name in names)
        table.model(*dotted, takes_options=True, takes_unknowns=True)(call)

    return enter


_method("add_argument_group", "add_mutually_exclusive_group")(lambda run, own, *_: own)
_method("print_help", "print_usage")(lambda *_: None)
_method("format_help", "format_usage")(lambda *_: Opaque(str))
_method("get_default")(lambda *_: Opaque())
_method("error", "exit")(lambda run, *_: builtin_functions.exit_program(run))


@_method("add_argument")
def _add_argument(run: Run, own: Parser, given: Items, named: Keywords) -> object:
    flags = tuple(flag for flag in given if isinstance(flag, str) and flag)
    longest = next((flag for flag in flags if flag.startswith("--")), flags[0] if flags else "")
    is_optional = longest.startswith("-")
    dest = named.get("dest") or (longest.lstrip("-").replace("-", "_") if is_optional else longest)
    action = named.get("action") or "store"
    if not flags or len(flags) < len(given) or not isinstance(dest, str):
        run.heap.set(own, _UNSURE, True)
    elif action not in ("help", "version"):
        action = opaques.name_of(run, action) or action
        earlier = run.heap.get(own, ("default", dest))
        usual = not _SWITCHES[action] if isinstance(action, str) and action in _SWITCHES else None
        default = named.get("default", usual if earlier is MISSING else earlier)
        nargs = named.get("nargs")
        is_known = action in _ACTIONS and MORE_KEYWORDS not in named
        if not is_known:
            run.heap.set(own, _UNSURE, True)
        option = _Option(
            dest,
            flags,
            str(action) if is_known and default != argparse.SUPPRESS else "",
            nargs,
            named.get("const"),
            default,
            named.get("type"),
            named.get("choices"),
            bool(named.get("required")) if is_optional else nargs not in ("?", "*"),
        )
        run.heap.set(own, ("option", dest, flags), option)
    return _Commands(own)


@_method("set_defaults")
def _set_defaults(run: Run, own: Parser, given: Items, named: Keywords) -> None:
    if MORE_KEYWORDS in named:
        own.forget(run)
    for key, option in list(own.fields.items()):
        if isinstance(option, _Option) and option.dest in named:
            run.heap.set(own, key, replace(option, default=named[option.dest]))
    for dest, value in named.items():
        run.heap.set(own, ("default", dest), value)


@_method("add_subparsers")
def _add_subparsers(run: Run, own: Parser, given: Items, named: Keywords) -> object:
    dest = named.get("dest", "")
    if not isinstance(dest, str) or named.keys() & {MORE_KEYWORDS, "parser_class", "action"}:
        return NotImplemented
    run.heap.set(own, ("commands", dest), named.get("required") is True)
    return _Commands(own)


@table.model("argparse._SubParsersAction.add_parser", takes_options=True)
def _add_parser(run: Run, own: _Commands, name: object, **settings: object) -> object:
    aliases = expressions.items_of(run, settings.pop("aliases", ()))
    parser = _make_parser(run, **settings)
    for each in (name, *aliases):
        if not isinstance(each, str):
            return NotImplemented
        run.heap.set(own.parser, ("command", each), parser)
    return parser


def _any_word(run: Run, option: _Option) -> object:
    """What the option makes of one word that is not known."""
    kind = str if option.convert is None else _TYPES.get(opaques.name_of(run, option.convert))
    if kind is str and isinstance(option.choices, tuple | containers.List | containers.View):
        choices = expressions.items_of(run, option.choices)
        if 0 < len(choices) < joining.MAX_OPTIONS and all(isinstance(x, str) for x in choices):
            return one_of(choices)
    return _unknown(option.dest, kind)


def _any_value(run: Run, option: _Option) -> object:
    """The value of an option that the user has given."""
    if option.action in (_TOGGLE, *_SWITCHES):
        return _unknown(option.dest, bool)
    if option.action in ("store_const", "count"):
        return _unknown(option.dest, int) if option.action == "count" else option.const
    if option.action != "store":
        return containers.List(run, sequences.unknown_items(run, _unknown(option.dest)))
    word = _any_word(run, option)
    if option.nargs is None:
        return word
    if option.nargs == "?":
        return word if option.is_positional else joining.join_all(run, [word, option.const])
    count = option.nargs if isinstance(option.nargs, int) else None
    count_or_some = count or integers.some_int(run, int(option.nargs == "+"))
    return containers.List(run, sequences.spelled_out(run, (Many(word, count_or_some),)))


def _convert(run: Run, option: _Option, word: object) -> object:
    is_converted = isinstance(word, str) and option.convert is not None
    return calls.call(run, option.convert, (word,)) if is_converted else word


def _default(run: Run, option: _Option) -> object:
    if option.default is None and option.nargs == "*" and option.is_positional:
        return containers.List(run, ())
    return _convert(run, option, option.default)


def _is_numeric(run: Run, value: object) -> bool:
    if isinstance(value, tuple | containers.List):
        items = expressions.items_of(run, value)
        return bool(items) and all(_is_numeric(run, item) for item in items)
    return type_of(value) in (int, float, Poly)


def _usual_value(run: Run, option: _Option) -> object:
    """The value of an option when the checker is not told what the command line is."""
    if option.is_required:
        return _any_value(run, option)
    if option.default is not None:
        default = _default(run, option)
        if option.action == "store" and _is_numeric(run, default):
            return default
        if run.takes_defaults:
            run.took_defaults = True
            return default
    return _default_or_any(run, option)


def _default_or_any(run: Run, option: _Option) -> object:
    given = _any_value(run, option)
    if option.is_required:
        return given
    default = _default(run, option)
    if isinstance(given, Opaque) and given.kind in (type_of(default), None):
        return given
    if isinstance(given, containers.List) and isinstance(default, tuple | containers.List):
        return given
    return joining.join_all(run, [given, default])


def _values(run: Run, parser: Parser, choose: Callable[[Run, _Option], object]) -> Keywords:
    """The namespace's attributes. `MORE_KEYWORDS` is among them if there may be others."""
    by_dest: dict[str, list[_Option]] = {}
    for option in parser.options():
        by_dest.setdefault(option.dest, []).append(option)
    values: Keywords = dict(parser.entries("default"))
    for dest, (first, *others) in by_dest.items():
        if not all(option.action for option in (first, *others)):
            values[dest] = _unknown(dest)
        elif others and not (run.takes_defaults and choose is _usual_value):
            values[dest] = joining.join_all(run, [_default_or_any(run, x) for x in by_dest[dest]])
        elif others and first.default is None:
            values[dest] = _unknown(dest)
        else:
            values[dest] = choose(run, first)
    _add_commands(run, parser, values, choose)
    if _CHANGED in parser.fields:
        values = {dest: _unknown(dest) for dest in values}
    return values | ({MORE_KEYWORDS: True} if _UNSURE in parser.fields else {})


def _add_commands(
    run: Run, parser: Parser, values: Keywords, choose: Callable[[Run, _Option], object]
) -> None:
    """Which subcommand runs is not known, so the namespace gets the options of them all."""
    commands = dict(parser.entries("command"))
    found = [
        _values(run, each, choose) if isinstance(each, Parser) else {MORE_KEYWORDS: True}
        for each in commands.values()
    ]
    for dest in dict.fromkeys(dest for each in found for dest in each):
        options = [each[dest] for each in (values, *found) if dest in each]
        values[dest] = joining.join_all(run, options)
        if len(options) < len(found):
            values[dest] = _maybe_missing(values[dest], dest, parser)
    for dest, is_required in parser.entries("commands"):
        if dest:
            names = [*commands, *([] if is_required else [values.get(dest)])]
            is_known = commands and _UNSURE not in parser.fields
            values[dest] = joining.join_all(run, names) if is_known else _unknown(dest)


def _maybe_missing(value: object, dest: str, parser: Parser) -> object:
    is_own = any(name == dest for kind in ("option", "default") for name, _ in parser.entries(kind))
    options = value.options if isinstance(value, OneOf) else (value,)
    return value if is_own or MISSING in options else OneOf((*options, MISSING))


class _Reader(argparse.ArgumentParser):
    """Python's own parser, which tells the checker which words belong to which option."""

    def error(self, message: str) -> NoReturn:
        raise ValueError(message)

    def add_option(self, dest: str, option: _Option) -> None:
        nargs = option.nargs if isinstance(option.nargs, int | str) else None
        if option.is_positional:
            self.add_argument(dest, nargs=nargs)
        elif option.action in ("store", "append", "extend"):
            self.add_argument(*option.flags, dest=dest, nargs=nargs)
        elif option.action == _TOGGLE:
            self.add_argument(*option.flags, dest=dest, action=argparse.BooleanOptionalAction)
        else:
            self.add_argument(*option.flags, dest=dest, action="store_true")


def _read(parser: Parser, words: list[str]) -> dict[_Option, object] | None:
    """The words of each option that is given, or `None` if they cannot be told apart."""
    options, reader = parser.options(), _Reader(add_help=False, argument_default=argparse.SUPPRESS)
    is_plain = all(x.action and isinstance(x.nargs, int | str | None) for x in options)
    if not is_plain or parser.entries("commands") or _UNSURE in parser.fields:
        return None
    try:
        for place, option in enumerate(options):
            reader.add_option(str(place), option)
        found = vars(reader.parse_known_args(words)[0])
    except (ValueError, TypeError, argparse.ArgumentError):
        return None
    return {options[int(place)]: value for place, value in found.items()}


def _given_value(run: Run, option: _Option, words: object) -> object:
    if option.action in (_TOGGLE, *_SWITCHES):
        return _SWITCHES.get(option.action, words)
    if option.action != "store":
        return _any_value(run, option)
    if isinstance(words, list):
        return containers.List(run, tuple(_convert(run, option, word) for word in words))
    return _convert(run, option, option.const if words is None else words)


def _parse(run: Run, parser: Parser, args: object) -> Keywords:
    is_changed = run.project.is_assigned("argv") or run.project.is_changed("argv")
    if isinstance(args, CommandLine | None) and not is_changed:
        return _values(run, parser, _usual_value)
    try:
        words = () if args == "" else plain.to_python(run, args)
    except plain.NotPlain:
        words = None
    is_known = isinstance(words, list | tuple) and all(isinstance(word, str) for word in words)
    given = _read(parser, list(words or ())) if is_known else None
    values = _values(run, parser, _default_or_any)
    if given is not None:
        values |= {option.dest: _default(run, option) for option in reversed(parser.options())}
        values |= {option.dest: _given_value(run, option, x) for option, x in given.items()}
    return values


@_method("parse_args", "parse_intermixed_args")
def _parse_args(run: Run, own: Parser, given: Items, named: Keywords) -> object:
    # The result depends on `run.takes_defaults`, so the call that led here must not be remembered.
    run.doubts += 1
    if len(given) > 1 or named.keys() - {"args"}:
        escaping.escape(run, (*given, *named.values()))
        return Opaque(why=_WHY)
    args = given[0] if given else named.get("args")
    if isinstance(args, OneOf) and all(isinstance(x, CommandLine | None) for x in args.options):
        args = None
    return calls.call(run, table.lookup(run, "argparse.Namespace"), (), _parse(run, own, args))


@_method("parse_known_args", "parse_known_intermixed_args")
def _parse_known_args(run: Run, own: Parser, given: Items, named: Keywords) -> object:
    namespace = calls.call(run, table.lookup(run, f"{_PARSER}.parse_args"), (own, *given), named)
    return namespace, CommandLine()


def _fill(run: Run, own: object, /, *given: object, **named: object) -> object:
    if not isinstance(own, classes.Instance) or given:
        return NotImplemented
    for name, value in named.items():
        run.heap.set(own, *((classes.OPEN, True) if name == MORE_KEYWORDS else (name, value)))
    return None


def _has(run: Run, own: classes.Instance, name: object) -> object:
    found = classes.Namespace(run, own).contains(run, name)
    return Condition(hushes=True) if isinstance(found, Condition) else found


def _namespace_class(name: str, run: Run) -> classes.Class:
    members: dict[str, object] = {
        "__init__": _fill,
        "__contains__": _has,
        "<made up>": lambda run, own, *_: run.heap.set(own, classes.OPEN, True),
    }
    return table.library_class(name, members, takes_unknowns=True)


for _name in ("argparse.Namespace", "types.SimpleNamespace"):
    table.enter_per_run(_name, partial(_namespace_class, _name))
table.enter("argparse.SUPPRESS", argparse.SUPPRESS)
table.enter("argparse.REMAINDER", argparse.REMAINDER)
