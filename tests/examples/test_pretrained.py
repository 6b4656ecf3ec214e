"""The command lines of the pretrained models, on tiny checkpoints. Real ones are in conformance."""

import io
import itertools
import json
import os
import runpy
import shutil
import subprocess
import sys
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import bert
import gpt2
import llama
import numpy as np
import pretrained
import pytest
import resnet
import t5
from PIL import Image

import gradten as gt
from tests.emulator.fixtures import gpu  # noqa: F401
from tests.examples import tiny_models
from tests.examples.tiny_models import VOCAB, WORDS

EXAMPLES = Path(pretrained.__file__).parent
TEXT_MODELS = ["gpt2", "bert", "t5", "llama"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    @cache
    def folder(family):
        return str(tiny_models.write(getattr(tiny_models, family), tmp_path_factory.mktemp(family)))

    return folder


@pytest.fixture
def picture(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (14, 20, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "picture.png")
    return tmp_path / "picture.png"


@pytest.fixture
def run(folder, picture, monkeypatch, capsys):
    """Run an example as a script. Without options, it gets some that work."""
    usual = {"bert": ["--prompt", "the cat", "the dog ran"], "resnet": ["--image", picture]}

    def run(family, *options, model=None, more=()):
        options = options or usual.get(family, ["--prompt", "the cat", "--tokens", 3])
        model = folder(family) if model is None else model
        monkeypatch.setattr(sys, "argv", [*map(str, [family, "--model", model, *options, *more])])
        runpy.run_path(str(EXAMPLES / f"{family}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.fixture
def refusal(run, capsys):
    def refusal(*arguments, **keywords):
        with pytest.raises(SystemExit) as exit:
            run(*arguments, **keywords)
        assert exit.value.code
        return f"{exit.value.code} {capsys.readouterr().err}"

    return refusal


@pytest.fixture
def copy(folder, tmp_path):
    def copy(family, file="config.json", **changes):
        made = Path(shutil.copytree(folder(family), tmp_path / "copy"))
        path = made / file
        path.parent.mkdir(exist_ok=True)
        path.write_text(
            json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes)
        )
        return made

    return copy


def ids_of(text):
    return [WORDS.index(word) for word in text.split()]


def continued(model, text, tokens, stop=None):
    """The greedy continuation, with everything read afresh for each token."""
    ids, words = ids_of(text), []
    for _ in range(tokens):
        ids.append(int(model.logits(model(gt.tensor([ids]))[0])[0, -1].argmax(0)))
        if ids[-1] == stop:
            break
        words.append(WORDS[ids[-1]])
    return " ".join(words)


def test_gpt2_prints_the_prompt_and_its_continuation(run, folder):
    rest = continued(gpt2.load(folder("gpt2")), "the café", 14)
    assert run("gpt2", "--prompt", "the café", "--tokens", 14) == f"the café {rest}\n"
    assert len(set(rest.split())) > 1


def test_gpt2_stops_at_the_end_of_the_text(run, copy):
    whole = run("gpt2", "--prompt", "the café", "--tokens", 14).split()
    end = next(i for i in range(3, 16) if whole[i] != whole[2])
    model = copy("gpt2", eos_token_id=WORDS.index(whole[end]))
    assert run("gpt2", "--prompt", "the café", "--tokens", 14, model=model).split() == whole[:end]


def test_llama_answers_each_turn_in_the_light_of_those_before(run, folder, monkeypatch):
    model, said, answers = llama.load(folder("llama")), "system off </s>", []
    for turn in ("the café", "dog ran"):
        said += f" user {turn} </s> assistant"
        answers.append(continued(model, said, 5, stop=1))
        said += f" {answers[-1]} </s>"
    typed = io.BytesIO("the café\r\n\r\ndog ran\r\n".encode("utf-16"))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(typed))
    assert run("llama", "--system", "off", "--tokens", 5).splitlines() == answers
    assert all(answers)


def test_llama_in_bfloat16_is_near_float32(run, folder):
    models = [llama.load(folder("llama"), dtype=dtype) for dtype in (gt.float32, gt.bfloat16)]
    exact, rounded = (model(gt.tensor([ids_of("the cat sat")]))[0] for model in models)
    assert rounded.dtype is gt.bfloat16
    np.testing.assert_allclose(rounded.float().numpy(), exact.numpy(), atol=0.2)
    answer = continued(models[1], "user the cat </s> assistant", 3, stop=1)
    assert run("llama", more=["--dtype", "bfloat16"]) == f"{answer}\n"


def test_t5_with_enough_beams_finds_the_best_of_all_outputs(run, folder):
    model = t5.load(folder("t5"))
    paths = gt.tensor([[0, *path] for path in itertools.product(range(VOCAB), repeat=3)])
    differs = False
    for prompt in ("the cat", "café on", "sat cat"):
        logits, _ = model(paths[:, :-1], model.encode(gt.tensor([ids_of(prompt)])))
        steps = gt.log_softmax(logits, "vocab").gather("vocab", paths[:, 1:, None]).numpy()
        means = {}
        for path, scores in zip(paths[:, 1:].tolist(), steps, strict=True):
            length = [*path[:2], 1].index(1) + 1
            means[" ".join(WORDS[i] for i in path[:length] if i != 1)] = scores[:length].mean()
        best = f"{max(means, key=means.get)}\n"
        assert run("t5", "--prompt", prompt, "--tokens", 3, "--beams", VOCAB**2) == best
        differs |= run("t5", "--prompt", prompt, "--tokens", 3) != best
    assert differs


def test_bert_scores_do_not_depend_on_padding_or_batches(run, folder):
    sentences = ["the cat sat", "dog", "the café ran off on the cat"] * 12
    model = bert.load(folder("bert"))
    means = np.array([model(gt.tensor([ids_of(one)])).numpy()[0].mean(0) for one in sentences])
    means /= np.linalg.norm(means, axis=1, keepdims=True)
    lines = run("bert", "--prompt", *sentences).splitlines()
    assert [line[9:] for line in lines] == sentences
    np.testing.assert_allclose([float(line[:7]) for line in lines], means @ means[0], atol=1e-4)


def test_bert_says_that_it_cuts_a_sentence(run, copy, monkeypatch):
    model = copy("bert", "sentence_bert_config.json", max_seq_length=2)
    monkeypatch.setattr(sys, "stderr", errors := io.StringIO())
    printed = run("bert", "--prompt", "the cat", "the cat ran off", model=model)
    assert printed.endswith("1.0000  the cat ran off\n")
    assert "1 of the next sentences were cut to 2 tokens" in errors.getvalue()


def test_resnet_lists_the_classes_by_their_chances(run, folder, picture):
    model = resnet.load(folder("resnet"))
    image = resnet.read_image(str(picture), 8, model.config.pretrained_cfg)
    odds = np.exp(model(image[None]).numpy()[0].astype(float))
    ranked = sorted(zip(odds / odds.sum(), ["ant", "bee", "cow"], strict=True), reverse=True)
    lines = run("resnet", "--image", picture, "--top", 9).splitlines()
    assert lines == [f"{chance:7.2%}  {name}" for chance, name in ranked]


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "CMYK"])
def test_a_picture_is_turned_upright_cropped_and_standardised(mode, tmp_path):
    pixels = np.zeros((8, 4000, 3), np.uint8)
    pixels[:4, 1990:2010] = (255, 51, 102)
    sideways = Image.fromarray(pixels).transpose(Image.Transpose.ROTATE_180).convert(mode)
    exif = Image.Exif()
    exif[0x0112] = 3
    sideways.save(file := tmp_path / ("a.tiff" if mode == "CMYK" else "a.png"), exif=exif)
    how = resnet.Preprocessing((3, 8, 8), (0.5, 0.25, 0.0), (0.5, 0.25, 2.0), crop_pct=1.0)
    image = resnet.read_image(str(file), 8, how).numpy().transpose(1, 2, 0)
    np.testing.assert_allclose(image[:4], np.broadcast_to([1, -0.2, 0.2], (4, 8, 3)), atol=1e-6)
    np.testing.assert_allclose(image[4:], np.broadcast_to([-1, -1, 0], (4, 8, 3)), atol=1e-6)


@pytest.mark.parametrize("family", TEXT_MODELS)
def test_the_gpu_gives_the_same_text(family, run, gpu):  # noqa: F811
    assert run(family, more=["--device", "cuda"]) == run(family)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp850"])
@pytest.mark.parametrize("family", TEXT_MODELS)
def test_a_file_reads_the_same_however_it_was_saved(family, encoding, run, tmp_path):
    (file := tmp_path / "prompt.txt").write_bytes("the café\r\ndog ran\r\n".encode(encoding))
    prompt = ["the café", "dog ran"] if family == "bert" else ["the café\ndog ran"]
    more = [] if family == "bert" else ["--tokens", 3]
    named = ["--encoding", encoding] if encoding == "cp850" else []
    assert run(family, "--file", file, *named, *more) == run(family, "--prompt", *prompt, *more)


def test_piped_text_takes_the_encoding_too(run, refusal, monkeypatch):
    def pipe():
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"the caf\x82\n")))

    pipe()
    assert "the input: byte 0x82 at offset 7" in refusal("llama", "--tokens", 3)
    pipe()
    piped = run("llama", "--tokens", 3, "--encoding", "cp850")
    assert piped == run("llama", "--tokens", 3, "--prompt", "the café")


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_the_generation_config_may_end_a_text(family, run, copy):
    options = "--prompt", "the café", "--tokens", 9
    whole = run(family, *options).split()
    start = 2 if family == "gpt2" else 0
    end = next(i for i in range(start, len(whole)) if whole[i] != whole[start])
    model = copy(family, "generation_config.json", eos_token_id=[99, WORDS.index(whole[end])])
    assert run(family, *options, model=model).split() == whole[:end]


def test_a_size_that_is_null_follows_from_the_others(run, copy):
    assert run("llama", model=copy("llama", head_dim=None, eos_token_id=None)) == run("llama")


def test_a_model_in_shards_gives_the_same_text(run, refusal, copy):
    model = copy("gpt2")
    weights = gt.load(model / "model.safetensors")
    (model / "model.safetensors").unlink()
    shards = {key: f"part{number % 2}.safetensors" for number, key in enumerate(weights)}
    for shard in set(shards.values()):
        gt.save({key: x for key, x in weights.items() if shards[key] == shard}, model / shard)
    (model / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    assert run("gpt2", model=model) == run("gpt2")
    (model / "part1.safetensors").unlink()
    assert "shards: 'part1.safetensors'" in refusal("gpt2", model=model)


def test_a_models_own_files_may_be_saved_as_utf_16(run, copy):
    for file in (model := copy("llama")).glob("*.json"):
        file.write_text(file.read_text("utf-8"), "utf-16", newline="\r\n")
    assert run("llama", model=model) == run("llama")


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("gpt2", ["--prompt", ""], "the prompt is empty"),
        ("gpt2", ["--prompt", "the cat", "--tokens", 15], "2 tokens and 15 more exceed the limit"),
        ("gpt2", ["--tokens", 0], "must be positive, got 0"),
        ("gpt2", ["--prompt", "caf\udce9"], "--prompt: invalid utf8 value"),
        ("gpt2", ["--file", "absent.txt"], "absent.txt: No such file"),
        ("gpt2", ["--device", "tpu"], "'tpu' is no device"),
        ("bert", ["--prompt", "the cat", " "], "at least two sentences"),
        ("t5", ["--prompt", " "], "the prompt is empty"),
        ("t5", ["--prompt", "cat " * 5000], "5000 tokens and 64 more exceed"),
        ("t5", ["--beams", -1], "must be positive"),
        ("llama", ["--prompt", " "], "the prompt is empty"),
        ("llama", ["--prompt", "cat", "--tokens", 40], "exceed the limit of 40"),
        ("resnet", ["--image", "absent.png"], "absent.png: cannot read the picture"),
        ("resnet", ["--image", __file__], "cannot identify image file"),
    ],
    ids=lambda value: str(value)[:30].encode("ascii", "replace").decode(),
)
def test_a_bad_option_is_named(family, options, message, refusal):
    assert message in refusal(family, *options)


def test_an_unusable_picture_is_refused(refusal, picture):
    picture.write_bytes(picture.read_bytes()[:200])
    assert f"{picture}: cannot read the picture: image file is truncated" in refusal("resnet")
    Image.fromarray(np.full((9, 9), 30_000, np.uint16)).save(picture)
    assert "more than 8 bits" in refusal("resnet")
    Image.new("L", (1, 2000)).save(picture)
    assert "too narrow, at 1 by 2000 pixels" in refusal("resnet")


@pytest.mark.parametrize(
    ("family", "changes", "message"),
    [
        ("gpt2", {"model_type": "gpt_neo"}, "config.json: model_type='gpt_neo' is not supported"),
        ("gpt2", {"activation_function": "relu"}, "activation_function='relu' is not supported"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "idx=True is not supported"),
        ("gpt2", {"n_head": 5}, "n_embd must be a multiple of n_head"),
        ("gpt2", {"n_head": 0}, "n_head must be positive, got 0"),
        ("gpt2", {"n_embd": "wide"}, "n_embd: Input should be a valid integer"),
        ("gpt2", {"n_layer": 3}, "h.2.ln_1.weight"),
        ("gpt2", {"n_layer": 1}, "h.1.ln_1.weight"),
        ("gpt2", {"n_positions": 17}, "wpe.weight"),
        ("bert", {"position_embedding_type": "relative_key"}, "'relative_key' is not supported"),
        ("bert", {"file": "1_Pooling/config.json", "pooling_mode_cls_token": True}, "cls_token"),
        ("bert", {"file": "2_Dense/config.json"}, "a layer after the pooling is not supported"),
        ("t5", {"feed_forward_proj": "gated-silu"}, "'gated-silu' is not supported"),
        ("t5", {"tie_word_embeddings": False}, "lm_head.weight"),
        ("t5", {"relative_attention_max_distance": 16}, "too short a distance"),
        ("t5", {"file": "generation_config.json", "eos_token_id": 2}, "several tokens that end"),
        ("llama", {"rope_scaling": {"rope_type": "yarn"}}, "rope_type='yarn' is not supported"),
        ("llama", {"num_key_value_heads": 4}, "equal groups"),
        ("llama", {"quantization_config": {"bits": 4}}, "quantization_config={'bits': 4} is not"),
        ("llama", {"file": "tokenizer_config.json", "chat_template": None}, "no chat template"),
        ("llama", {"file": "tokenizer_config.json", "chat_template": "{% if"}, "template failed"),
        (
            "llama",
            {"file": "tokenizer_config.json", "chat_template": "{{ 1 + bos_token }}"},
            "failed",
        ),
        (
            "llama",
            {"file": "tokenizer_config.json", "chat_template": [{"name": "rag", "template": "x"}]},
            "no chat template is named 'default': ['rag']",
        ),
        ("resnet", {"architecture": "resnet50d"}, "architecture='resnet50d' is not supported"),
    ],
)
def test_a_config_that_would_run_wrongly_is_refused(family, changes, message, refusal, copy):
    model = copy(family, **changes)
    printed = refusal(family, model=model)
    assert message in printed
    assert str(model) in printed


@pytest.mark.parametrize("file", ["config.json", "model.safetensors", "tokenizer.json"])
def test_a_truncated_or_missing_file_is_named(file, refusal, copy):
    path = copy("gpt2") / file
    path.write_bytes(path.read_bytes()[:-9])
    assert str(path) in refusal("gpt2", model=path.parent)
    path.unlink()
    assert f"{path.parent}: the folder has no {file}" in refusal("gpt2", model=path.parent)


@pytest.mark.parametrize("name", ["", "./absent", "a/b/c", __file__], ids=lambda name: name[:8])
def test_a_wrong_path_is_not_sent_to_the_hub(name, refusal):
    assert "neither a folder nor the name of a model" in refusal("gpt2", model=name)


def test_a_model_that_cannot_be_downloaded_is_named(tmp_path):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        settings = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "NO_PROXY": "*"}
        settings |= {"HF_HOME": str(tmp_path), "no_proxy": "*"}
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
        command = [sys.executable, EXAMPLES / "gpt2.py", "--model", "someone/absent"]
        done = subprocess.run(command, env=inherited | settings, capture_output=True, text=True)
        server.shutdown()
    assert done.returncode == 1
    assert done.stderr.startswith("someone/absent: cannot download config.json: ")
    assert "404" in done.stderr
    assert done.stderr.count("\n") == 1
