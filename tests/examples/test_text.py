"""Reading text as people save it, and printing it on any terminal."""

import gzip
import io
import math
import sys
import unicodedata

import pytest
import text

FRENCH = """\
Le café de la gare ouvre à six heures. Les élèves y passent avant l'école, et le garçon
leur sert du chocolat très chaud. En été, la terrasse est pleine dès le matin ; en hiver,
on préfère rester près du poêle, où le chat dort toute la journée.

Le propriétaire répète que la maison était déjà là du temps de son arrière-grand-père."""
RUSSIAN = "Кафе на вокзале открывается в шесть часов, и школьники заходят туда перед уроками." * 3
JAPANESE = """\
駅の近くにある小さな喫茶店は、毎朝六時に開きます。生徒たちは学校へ行く前にそこへ寄って、
温かいココアを飲みます。夏になると、テラスは朝から人でいっぱいです。
冬には、猫が一日中ストーブのそばで眠っています。"""
ENGLISH = "The café by the station opens at six, and the pupils call it “their” place." * 3


@pytest.fixture
def read(tmp_path):
    def read(data, *encoding):
        (tmp_path / "book.txt").write_bytes(data)
        return text.read(str(tmp_path / "book.txt"), 10, *encoding)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("option", [(), ("cp1251",)])
def test_a_byte_order_mark_decides(encoding, option, read):
    assert read(f"\ufeff{JAPANESE}".encode(encoding), *option) == JAPANESE


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        *[(FRENCH, name) for name in ("utf-16-be", "utf-32-le", "latin-1", "cp850", "mac_roman")],
        ("Plain ASCII, which hides well. " * 5 + "The end.", "utf-16-le"),
        (ENGLISH, "cp1252"),
        (RUSSIAN, "cp1251"),
        (JAPANESE, "shift_jis"),
    ],
    ids=lambda value: value[:9],
)
def test_another_encoding_is_read_when_it_is_named_and_never_guessed(content, encoding, read):
    assert read(content.encode(encoding), encoding) == content
    with pytest.raises(SystemExit, match=r"0x[0-9a-f]{2}.*--encoding"):
        read(content.encode(encoding))


@pytest.mark.parametrize(
    ("data", "encoding", "cause"),
    [
        (b"caf\xe9 noir", "utf-8", "byte 0xe9 at offset 3 is not valid utf-8"),
        (b"\xef\xbb\xbfcaf\xc3", "cp1252", "byte 0xc3 at offset 6 is not valid utf-8 (unexpected"),
        (b"\xff\xfea\0b", "utf-8", "byte 0x62 at offset 4 is not valid utf-16-le"),
        (b"ab\x81", "cp1252", "byte 0x81 at offset 2 is not valid cp1252"),
        (b"ab\xe9", "ascii", "byte 0xe9 at offset 2 is not valid ascii"),
        (gzip.compress(b"text", mtime=0), "utf-8", "byte 0x8b at offset 1"),
        (
            b"one\ntwo\0",
            "utf-8",
            "binary file, or not utf-8: line 2 has the control character 0x00",
        ),
        (b"\xff\xfe\0\0a\0\0\0", "utf-8", "or not utf-16le: line 1 has the control character"),
        (b"text", "klingon", "'klingon' is no encoding of text"),
        (b"text", "zip", "'zip' is no encoding of text"),
    ],
    ids=lambda value: ascii(value)[:20],
)
def test_the_byte_at_fault_is_named(data, encoding, cause, read):
    with pytest.raises(SystemExit, match=r"book\.txt: ") as exit:
        read(data, encoding)
    assert cause in exit.value.code


@pytest.mark.parametrize(
    "saved",
    [
        FRENCH.replace("\n", "\r\n"),
        FRENCH.replace("\n", "\r"),
        FRENCH.replace("\n", " \t\n") + "\n\n",
        FRENCH.replace(" ", "\xa0"),
        FRENCH.replace("chat", "\x1b[1;32mchat\x1b[0m"),
        unicodedata.normalize("NFD", FRENCH),
    ],
    ids=["crlf", "cr", "trailing space", "no-break space", "colours", "split accents"],
)
def test_what_looks_the_same_reads_the_same(saved, read):
    assert read(saved.encode()) == FRENCH


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "the file is empty"),
        (b"\xef\xbb\xbf \r\n\n", "the file is empty"),
        (b"a" * 99, "too short: 99 characters, of 100 needed"),
    ],
    ids=["empty", "blank", "short"],
)
def test_a_bad_file_is_named_with_the_cause(data, cause, read, tmp_path):
    with pytest.raises(SystemExit) as exit:
        read(data)
    assert exit.value.code == f"{tmp_path / 'book.txt'}: {cause}"


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(SystemExit, match=r"absent\.txt: No such file"):
        text.read(str(tmp_path / "absent.txt"), 10)
    with pytest.raises(SystemExit, match=f"{tmp_path.name}: a folder"):
        text.read(str(tmp_path), 10)


def test_the_default_text_is_pythons_help():
    assert 'The "assert" statement' in text.read(None, 1000)


def test_printing_replaces_what_the_terminal_lacks(monkeypatch):
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii", newline="\n", write_through=True)
    monkeypatch.setattr(sys, "stdout", terminal)
    text.show("café \x1b[2J")
    assert terminal.buffer.getvalue() == b"caf? ?[2J\n"


def test_the_shortest_text_fills_a_window_and_its_parts_never_mix():
    corpus = text.Corpus("a" * 90 + "b" * 10, "cpu")
    assert corpus.decode(corpus.windows(500, 10).unique().tolist()) == "a"
    assert corpus.decode(corpus.windows(500, 10, held_out=True).unique().tolist()) == "b"
    # Each character's count starts at 1.
    assert corpus.unigram_loss() == pytest.approx(math.log(92))
