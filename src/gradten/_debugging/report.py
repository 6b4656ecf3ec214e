"""A model's summary, as data, as text and as HTML."""

from dataclasses import dataclass

from gradten._display import html

_HEAD = ("Layer", "Type", "Input", "Output", "Parameters", "FLOPs", "Memory")
_NUMERIC = (4, 5, 6)


@dataclass(frozen=True)
class LayerSummary:
    """One row of a `Summary`. Its numbers include the layers that it calls, and all its `calls`.

    `inputs` and `outputs` are the tensors' types. A layer is `shared` if rows above it have
    counted some of its parameters already.

    >>> gt.summary(gt.nn.Linear(4, 2), gt.ones(batch=3, feature=4)).layers[0].outputs
    ('float32[batch=3, 2] with gradient',)
    """

    name: str
    type: str
    depth: int
    calls: int
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    parameters: int
    shared: bool
    flops: int
    memory: int


@dataclass(frozen=True, repr=False)
class Summary:
    """What `gt.summary` found. It prints as a table, and shows as one in a notebook.

    `parameters` counts each once, and `trainable` those that are not frozen. `state_memory` is
    the bytes of parameters and buffers, and `memory` those of all results of the forward pass.

    >>> found = gt.summary(gt.nn.Linear(4, 2), gt.ones(3, 4))
    >>> found.parameters, found.flops, found.state_memory, found.memory
    (10, 48, 40, 24)
    """

    layers: tuple[LayerSummary, ...]
    parameters: int
    trainable: int
    flops: int
    state_memory: int
    memory: int

    def _totals(self) -> str:
        frozen = self.parameters - self.trainable
        return (
            f"{self.parameters:,} parameters"
            + f", of which {frozen:,} frozen" * bool(frozen)
            + f"; {_bytes(self.state_memory)} with buffers. "
            + f"Forward: {_with_prefix(self.flops, 1000, 'kMGTPE', '')} FLOPs, "
            + f"{_bytes(self.memory)} of results."
        )

    def __repr__(self) -> str:
        rows = [_HEAD, *(tuple(map(_printable, _cells(layer))) for layer in self.layers)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(
                cell.rjust(width) if index in _NUMERIC else cell.ljust(width)
                for index, (cell, width) in enumerate(zip(row, widths, strict=True))
            )
            for row in rows
        ]
        return "\n".join([lines[0], "-" * len(lines[0]), *lines[1:], "", self._totals()])

    def _repr_html_(self) -> str:
        rows = [
            [
                html.tag("span", "gt-code", cell) if index in (0, 2, 3) else cell
                for index, cell in enumerate(_cells(layer))
            ]
            for layer in self.layers
        ]
        totals = html.tag("div", "gt-muted", self._totals())
        return html.output(html.table(_HEAD, rows, numeric=_NUMERIC), totals)


def _cells(layer: LayerSummary) -> tuple[str, ...]:
    name = "  " * layer.depth + (layer.name or ("(other)" if layer.depth else "(model)"))
    return (
        name + f" ({layer.calls} calls)" * (layer.calls > 1),
        layer.type,
        _type_list(layer.inputs),
        _type_list(layer.outputs),
        "shared " * layer.shared + f"{layer.parameters:,}",
        _with_prefix(layer.flops, 1000, "kMGTPE", ""),
        _bytes(layer.memory),
    )


def _type_list(types: tuple[str, ...]) -> str:
    """The first few types. "with gradient" is left out, since nearly every tensor has one."""
    shown = ", ".join(text.replace(" with gradient", "") for text in types[:3])
    return shown + f", and {len(types) - 3} more" * (len(types) > 3)


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _bytes(amount: int) -> str:
    return _with_prefix(amount, 1024, "KMGTPE", "iB") + " B" * (amount < 1024)


def _with_prefix(amount: int, base: int, prefixes: str, unit: str) -> str:
    power = sum(amount >= base**exponent for exponent in range(1, len(prefixes) + 1))
    return f"{amount / base**power:.1f} {prefixes[power - 1]}{unit}" if power else str(amount)
