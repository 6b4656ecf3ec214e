"""What the pretrained models share: their command line, and reading a Hugging Face checkpoint."""

import argparse
import re
import sys
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Literal, Self

import chat_template
import text
from huggingface_hub import hf_hub_download, snapshot_download
from huggingface_hub.utils.tqdm import disable_progress_bars
from pydantic import TypeAdapter, ValidationError, model_validator
from tokenizers import AddedToken, Tokenizer, decoders, normalizers, pre_tokenizers

import gradten as gt
from gradten import Size, Tensor, nn

WEIGHTS = "model.safetensors"
INDEX = "model.safetensors.index.json"

TEMPLATES = ["additional_chat_templates/default.jinja", "chat_template.jinja"]
SMALL_FILES = ["*config.json", "tokenizer.json", "special_tokens_map.json", *TEMPLATES, INDEX]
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
            # The weights are downloaded later, once the config has proved to be supported.
            with self.downloading("config.json"), disable_progress_bars():
                self.folder = Path(snapshot_download(name, allow_patterns=SMALL_FILES))

    @contextmanager
    def downloading(self, file: str) -> Generator[None]:
        try:
            yield
        except Exception as error:  # Errors of the hub, network and disk share no base class.
            cause = " ".join(str(error.__cause__ or error).split())
            raise InputError(f"{self.name}: cannot download {file}: {cause}") from error

    def find(self, file: str) -> Path | None:
        """The path of one of the `SMALL_FILES`, if the model has it."""
        return self.folder / file if (self.folder / file).is_file() else None

    def path(self, file: str) -> Path:
        """A file that the model must have. It is downloaded once."""
        if path := self.find(file):
            return path
        if not self.remote:
            raise InputError(f"{self.name}: the folder has no {file}")
        with self.downloading(file):
            return Path(hf_hub_download(self.name, file, revision=self.folder.name))

    def weights(self) -> Path:
        """What `gt.load` takes: the weights' file, or the index of their shards."""
        if self.find(WEIGHTS) or not (index := self.find(INDEX)):
            return self.path(WEIGHTS)
        if self.remote:
            for shard in sorted(set(Index.read(index).weight_map.values())):
                self.path(shard)
        return index

    def stops(self, configured: int | list[int] | None) -> set[int]:
        """The tokens that end a text: those of config.json, and those of generation_config.json."""
        file = self.find("generation_config.json")
        found: set[int] = set()
        for ends in (configured, Generation.read(file).eos_token_id if file else None):
            found.update([ends] if isinstance(ends, int) else ends or [])
        return found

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
        weights: dict[str, Tensor] = {}
        for name, tensor in gt.load(self.weights(), device=device, dtype=dtype).items():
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
    """The keys that are read from a JSON file. A `Literal` field lists the supported values."""

    @model_validator(mode="before")
    @classmethod
    def without_null_sizes(cls, given: object) -> object:
        """Drop a `null` for a size whose default is 0, which is computed from the others."""
        derived = {field.name for field in fields(cls) if field.type == Size and field.default == 0}
        if not isinstance(given, dict):
            return given
        return {key: x for key, x in given.items() if x is not None or key not in derived}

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
class Generation(Record):
    eos_token_id: int | list[int] | None = None


@dataclass
class Token:
    content: str
    lstrip: bool = False
    rstrip: bool = False
    single_word: bool = False
    normalized: bool = False
    special: bool = False


@dataclass
class NamedTemplate:
    name: str
    template: str


@dataclass
class SpecialTokens(Record):
    """The tokens under each key that ends in `_token`, and under `extra_special_tokens`."""

    tokens: dict[str, Token | str | None]

    @model_validator(mode="before")
    @classmethod
    def gather_tokens(cls, given: object) -> object:
        if not isinstance(given, dict):
            return given
        named = {k: x for k, x in given.items() if k.endswith("_token") and not isinstance(x, bool)}
        extra = given.get("extra_special_tokens")
        return given | {"tokens": named | (extra if isinstance(extra, dict) else {})}


@dataclass
class ChatFormat(SpecialTokens):
    chat_template: str | list[NamedTemplate] | None = None
    tokenizer_class: str | None = None
    added_tokens_decoder: dict[int, Token] | None = None
    legacy: bool | None = False
    add_prefix_space: bool | None = None
    sanitize_control_tokens: Literal[False] = False


# What transformers' classes assume where tokenizer_config.json is silent.
USUAL_TOKENS: dict[str, dict[str, Token | str | None]] = {
    "LlamaTokenizer": {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"},
    "GPT2Tokenizer": dict.fromkeys(["unk_token", "bos_token", "eos_token"], "<|endoftext|>"),
}


class Chat:
    """A conversation, laid out by the model's own template."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.name, self.tokenizer = checkpoint.name, checkpoint.tokenizer()
        self.messages: list[dict[str, str]] = []
        settings = ChatFormat.read(checkpoint.path("tokenizer_config.json"))
        template = settings.chat_template
        if file := next(filter(None, map(checkpoint.find, TEMPLATES)), None):
            template = read_text(file)
        elif isinstance(template, list):
            named = {entry.name: entry.template for entry in template}
            if (template := named.get("default")) is None:
                raise InputError(f"{self.name}: no chat template is named 'default': {[*named]}")
        if not template:
            raise InputError(f"{self.name}: no chat template, so it is not a model for chat")
        self.template = template

        kind = str(settings.tokenizer_class).removesuffix("Fast")
        if kind == "LlamaTokenizer" and isinstance(self.tokenizer.decoder, decoders.ByteLevel):
            kind = ""  # The class is misnamed, and transformers ignores it too.
        if kind == "LlamaTokenizer":
            # The settings, and not tokenizer.json, say whether a space follows a special token.
            scheme = "always" if settings.legacy else "first"
            self.tokenizer.normalizer = normalizers.Sequence([])
            self.tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(
                prepend_scheme="never" if settings.add_prefix_space is False else scheme,
                split=False,
            )
        tokens = USUAL_TOKENS.get(kind, {}) | settings.tokens
        older = checkpoint.find("special_tokens_map.json")
        if older and settings.added_tokens_decoder is None:
            tokens |= SpecialTokens.read(older).tokens
        self.tokens = {
            name: token.content if isinstance(token, Token) else token
            for name, token in tokens.items()
            if token is not None
        }
        # After fine-tuning, tokenizer_config.json may have tokens that tokenizer.json lacks.
        listed = [token for _, token in sorted((settings.added_tokens_decoder or {}).items())]
        self.tokenizer.add_tokens([AddedToken(**asdict(token)) for token in listed])
        added = {token.content for token in self.tokenizer.get_added_tokens_decoder().values()}
        self.tokenizer.add_special_tokens([x for x in self.tokens.values() if x not in added])
        stop = self.tokenizer.token_to_id(self.tokens.get("eos_token", ""))
        self.stops: set[int] = set() if stop is None else {stop}

    def say(self, role: str, content: str) -> None:
        if role == "user" and not content.strip():
            raise InputError("the prompt is empty")
        self.messages.append({"role": role, "content": content})

    def prompt(self) -> list[int]:
        """The tokens of all that was said, and those that open the model's turn."""
        try:
            laid_out = chat_template.render(self.template, self.messages, self.tokens)
        except Exception as error:  # Whatever the template's expressions raise.
            raise InputError(f"{self.name}: the chat template failed: {error}") from error
        return self.tokenizer.encode(laid_out, add_special_tokens=False).ids


def read_text(path: Path) -> str:
    """Read one of a model's files. `--encoding` applies only to the user's text."""
    try:
        return with_plain_lines(text.decode(path.read_bytes()))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def with_plain_lines(content: str) -> str:
    return re.sub(r"\r\n?", "\n", content)


def input_lines(encoding: str = "utf-8") -> Iterator[str]:
    """The lines of the standard input that are not blank. A terminal's come as they are typed."""
    if sys.stdin.isatty():
        return filter(None, map(str.strip, sys.stdin))
    try:
        content = with_plain_lines(text.decode(sys.stdin.buffer.read(), encoding))
    except ValueError as error:
        raise InputError(f"the input: {error}. {text.REMEDY}") from error
    return filter(None, map(str.strip, content.split("\n")))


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


def prompt_of(options: argparse.Namespace) -> str:
    """The text of `--file`, or else that of `--prompt`."""
    prompt: str = options.prompt
    return prompt if options.file is None else text.read(options.file, 0, options.encoding)


def parser(description: str | None, model: str) -> argparse.ArgumentParser:
    """A command line with the options that every model takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", default=model, help=f"a name or a folder; default: {model}")
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N; default: cpu")
    return parser


def add_encoding(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--encoding", default="utf-8", help="of text without a byte order mark; default: utf-8"
    )


def add_prompt(parser: argparse.ArgumentParser, default: str | None, tokens: int) -> None:
    """Add the options of a model that writes text."""
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--prompt", type=utf8, default=default, metavar="TEXT")
    source.add_argument("--file", help="holds the prompt")
    add_encoding(parser)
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
