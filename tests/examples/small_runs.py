"""Running the examples' `main` at sizes that are too small for the compiled kernels."""

import sys

import char_model
import convnet
import gpt
import graphnet
import pytest

SMALL = {
    char_model: "--batch 8 --context 3 --width 4 --hidden 16 --sample 20",
    gpt: "--batch 8 --context 8 --width 16 --heads 2 --layers 1 --rate 0.02 --sample 3",
    convnet: "--batch 8 --height 10 --width 6 --channels 4 --noise 0.1 --rate 0.05",
    graphnet: "--communities 3 --members 40 --edges 600 --labelled 30",
}


@pytest.fixture
def run(monkeypatch, capsys):
    def run(example, *options):
        monkeypatch.setattr(sys, "argv", ["example", *SMALL[example].split(), *map(str, options)])
        example.main(example.Settings.parse(None))
        return capsys.readouterr().out

    return run


@pytest.fixture
def story(tmp_path):
    file = tmp_path / "story.txt"
    file.write_text("the quick brown fox jumps over the lazy dog. " * 20)
    return file
