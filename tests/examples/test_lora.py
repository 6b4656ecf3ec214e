"""`examples/lora.py`, on a tiny checkpoint."""

import re
import runpy
import sys
from argparse import Namespace

import gpt2
import lora
import pytest

import gradten as gt
from tests.examples import tiny_models

SENTENCE = "the cat sat on the dog ran off "


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "story.txt").write_text(SENTENCE * 20)
    return tiny_models.write(tiny_models.gpt2, tmp_path)


def test_only_the_adapters_learn_and_a_reloaded_one_gives_the_same_output(folder, capsys):
    gt.manual_seed(0)
    model, fresh = (gpt2.load(str(folder)) for _ in range(2))
    ids = gt.tensor([tiny_models.WORDS.index(word) for word in SENTENCE.split() * 20])
    adapters = lora.adapt(model, 4)
    assert gt.equal(model(ids[None, :8])[0], fresh(ids[None, :8])[0])
    lora.train(model, adapters, ids, Namespace(context=6, batch=4, steps=40, rate=0.05))
    before, after = map(float, re.findall(r"\d+\.\d+", capsys.readouterr().out))
    assert after < before - 0.3
    for trained, loaded in zip(model.parameters(), fresh.parameters(), strict=True):
        assert gt.equal(trained, loaded)
    assert not gt.allclose(model(ids[None, :8])[0], fresh(ids[None, :8])[0])
    gt.save(adapters.state_dict(), folder / "adapter.safetensors")
    lora.adapt(fresh, 4).load_state_dict(gt.load(folder / "adapter.safetensors"))
    assert gt.equal(model(ids[None, :8])[0], fresh(ids[None, :8])[0])


def test_the_command_saves_just_the_adapters_and_loads_them(folder, monkeypatch, capsys):
    def run(*options):
        usual = ["--model", folder, "--prompt", "the cat", "--tokens", 6, "--context", 6]
        monkeypatch.setattr(sys, "argv", ["lora", *map(str, [*usual, *options])])
        runpy.run_path(lora.__file__, run_name="__main__")
        return capsys.readouterr().out.splitlines()[-1]

    saved = folder / "adapter.safetensors"
    written = run("--file", folder / "story.txt", "--steps", 10, "--rate", 0.05, "--save", saved)
    assert sorted(gt.load(saved)) == ["0.down", "0.up", "1.down", "1.up"]
    assert run("--load", saved) == written
    with pytest.raises(SystemExit, match="the state does not fit"):
        run("--load", saved, "--rank", 3)
    (folder / "story.txt").write_text(SENTENCE)
    with pytest.raises(SystemExit, match="8 tokens, of 70 needed"):
        run("--file", folder / "story.txt")
