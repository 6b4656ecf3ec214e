"""Jinja with the additions that transformers gives chat templates, and that they rely on."""

import json
from collections.abc import Mapping
from datetime import datetime

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment


class Generation(Extension):
    """`{% generation %}` marks the assistant's words for training, and adds nothing to a prompt."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> nodes.Node:
        line = next(parser.stream).lineno
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return nodes.Scope(body, lineno=line)


def to_json(
    value: object,
    ensure_ascii: bool = False,
    indent: int | None = None,
    separators: tuple[str, str] | None = None,
    sort_keys: bool = False,
) -> str:
    """Jinja's own filter is for HTML: it escapes `<`, `'` and accents, and sorts the keys."""
    return json.dumps(
        value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
    )


def refuse(reason: str) -> None:
    raise TemplateError(reason)


def render(template: str, messages: list[dict[str, str]], tokens: Mapping[str, str]) -> str:
    """Lay out the `messages` and open the model's turn. `tokens` has `bos_token` and so on."""
    # A template is a stranger's code, so it runs in the sandbox.
    jinja = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[loopcontrols, Generation]
    )
    jinja.filters["tojson"] = to_json
    functions = {
        "raise_exception": refuse,
        "strftime_now": lambda format: datetime.now().strftime(format),
    }
    # Templates test `tools is not none`, which is true of a name that is not defined.
    return jinja.from_string(template, functions).render(
        tokens, messages=messages, tools=None, documents=None, add_generation_prompt=True
    )
