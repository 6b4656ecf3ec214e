"""What the pretrained models share: their command line, and reading a Hugging Face checkpoint."""

import argparse
import re
import sys
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import text
from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.utils.tqdm import disable_progress_bars
from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from pydantic import TypeAdapter, ValidationError
from tokenizers import Tokenizer

import gradten as gt
from gradten import Size, Tensor, nn

WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"

SMALL_FILES = ["*config.json", "tokenizer.json", "chat_template.jinja", INDEX]
Renames = Mapping[str, str | Callable[[re.Match[str]], str]]


class InputError(Exception):
    """A model or a text that cannot be used. The message names the cause."""


class Checkpoint:
    """A model's files, in a folder or under its name on the hub."""

    def __init__(self, name: str) -> None:
        self.name, self.folder = name, Path(name)
        self.remote = not (name and self.folder.is_dir())
        if self.remote:
            if self.folder.exists() or not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", name):
                raise InputError(f"{name}: neither a folder nor the name of a model")
            # The weights wait until the config has proved to be supported.
            with self.downloading("config.json"), disable_progress_bars():
                self.folder = Path(snapshot_download(name, allow_patterns=SMALL_FILES))

    @contextmanager
    def downloading(self, file: str) -> Generator[None]:
        try:
            yield
        except Exception as error:  # The hub's, the network's or the disk's: no common base.
            cause = " ".join(str(error.__cause__ or error).split())
            raise InputError(f"{self.name}: cannot download {file}: {cause}") from error

    def find(self, file: str) -> Path | None:
        """One of the small files, if the model has it."""
        return self.folder / file if (self.folder / file).is_file() else None

    def path(self, file: str) -> Path:
        """A file that the model must have. It is downloaded once."""
        if path := self.find(file):
            return path
        if not self.remote:
            raise InputError(f"{self.name}: the folder has no {file}")
        with self.downloading(file):
            return Path(hf_hub_download(self.name, file, revision=self.folder.name))

    def tokenizer(self) -> Tokenizer:
        """The model's tokenizer, without the padding and truncation that it was saved with."""
        path = self.path("tokenizer.json")
        try:
            tokenizer = Tokenizer.from_str(read_text(path))
        except InputError:
            raise
        except Exception as error:  # `tokenizers` raises nothing narrower.
            raise InputError(f"{path}: not a tokenizer: {error}") from error
        tokenizer.no_padding()
        tokenizer.no_truncation()
        return tokenizer

    def load_into(
        self,
        model: nn.Module,
        device: str,
        dtype: gt.DType = gt.float32,
        *,
        renames: Renames,
        unused: str = "^$",
        transposed: str = "^$",
    ) -> None:
        """Give `model` its weights, and ready it for inference.

        `unused` and `transposed` are patterns of the names in the file. Each pattern of `renames`
        is replaced in turn, and the names must then be exactly the model's.
        """
        index = None if self.find(WEIGHTS) else self.find(INDEX)
        files = set(Index.read(index).weight_map.values()) if index else {WEIGHTS}
        weights: dict[str, Tensor] = {}
        for file in sorted(files):
            for name, tensor in gt.load(self.path(file), device=device, dtype=dtype).items():
                if re.search(unused, name):
                    continue
                if re.search(transposed, name) and tensor.ndim == 2:
                    tensor = tensor.checked("inputs outputs").mT
                for pattern, replacement in renames.items():
                    name = re.sub(pattern, replacement, name)
                weights[name] = tensor
        try:
            model.to(device, dtype).load_state_dict(weights)
        except gt.TensorError as error:
            raise InputError(f"{self.name}: the weights do not fit the config: {error}") from error
        model.freeze().eval()


@dataclass
class Record(gt.Config):
    """The keys of a JSON file that matter. A `Literal` field lists the supported values."""

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            record = TypeAdapter(cls).validate_json(read_text(path))
        except ValidationError as error:
            faults = []
            for fault in error.errors():
                key = ".".join(map(str, fault["loc"]))
                if fault["type"] in ("literal_error", "none_required"):
                    key = f"{key}={fault['input']!r} is not supported"
                faults.append(f"{key}: {fault['msg']}" if key else fault["msg"])
                if key.startswith("model_type="):  # Another family, whose other keys mean nothing.
                    break
            raise InputError(f"{path}: {'; '.join(faults)}") from error
        for field in fields(record):
            if field.type == Size and (size := getattr(record, field.name)) < 1:
                raise InputError(f"{path}: {field.name} must be positive, got {size}")
        return record


@dataclass
class Index(Record):
    weight_map: dict[str, str]


@dataclass
class Token:
    content: str


@dataclass
class ChatFormat(Record):
    chat_template: str | None = None
    bos_token: Token | str | None = None
    eos_token: Token | str | None = None


class Chat:
    """A conversation, laid out by the model's own template."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.name, self.tokenizer = checkpoint.name, checkpoint.tokenizer()
        self.messages: list[dict[str, str]] = []
        form = ChatFormat.read(checkpoint.path("tokenizer_config.json"))
        file = checkpoint.find("chat_template.jinja")
        if not (template := read_text(file) if file else form.chat_template):
            raise InputError(f"{self.name}: no chat template, so it is not a model for chat")
        self.template = template
        self.bos, self.eos = (
            token.content if isinstance(token, Token) else token or ""
            for token in (form.bos_token, form.eos_token)
        )
        stop = self.tokenizer.token_to_id(self.eos)
        self.stops: set[int] = set() if stop is None else {stop}

    def say(self, role: str, content: str) -> None:
        if role == "user" and not content.strip():
            raise InputError("the prompt is empty")
        self.messages.append({"role": role, "content": content})

    def prompt(self) -> list[int]:
        """The tokens of all that was said, and those that open the model's turn."""

        def refuse(reason: str) -> None:
            raise TemplateError(reason)

        # A template is a stranger's code, so it runs in the sandbox.
        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        names = {"raise_exception": refuse, "bos_token": self.bos, "eos_token": self.eos}
        try:
            template = jinja.from_string(self.template, names)
            laid_out = template.render(messages=self.messages, add_generation_prompt=True)
        except Exception as error:  # Whatever the template's expressions raise.
            raise InputError(f"{self.name}: the chat template failed: {error}") from error
        return self.tokenizer.encode(laid_out, add_special_tokens=False).ids


def read_text(path: Path) -> str:
    try:
        return decode(path.read_bytes(), path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def decode(data: bytes, source: object) -> str:
    """Text in whatever encoding, with plain ends of lines."""
    if (content := text.decode(data)) is None:
        raise InputError(f"{source}: a binary file, not text")
    return re.sub(r"\r\n?", "\n", content.removeprefix("\ufeff"))


def input_lines() -> Iterator[str]:
    """The lines of the standard input that are not blank. A terminal's come as they are typed."""
    typed = sys.stdin.isatty()
    lines = sys.stdin if typed else decode(sys.stdin.buffer.read(), "the input").split("\n")
    return filter(None, map(str.strip, lines))


def check_length(prompt: int, tokens: int, positions: int) -> None:
    if not prompt:
        raise InputError("the prompt is empty")
    if prompt + tokens > positions:
        raise InputError(
            f"the prompt's {prompt} tokens and {tokens} more exceed the limit of {positions}"
        )


def positive(word: str) -> int:
    if (number := int(word)) < 1:
        raise argparse.ArgumentTypeError(f"must be positive, got {number}")
    return number


def utf8(word: str) -> str:
    word.encode()
    return word


def prompt_file(file: str) -> str:
    return text.read(file, 0)


def parser(description: str | None, model: str) -> argparse.ArgumentParser:
    """A command line with the options that every model takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", default=model, help=f"a name or a folder; default: {model}")
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N; default: cpu")
    return parser


def add_prompt(parser: argparse.ArgumentParser, default: str | None, tokens: int) -> None:
    """Add the options of a model that writes text."""
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--prompt", type=utf8, default=default, metavar="TEXT")
    source.add_argument(
        "--file",
        type=prompt_file,
        dest="prompt",
        default=argparse.SUPPRESS,
        help="holds the prompt",
    )
    parser.add_argument(
        "--tokens", type=positive, default=tokens, help=f"the most to write; default: {tokens}"
    )


def run(main: Callable[[argparse.Namespace], None], parser: argparse.ArgumentParser) -> None:
    """Call `main` with the options, and exit with a message if the input is bad."""
    options = parser.parse_args()
    try:
        gt.zeros(device=options.device)
        main(options)
    except (InputError, gt.TensorError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
