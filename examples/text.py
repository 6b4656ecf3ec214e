"""Text for the language models: reading it, cutting it into windows, and printing it."""

import codecs
import re
import sys
import unicodedata
from pathlib import Path
from pydoc_data.topics import topics

import webencodings

import gradten as gt
from gradten import Int64, Size, Tensor

COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
# The control characters that text files do not hold.
BINARY = re.compile(r"[\x00-\x06\x0e-\x19\x1c-\x1f]")
REMEDY = "Save it as UTF-8, or name its encoding, as in --encoding cp1252"
HELD_OUT = 10  # The last tenth of a text is held out from training.


def read(file: str | None, window: int, encoding: str = "utf-8") -> str:
    """A file's text, or Python's own help. Exits unless the held-out part can fill a `window`."""
    if file is not None and Path(file).is_dir():
        sys.exit(f"{file}: a folder, not a file")
    try:
        text = python_help() if file is None else decode(Path(file).read_bytes(), encoding)
    except OSError as error:
        sys.exit(f"{file}: {error.strerror}")
    except ValueError as error:
        sys.exit(f"{file}: {error}. {REMEDY}")
    if not (text := tidy(text)):
        sys.exit(f"{file}: the file is empty")
    if len(text) < (needed := HELD_OUT * window):
        sys.exit(f"{file or 'pydoc_data'}: too short: {len(text)} characters, of {needed} needed")
    return text


def python_help() -> str:
    # The topics quote each other, and a paragraph must not be both trained on and held out.
    return "\n\n".join(dict.fromkeys("\n\n".join(topics.values()).split("\n\n")))


def decode(data: bytes, encoding: str = "utf-8") -> str:
    """The text, in the encoding that its byte order mark names, or else in `encoding`.

    A `ValueError` says where the bytes are no text.
    """
    try:
        "".encode(encoding)  # Refuses the codecs that are not for text, such as `zip`.
    except LookupError:
        raise ValueError(f"{encoding!r} is no encoding of text") from None
    # Given a name, webencodings reads it as a browser does, to which `ascii` means cp1252.
    codec = webencodings.Encoding(encoding, codecs.lookup(encoding))
    try:
        text, used = webencodings.decode(data, codec, errors="strict")
    except UnicodeDecodeError as error:
        offset = error.start + len(data) - len(error.object)  # `error.object` lacks the BOM.
        name = encoding if error.encoding == "charmap" else error.encoding
        raise ValueError(
            f"byte 0x{data[offset]:02x} at offset {offset} is not valid {name} ({error.reason})"
        ) from None
    if control := BINARY.search(text):
        line = text.count("\n", 0, control.start()) + 1
        raise ValueError(
            f"a binary file, or not {used.name}: line {line} has the control character "
            f"0x{ord(control[0]):02x}"
        )
    return text


def tidy(text: str) -> str:
    """Normalize accents, spaces and line ends, so that what looks the same is the same."""
    text = unicodedata.normalize("NFC", COLOUR.sub("", text)).replace("\xa0", " ")
    return "\n".join(line.rstrip() for line in text.splitlines()).strip("\ufeff\n")


def show(text: str) -> None:
    """Print text, with `?` for what the terminal cannot encode or would take as a command."""
    encoding = sys.stdout.encoding or "utf-8"
    print(text.replace("\x1b", "?").encode(encoding, "replace").decode(encoding))


class Corpus:
    """A text as numbers, one for each character. Its end is held out from training."""

    def __init__(self, text: str, device: str) -> None:
        self.alphabet = sorted(set(text))
        self.vocab: Size = len(self.alphabet)
        numbers = {character: number for number, character in enumerate(self.alphabet)}
        self.ids = gt.tensor([numbers[c] for c in text], device=device).checked("_", dtype=gt.int64)
        self.split = len(text) - len(text) // HELD_OUT

    def windows(
        self, batch: Size, length: Size, held_out: bool = False
    ) -> Int64[Tensor, "batch length"]:
        """Runs of consecutive characters, from random places."""
        low, high = (self.split, len(self.ids)) if held_out else (0, self.split)
        starts = gt.randint(low, high - length + 1, batch, device=self.ids.device)
        return self.ids[starts[:, None] + gt.arange(length, device=starts.device)]

    def unigram_loss(self) -> float:
        """The held-out loss of guessing by the characters' frequencies: the figure to beat."""
        counts = gt.bincount(self.ids[: self.split], minlength=self.vocab).float() + 1
        return -(counts / counts.sum())[self.ids[self.split :]].log().mean().item()

    def decode(self, ids: list[int]) -> str:
        return "".join(self.alphabet[number] for number in ids)
