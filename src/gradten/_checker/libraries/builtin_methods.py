"""The methods of lists, tuples, dicts, sets and strings."""

from __future__ import annotations

from functools import partial

from gradten._checker import comparisons, containers, expressions, integers, joining, sequences
from gradten._checker.containers import Dict, List, Set, View
from gradten._checker.expressions import items_of
from gradten._checker.heap import MISSING
from gradten._checker.libraries import builtin_functions, plain
from gradten._checker.libraries.table import model
from gradten._checker.run import Run
from gradten._checker.values import Items, Opaque, options_of
from gradten._spec import sizes


@model("builtins.list.append", takes_options=True)
def _append(run: Run, own: List, item: object) -> None:
    own.append(run, item)


@model("builtins.list.extend")
def _extend(run: Run, own: List, iterable: object) -> None:
    own.set(run, own.get(run) + items_of(run, iterable))


@model("builtins.list.insert", takes_options=True)
def insert(run: Run, own: List, index: object, item: object) -> None:
    items = own.get(run)
    if isinstance(index, int) and (index == 0 or sequences.is_exact(items)):
        own.set(run, (*items[:index], item, *items[index:]))
    else:
        own.set(run, sequences.summarise(run, (*items, item)))


@model("builtins.list.pop")
def pop(run: Run, own: List, index: object = -1) -> object:
    items = own.get(run)
    found = own.subscript(run, index)
    if isinstance(index, int) and (index in (0, -1) or sequences.is_exact(items)):
        head = sequences.sliced(run, items, None, index, None)
        own.set(
            run, head + (() if index == -1 else sequences.sliced(run, items, index + 1, None, None))
        )
    else:
        own.set(run, sequences.summarise(run, items, sizes.subtract(sequences.length(items), 1)))
    return found


@model("builtins.list.remove", takes_options=True)
def _remove(run: Run, own: List, item: object) -> None:
    items = own.get(run)
    place = _index(run, own, item)
    if isinstance(place, int) and sequences.is_exact(items):
        own.set(run, items[:place] + items[place + 1 :])
    else:
        own.set(run, sequences.some_of(run, items))


@model("builtins.list.index", "builtins.tuple.index", takes_options=True)
def _index(run: Run, own: object, item: object) -> object:
    items = items_of(run, own)
    for place, each in enumerate(items):
        if (is_same := comparisons.is_among(run, item, (each,))) is True:
            return place
        if is_same is not False:
            break
    return integers.some_int(run, 0, sizes.subtract(sequences.length(items), 1))


@model("builtins.list.count", "builtins.tuple.count", takes_options=True)
def _count(run: Run, own: object, item: object) -> object:
    known = plain.compute(run, lambda items, item: items.count(item), (own, item), {})
    return integers.some_int(run) if known is NotImplemented else known


@model("builtins.list.sort")
def _sort(run: Run, own: List, key: object = None, reverse: object = False) -> None:
    own.set(run, builtin_functions.sort(run, own, key, reverse).get(run))


model("builtins.list.reverse")(lambda run, own: own.set(run, sequences.reverse(run, own.get(run))))
model("builtins.list.clear")(lambda run, own: own.set(run, ()))
model("builtins.list.copy")(lambda run, own: List(run, own.get(run)))
model("builtins.list.__getitem__")(lambda run, own, key: own.subscript(run, key))
model("builtins.dict.__getitem__")(lambda run, own, key: own.subscript(run, key))
model("builtins.dict.copy")(lambda run, own: Dict(run, own.pairs(run), own.rest(run)))


class _DictView(View):
    """The keys, the values or the items of a dict. The view shows later changes too."""

    def __init__(self, name: str, source: Dict) -> None:
        super().__init__(name, ())
        self.source = source

    def items(self, run: Run) -> Items:
        if self.name == "dict_items":
            return self.source.entries(run)
        return self.source.column(run, int(self.name == "dict_values"))


model("builtins.dict.keys")(lambda run, own: _DictView("dict_keys", own))
model("builtins.dict.values")(lambda run, own: _DictView("dict_values", own))
model("builtins.dict.items")(lambda run, own: _DictView("dict_items", own))


@model("builtins.dict.get", takes_options=True)
def _get(run: Run, own: Dict, key: object, default: object = None) -> object:
    found = options_of(own.lookup(run, key))
    return joining.join_all(run, [default if each is MISSING else each for each in found])


@model("builtins.dict.setdefault", takes_options=True)
def _set_default(run: Run, own: Dict, key: object, default: object = None) -> object:
    own.put(run, key, value := _get(run, own, key, default))
    return value


@model("builtins.dict.pop", takes_options=True)
def _pop_key(run: Run, own: Dict, key: object, default: object = MISSING) -> object:
    value = own.subscript(run, key) if default is MISSING else _get(run, own, key, default)
    own.put(run, key, MISSING)
    return value


@model("builtins.dict.update", takes_options=True, takes_unknowns=True)
def _update(run: Run, own: Dict, source: object = (), /, **named: object) -> None:
    own.absorb(run, builtin_functions.make_dict(run, source, **named))


@model("builtins.dict.clear", "builtins.set.clear")
def _clear(run: Run, own: Dict) -> object:
    if type(own) not in (Dict, Set):
        return NotImplemented
    own.change(run, "<pairs>", {})
    own.change(run, "<rest>", MISSING)
    return None


@model("builtins.set.add", takes_options=True)
def _add(run: Run, own: Set, item: object) -> None:
    own.put(run, item, True)


@model("builtins.set.update")
def _add_all(run: Run, own: Set, *iterables: object) -> None:
    for iterable in iterables:
        items = items_of(run, iterable)
        members = plain.members_of(run, iterable, items)
        own.add_all(run, items if members is None else tuple(set(members)))


@model("builtins.set.discard", "builtins.set.remove", takes_options=True)
def _discard(run: Run, own: Set, item: object) -> None:
    own.put(run, item, MISSING)


def _combine(operator: str, run: Run, own: Set, other: object) -> object:
    return own.operate(run, operator, builtin_functions.make_set(run, other), False)


for _name, _operator in (("union", "or"), ("intersection", "and"), ("difference", "sub")):
    model(f"builtins.set.{_name}")(partial(_combine, _operator))


def _text_method(
    name: str, kind: str, run: Run, text: object, /, *given: object, **named: object
) -> object:
    arguments: Items = tuple(
        items_of(run, each) if isinstance(each, containers.Iterator) else each for each in given
    )
    is_small = name != "replace" or not any(isinstance(x, str) and len(x) > 100 for x in given)
    known = (
        plain.compute(run, getattr(str, name), (text, *arguments), named)
        if is_small
        else NotImplemented
    )
    if known is not NotImplemented:
        return known
    if kind == "list":
        return List(run, sequences.unknown_items(run, Opaque(str)))
    return Opaque({"str": str, "bool": bool, "int": int}.get(kind))


_TEXT_METHODS = {
    "str": "capitalize casefold join lower lstrip removeprefix removesuffix replace rstrip strip "
    "swapcase title upper",
    "bool": "endswith isalnum isalpha isdigit islower isnumeric isspace isupper startswith",
    "int": "count find index rfind",
    "list": "rsplit split splitlines",
    "other": "encode partition rpartition",
}
for _kind, _names in _TEXT_METHODS.items():
    for _name in _names.split():
        model(f"builtins.str.{_name}")(partial(_text_method, _name, _kind))


@model("builtins.str.format", takes_options=True, takes_unknowns=True)
def _format(run: Run, text: object, /, *given: object, **named: object) -> object:
    """Only the simplest templates are filled in, as those are the ones that name attributes."""
    if isinstance(text, str) and text.count("{") == text.count("{}") == len(given) and not named:
        parts = [expressions.format_value(run, each, "") for each in given]
        if text.count("}") == len(given) and all(isinstance(part, str) for part in parts):
            return text.format(*parts)
    return Opaque(str)


@model(*(f"builtins.str.{name}" for name in ("center", "ljust", "rjust", "zfill", "translate")))
def _some_text(run: Run, text: object, *_: object) -> object:
    return Opaque(str)
