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
    def read(data):
        (tmp_path / "book.txt").write_bytes(data)
        return text.read(str(tmp_path / "book.txt"), 10)

    return read


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        *[(FRENCH, e) for e in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")],
        ("Plain ASCII, which hides well. " * 5 + "The end.", "utf-16-le"),
        (ENGLISH, "cp1252"),
        (RUSSIAN, "cp1251"),
        (JAPANESE, "shift_jis"),
    ],
    ids=lambda value: value[:9],
)
def test_each_encoding_reads_the_same(content, encoding, read):
    assert read(content.encode(encoding)) == content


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
        (gzip.compress(FRENCH.encode(), mtime=0), "a binary file, not text"),
        (bytes(range(256)) * 4, "a binary file, not text"),
        (bytes(400), "a binary file, not text"),
    ],
    ids=["empty", "blank", "short", "gzip", "all bytes", "zeros"],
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
