"""Live tensors, arrays, layers and loaders as the checker's values."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gradten import nn
from gradten._checker import containers, escaping, integers, sequences
from gradten._checker.classes import OPEN, Instance
from gradten._checker.heap import MISSING
from gradten._checker.libraries.arrays import Array
from gradten._checker.libraries.tensors import (
    api,
    hooks,
    kinds,
    layers,
    loading,
    module_containers,
    modules,
)
from gradten._checker.libraries.tensors.tensor import Memory, Tensor
from gradten._checker.values import Opaque
from gradten._frontends.notebook.live_code import read_attributes
from gradten._ops.training import state
from gradten._rules.common.table import RULES
from gradten._spec import dtypes
from gradten._spec.kinds import CPU, CUDA
from gradten._spec.spec import ANY_SHAPE, Axis, Spec
from gradten._tensor import Tensor as LiveTensor
from gradten.data import Batches
from gradten.nn._hooks import HOOKS
from gradten.nn.utils._computed import ComputedAttribute, computed_attributes

if TYPE_CHECKING:
    from gradten._frontends.notebook.converting import Converter

_DTYPES = {id(dtype): kinds.DTYPES[name] for name, dtype in dtypes.BY_NAME.items()}


def is_tensor(live: object) -> bool:
    return issubclass(type(live), LiveTensor)


def likeness(live: Any) -> object:
    """Equal for tensors that one value can stand for. The cell can change a trainable one."""
    is_state = state.is_marked(live) or state.is_trainable(live)
    return id(live) if is_state else (live._meta, live.requires_grad)


class TensorConverter:
    def __init__(self, converter: Converter) -> None:
        self._converter, self._run = converter, converter.run
        self._memory = Memory(0)
        """Any two plain tensors may be views of each other, so a write may give both a gradient."""

    def convert(self, live: Any) -> object:
        """The value, or `MISSING` for an object of another kind."""
        kind = type(live)
        if is_tensor(live):
            return self._convert_tensor(live)
        if kind is np.ndarray:
            return Array(tuple(Axis(None, size) for size in live.shape), live.dtype.name)
        if issubclass(kind, np.integer | np.floating | np.bool):
            return self._converter.convert(live.item())
        if kind in (CPU, CUDA):
            return kinds.DeviceValue(live)
        return self._convert_loader(live) if kind is Batches else _DTYPES.get(id(live), MISSING)

    def _convert_tensor(self, live: Any) -> Tensor:
        tensor = Tensor(live._meta.spec)
        tensor.recorded = live.requires_grad
        if state.is_marked(live):
            tensor.role = "buffer" if state.is_buffer(live) else "parameter"
        if state.is_trainable(live):
            tensor.leaf, tensor.has_unknown_parents = tensor, False
        elif not tensor.role:
            tensor.memory = self._memory
        return tensor

    def _convert_loader(self, live: Any) -> object:
        sources, axes = zip(*live._sources, strict=True)
        if len(set(axes)) > 1 or live._progress.resumes_at:
            return MISSING
        return self._converter.call(
            "gradten.data.batches",
            *map(self._converter.convert, sources),
            batch_size=live._size,
            dim=axes[0],
            drop_last=live._used != live._rows,
            device=self._converter.convert(live._device),
            shard=live._shard if live._shard[1] > 1 else None,
        )

    def fill_data_class(self, instance: Instance, attributes: dict[str, Any]) -> None:
        """A dataset, a sampler or a `DataLoader`, whose models hold the real attributes."""
        heap = self._run.heap
        if instance.cls.derives_from("gradten.utils.data.DataLoader") and "_progress" in attributes:
            heap.set(instance, loading.MAY_RESUME, bool(attributes.pop("_progress").resumes_at))
            heap.set(instance, loading.HAS_BATCH_SAMPLER, attributes["batch_sampler"] is not None)
            heap.set(instance, OPEN, True)
            attributes.pop("_idle_pool", None)
        if instance.cls.derives_from("gradten.utils.data.RandomSampler"):
            count = attributes.get("_num_samples")
            heap.set(instance, "num_samples", count or integers.some_int(self._run, 1))
        for name, each in attributes.items():
            self._converter.store(instance, name, each)

    def fill_module(self, instance: Instance, live: Any, attributes: dict[str, Any]) -> None:
        base = type(live)._library_class
        self._fill_hooks(instance, attributes.pop(HOOKS, {}))
        for name in attributes.pop("_empty_buffers", ()):
            self._run.heap.set(instance, f"<buffer {name}>", True)
        if computed := computed_attributes(live):
            self._run.heap.set(instance, modules.COMPUTES, True)
        if f"gradten.nn.{base.__name__}" in module_containers.MEMBERS:
            self._fill_container(instance, attributes.pop("_items", None), base)
        elif f"nn.{base.__name__}" in RULES:
            self._fill_layer(instance, attributes, base.__name__)
        for name, each in attributes.items():
            self._converter.store(instance, name, each)
        for name in computed:
            self._run.heap.set(
                instance, name, Opaque(label=name, why="it is computed at each read")
            )

    def _fill_hooks(self, instance: Instance, table: Mapping[int, Any]) -> None:
        for hook in table.values():
            if hook.moment != "load" and not isinstance(hook.function, ComputedAttribute):
                function = self._converter.convert(hook.function)
                given = function, False, hook.with_kwargs
                # The cell may remove the hook by a handle that the checker has not seen made.
                escaping.escape(self._run, hooks.register(hook.moment, self._run, instance, *given))

    def _fill_container(self, instance: Instance, parts: Any, base: type) -> None:
        run, converter = self._run, self._converter
        if parts is None:
            return
        if base is nn.Sequential:
            labels = {name: place for place, (name, _) in enumerate(parts) if name}
            run.heap.set(instance, modules.LABELS, labels)
            parts = [module for _, module in parts]
        value = (
            converter.convert(parts)
            if base in (nn.ModuleDict, nn.ParameterDict)
            else containers.List(run, converter.convert_items(parts, sequences.MAX_ITEMS))
        )
        run.heap.set(instance, modules.PARTS, value)
        if isinstance(value, containers.List | containers.Dict):
            value.name_after(instance, "")

    def _fill_layer(self, instance: Instance, attributes: dict[str, Any], name: str) -> None:
        """A layer keeps the arguments of its constructor as attributes, but for a few."""
        run, convert = self._run, self._converter.convert
        wanted = api.signatures(f"gradten.nn.{name}")[0].wanted
        given = {key: attributes[key] for key in wanted if key in attributes}
        if "bias" in given:
            given["bias"] = given["bias"] is not None and given["bias"] is not False
        for key in wanted.keys() & {"encoder_layer", "decoder_layer"}:
            stack = attributes.get("layers")
            given |= {key: stack[0]} if type(stack) is nn.ModuleList and len(stack) else {}
        run.heap.set(instance, layers.SETTINGS, {key: convert(x) for key, x in given.items()})
        if not _has_fitting_weight(name, given, attributes.get("weight")):
            # The checker's model of an assignment knows which sizes another weight changes.
            instance.set(run, "weight", convert(attributes["weight"]))

        # The checker has one tensor for all the parameters that have no rule.
        unruled = [key for key in attributes if f"nn.{name}.{key}" not in RULES]
        found = {key: [*_list_parameters(attributes[key])] for key in unruled}
        specs = {x._meta.spec.shaped(ANY_SHAPE) for tensors in found.values() for x in tensors}
        if specs and instance.cls.dotted_name:
            for key in filter(found.get, found):
                del attributes[key]
        if specs:
            spec = specs.pop() if len(specs) == 1 else Spec(dtype=dtypes.INEXACT)
            hidden = Tensor(replace(spec, gradient=True))
            hidden.role, hidden.leaf = "parameter", hidden
            run.heap.set(instance, modules.HIDDEN, hidden)


def _list_parameters(live: Any, depth: int = 0) -> Iterator[Any]:
    """The parameters within one of the library's layers."""
    if is_tensor(live):
        yield from [live] if state.is_trainable(live) else []
    elif depth < 8 and (type(live) is list or issubclass(type(live), nn.Module)):
        for part in live if type(live) is list else read_attributes(live).values():
            yield from _list_parameters(part, depth + 1)


def _has_fitting_weight(name: str, settings: dict[str, Any], weight: Any) -> bool:
    rule = RULES.get(f"nn.{name}.weight")
    if rule is None or not is_tensor(weight):
        return True
    spec = rule.function(**{key: settings[key] for key in rule.parameters if key in settings})
    sizes = [getattr(axis, "size", None) for axis in getattr(spec, "shape", ())]
    return not isinstance(spec, Spec) or sizes == list(weight.shape)
