"""The layers of `gradten.nn`. A layer's rule takes the arguments of its constructor too."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial

from gradten._checker import budgets, calls, expressions, functions, integers, sequences
from gradten._checker.classes import Class, Instance
from gradten._checker.contracts import refusals
from gradten._checker.libraries import table
from gradten._checker.libraries.tensors import (
    api,
    declared,
    members,
    modules,
    operations,
    origins,
    packed,
    writes,
)
from gradten._checker.libraries.tensors.applying import Application, Literally
from gradten._checker.libraries.tensors.tensor import Tensor
from gradten._checker.run import Run
from gradten._checker.values import OneOf, Opaque, options_of, silenced
from gradten._rules.common.operands import common_device, common_dtype
from gradten._rules.common.table import RULES, Rule, find_rule
from gradten._rules.common.values import as_device, as_dtype
from gradten._rules.layers.parts import Made
from gradten._spec import dtypes
from gradten._spec.kinds import CPU, Dense
from gradten._spec.printing import show
from gradten._spec.sizes import Poly, is_python_int, show_size
from gradten._spec.spec import ANY_SHAPE, Spec
from gradten.errors import TensorError

SETTINGS = "<settings>"
"""The field of a layer that holds the arguments of its constructor."""

_LAYER = "<layer>"
# The parameters of these layers are not all among the attributes that have rules.
_INCOMPLETE = ("MultiheadAttention", "RNN", "GRU", "LSTM", "Transformer")
# These arguments of a constructor become attributes as they are.
_KEPT = frozenset(
    [
        "in_features",
        "out_features",
        "num_embeddings",
        "embedding_dim",
        "in_channels",
        "out_channels",
        "groups",
        "input_size",
        "hidden_size",
        "num_layers",
        "batch_first",
        "bidirectional",
        "embed_dim",
        "num_heads",
        "num_features",
        "num_groups",
        "num_channels",
        "p",
        "eps",
        "affine",
    ]
)
_LOSS_BUFFERS = ("weight", "pos_weight")
_PER_DIM = ("kernel_size", "stride", "padding", "dilation")
# The dims of these layers' weights are these arguments of their constructors.
_WEIGHT_DIMS = {
    "Linear": ("out_features", "in_features"),
    "Embedding": ("num_embeddings", "embedding_dim"),
    "EmbeddingBag": ("num_embeddings", "embedding_dim"),
}


@cache
def _attribute_rules(name: str) -> dict[str, Rule[object]]:
    prefix = f"nn.{name}."
    found = {
        key.removeprefix(prefix): rule for key, rule in RULES.items() if key.startswith(prefix)
    }
    return {key: rule for key, rule in found.items() if key != "__init__"}


def _kinds(dtype: object = None, device: object = None) -> Spec:
    return Spec(True, Dense, as_device(device, CPU()), as_dtype(dtype, dtypes.only(dtypes.float32)))


_KINDS = Rule("nn.Module", _kinds)


def _signature(name: str) -> api.Signature:
    return api.signatures(f"gradten.nn.{name}")[0]


def _construct(name: str, run: Run, layer: object, /, *given: object, **named: object) -> object:
    if not isinstance(layer, Instance):
        return NotImplemented
    found = api.bind(run, f"gradten.nn.{name}", given, named)
    settings = api.default_values(found[0]) | found[1] if found else None
    rule = find_rule(f"nn.{name}.__init__")
    if settings and rule and not Application(run, rule, settings, _signature(name).wanted).result():
        settings = None
    _set_up(run, layer, name, settings)
    return None


def _set_up(run: Run, layer: Instance, name: str, settings: dict[str, object] | None) -> None:
    wanted = _signature(name).wanted
    if settings is None:
        settings = {key: Opaque(label=key, why=None) for key in wanted}
    heap = run.heap
    for key in _LOSS_BUFFERS if name.endswith("Loss") else ():
        if isinstance(held := settings.get(key), Tensor):
            settings[key] = operations.call(run, "gradten.buffer", (held,), {})
            heap.set(layer, key, settings[key])
        elif isinstance(held, OneOf):
            settings[key] = Opaque(label=key, why=None)
    budgets.note_tensor(run)
    heap.set(layer, SETTINGS, settings)
    given = run.frame.scope.variables() if run.frame.function else {}
    layer.fields[origins.BUILT_WITH] = {
        key: x for key, x in (given | settings).items() if is_python_int(x)
    }
    for key, value in settings.items():
        if key in _KEPT:
            heap.set(layer, key, value)
        elif key in _PER_DIM and name.startswith("Conv") and not isinstance(value, str | Opaque):
            heap.set(layer, key, (value,) * int(name[-2]) if integers.is_int(value) else value)
    accepted = Application(run, _KINDS, settings).result() if "dtype" in wanted else None
    kinds = accepted.result if accepted and isinstance(accepted.result, Spec) else _kinds()
    if isinstance(inner := settings.get("encoder_layer", settings.get("decoder_layer")), Instance):
        state = _state_of(run, inner)
        kinds = state.spec(run) if state else replace(kinds, device=None, dtype=dtypes.INEXACT)
    kinds = replace(kinds, dtype=kinds.dtype & dtypes.INEXACT or dtypes.INEXACT, shape=ANY_SHAPE)
    for key, rule in _attribute_rules(name).items():
        heap.set(layer, key, _make_attribute(run, layer, rule, settings, kinds))
    if name.startswith(_INCOMPLETE) and not name.endswith("Cell"):
        heap.set(layer, modules.HIDDEN, _make_state(layer, kinds))


def _make_state(layer: Instance, spec: Spec) -> Tensor:
    made = Tensor(spec)
    made.role, made.recorded = "parameter" if spec.gradient else "buffer", bool(spec.gradient)
    made.leaf, made.has_unknown_parents = made if spec.gradient else None, False
    made.layer, made.site, made.operation = layer, layer.site, layer.cls.name
    return made


def _make_attribute(
    run: Run, layer: Instance, rule: Rule[object], settings: dict[str, object], kinds: Spec
) -> object:
    name = rule.name.removeprefix("nn.")
    with run.quietly():
        accepted = Application(run, rule, settings, _signature(name).wanted).result()
    if accepted and isinstance(spec := accepted.result, Spec):
        dtype = kinds.dtype if spec.dtype & dtypes.INEXACT else spec.dtype
        return _make_state(layer, replace(spec, device=kinds.device, dtype=dtype))
    flags = [
        settings.get(key)
        for key in rule.parameters
        if _signature(name).annotations.get(key) == "bool"
    ]
    if accepted and all(isinstance(flag, bool) for flag in flags):
        return None
    if name.endswith("num_batches_tracked"):
        kinds = replace(kinds, gradient=False, dtype=dtypes.only(dtypes.int64))
    return OneOf((None, _make_state(layer, kinds)))


def _states(run: Run, layer: Instance) -> list[Tensor]:
    name = str(layer.cls.lookup(run, _LAYER))
    held = (run.heap.get(layer, key) for key in (*_attribute_rules(name), modules.HIDDEN))
    return [each for value in held for each in options_of(value) if isinstance(each, Tensor)]


def _state_of(run: Run, layer: Instance) -> Tensor | None:
    """A parameter that stands for all of the layer's. A frozen weight may have a trained bias."""
    states = [each for each in _states(run, layer) if each.role != "buffer"]
    return next(
        (each for each in states if each.now(run).recorded is not False), next(iter(states), None)
    )


def _sure_buffer(run: Run, layer: Instance) -> Tensor | None:
    """A norm layer without parameters may still have running statistics."""
    held = run.heap.get(layer, "running_mean")
    return held if isinstance(held, Tensor) else None


def _settings(run: Run, layer: Instance, name: str) -> dict[str, object]:
    found = run.heap.get(layer, SETTINGS)
    settings = found if isinstance(found, dict) else {}
    return {
        key: settings[key] if key in settings else Opaque(why=None)
        for key in _signature(name).wanted
    }


def _as_argument(run: Run, value: object) -> object:
    """One of the library's layers as the argument of another."""
    if not isinstance(value, Instance):
        return value
    if not isinstance(name := value.cls.fields.get(_LAYER), str):
        return Opaque(why=None)
    converter = Application(run, _KINDS, {})
    given = tuple(
        (key, converter.convert(each)) for key, each in _settings(run, value, name).items()
    )
    return Literally(Made(name, given))


def _forward(name: str, run: Run, layer: object, /, *given: object, **named: object) -> object:
    dotted = next(
        filter(
            api.exists,
            (
                f"{base}.forward"
                for base in [f"gradten.nn.{name}", *(api.bases(f"gradten.nn.{name}") or ())]
            ),
        )
    )
    found, rule = api.bind(run, dotted, given, named, f'"{name}"'), find_rule(f"nn.{name}")
    if not found or not rule or not isinstance(layer, Instance):
        return silenced()
    if name == "Identity":
        return next(iter(found[1].values()))
    settings = {key: _as_argument(run, each) for key, each in _settings(run, layer, name).items()}
    state, steps = _state_of(run, layer), found[1].get("input")
    if is_packed := isinstance(steps, packed.Packed) and name in ("RNN", "GRU", "LSTM"):
        assert isinstance(steps, packed.Packed)
        found[1]["input"], settings["batch_first"] = steps.padded(run, False), False
    call = Application(
        run, rule, found[1] | settings, _signature(name).wanted | found[0].wanted, layer, state
    )
    result = operations.finish(call)
    if held := state or _sure_buffer(run, layer):
        _check_kinds(call, held.spec(run), result)
    if is_packed and isinstance(result, tuple):
        return packed.pack(run, result[0], False), result[1]
    return result


def _check_kinds(call: Application, state: Spec, result: object) -> None:
    """Hold the input to the kinds of the layer's parameters, which some rules leave out."""
    run = call.run
    if not call.tensors or isinstance(result, Opaque):
        return
    first = call.tensors[0].spec(run)
    try:
        common_device([first, state])
        common_dtype(
            [first, state]
            if first.dtype <= dtypes.INEXACT and "nn.Embedding" not in call.name
            else []
        )
    except TensorError as error:
        operands = [("input", show(refusals.without_unnamed(first))), ("weight", show(state))]
        refusals.report(run, error.during(call.name, operands), call.explain(error))
    others = (
        tuple(each.now(run) for each in _states(run, call.layer))
        if call.layer and run.strict
        else ()
    )
    for each in sequences.leaves(result):
        if isinstance(each, Tensor):
            each.possible_parents += others


def _store(name: str, run: Run, layer: Instance, key: str, value: object) -> object:
    """A layer that is given another weight or another setting has other sizes."""
    value = modules.store(run, layer, key, value)
    settings, old = _settings(run, layer, name), run.heap.get(layer, key)
    if (
        key == "weight"
        and name in _WEIGHT_DIMS
        and isinstance(value, Tensor)
        and value.spec(run).rank == 2
    ):
        settings |= dict(
            zip(
                _WEIGHT_DIMS[name],
                expressions.items_of(run, value.attribute(run, "shape")),
                strict=True,
            )
        )
    elif key in _attribute_rules(name):
        is_same = (
            isinstance(old, Tensor)
            and isinstance(value, Tensor)
            and old.spec(run).shape == value.spec(run).shape
        )
        if not is_same and not (key.startswith("bias") and value is None):
            settings = {
                own: each for own, each in settings.items() if isinstance(each, bool | str | None)
            }
    elif key in settings:
        del settings[key]
    elif modules.is_module(value) and layer.cls.dotted_name:
        settings = {}
    run.heap.set(layer, SETTINGS, settings)
    return value


def make_class(run: Run, name: str) -> Class:
    dotted = f"gradten.nn.{name}"
    models: dict[str, object] = {
        member: declared.member(f"{dotted}.{member}") for member in api.members(dotted)
    }
    models |= {
        "__init__": functions.Native(dotted, partial(_construct, name), takes_unknowns=True),
        "forward": functions.Native(dotted, partial(_forward, name), takes_unknowns=True),
        "<store>": partial(_store, name),
        "<made up>": lambda run, layer, scope, spec_of: _set_up(run, layer, name, None),
        "<listed>": partial(_with_settings, name),
        "__getattr__": _unlisted,
        _LAYER: name,
    }
    if "from_pretrained" in models:
        maker = functions.Native(dotted, _from_pretrained)
        models["from_pretrained"] = functions.Descriptor("classmethod", maker)
    if "convert_sync_batchnorm" in models:
        # A converted layer takes what it took before, and gives the same type.
        maker = functions.Native(dotted, lambda run, cls, module: module)
        models["convert_sync_batchnorm"] = functions.Descriptor("classmethod", maker)
    if "generate_square_subsequent_mask" in models:
        maker = functions.Native(dotted, _subsequent_mask)
        models["generate_square_subsequent_mask"] = functions.Descriptor("staticmethod", maker)
    bases = [table.lookup(run, base) for base in (api.bases(dotted) or [])[:1]]
    return table.library_class(dotted, models, *bases)


def _with_settings(name: str, run: Run, layer: Instance) -> str:
    """A layer as an editor shows it, with the known arguments that are not the defaults."""
    settings, defaults = run.heap.get(layer, SETTINGS), api.default_values(_signature(name))
    shown = [
        f"{key}={text}"
        for key in _signature(name).wanted
        if isinstance(settings, dict) and settings.get(key) != defaults.get(key)
        if (text := _show_setting(settings.get(key)))
    ]
    return f"{layer.cls.name}({', '.join(shown)})" if shown else layer.cls.name


def _show_setting(value: object) -> str | None:
    if isinstance(value, Poly):
        return None if integers.is_unnamed(value) else show_size(value)
    parts = value if isinstance(value, tuple) else (value,)
    return repr(value) if all(isinstance(part, int | float | str) for part in parts) else None


def _subsequent_mask(run: Run, sz: object, device: object = None, dtype: object = None) -> object:
    return operations.call(run, "gradten.zeros", (sz, sz), {"device": device, "dtype": dtype})


def _from_pretrained(
    run: Run,
    cls: object,
    embeddings: object,
    freeze: object = True,
    *options: object,
    **named: object,
) -> object:
    # After the first five, the options of `EmbeddingBag` are keywords of its constructor.
    if not isinstance(embeddings, Tensor) or len(options) > 5:
        return NotImplemented
    sizes = tuple(members.size(run, embeddings, dim) for dim in (0, 1))
    kinds = {name: embeddings.attribute(run, name) for name in ("dtype", "device")}
    layer = calls.call(run, cls, (*sizes, *options), kinds | named)
    if isinstance(layer, Instance) and (weight := _state_of(run, layer)):
        writes.switch_recording(run, weight, not freeze if isinstance(freeze, bool) else None)
    return layer


def _unlisted(run: Run, layer: Instance, name: str) -> object:
    """An attribute that has no rule may be a submodule, through which the layer can be changed."""
    if (
        str(layer.cls.lookup(run, _LAYER)).startswith(_INCOMPLETE)
        and (state := _state_of(run, layer))
        and state.now(run).recorded is False
    ):
        writes.switch_recording(run, state, None)
    return Opaque(label=name, why=f"the checker has no rule for the {name} of {layer.cls.name}")
