"""The pretrained examples against transformers and timm. With `-s`, each error is printed."""

import json
import os
import runpy
import sys
import warnings
from importlib import import_module
from pathlib import Path
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
import transformers as hf
from PIL import Image
from safetensors.torch import load_file, save_file

import gradten as gt

EXAMPLES = Path(__file__).parents[2] / "examples"
sys.path.append(str(EXAMPLES))

bert, gpt2, llama, pretrained, resnet, t5 = map(
    import_module, ["bert", "gpt2", "llama", "pretrained", "resnet", "t5"]
)

GPT2 = ["distilbert/distilgpt2"]
BERT = {"sentence-transformers/all-MiniLM-L6-v2": 256}
T5 = ["google-t5/t5-small"]
LLAMA = "HuggingFaceTB/SmolLM2-135M-Instruct"
RESNET = ["timm/resnet18.a1_in1k"]
if os.environ.get("MORE_MODELS"):  # Another 1.4 GB to download.
    GPT2.append("openai-community/gpt2")
    BERT["google-bert/bert-base-uncased"] = 512
    T5.append("google/flan-t5-small")
    RESNET.append("timm/resnet50.a1_in1k")
STORY = "In 1843, the café's owner wrote a naïve letter to the harbour master, who never replied."


@pytest.fixture(autouse=True)
def _inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture
def command(monkeypatch, capsys):
    def command(example, *options):
        monkeypatch.setattr(sys, "argv", [example, *map(str, options)])
        earlier = capsys.readouterr().out
        runpy.run_path(str(EXAMPLES / example), run_name="__main__")
        printed = capsys.readouterr().out
        print(earlier, end="")
        return printed.removesuffix("\n")

    return command


@pytest.fixture(scope="module")
def timm():
    """timm imports torchvision, which its ResNets never use."""
    parts = [
        "datasets",
        "models.feature_extraction",
        "ops.misc",
        "transforms",
        "transforms.functional",
    ]
    stand_in = MagicMock(FrozenBatchNorm2d=type("Norm", (), {}))
    stand_in.transforms.ToTensor = type("ToTensor", (), {})
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in ("torchvision", *(f"torchvision.{part}" for part in parts)):
            patch.setitem(sys.modules, name, stand_in)
        import timm
    return timm


def error_of(ours, theirs):
    """The largest difference, relative to the largest output."""
    ours, theirs = ours.float().numpy(), theirs.float().numpy()
    assert ours.shape == theirs.shape
    return np.abs(ours - theirs).max() / np.abs(theirs).max()


def assert_close(label, ours, theirs):
    error = error_of(ours, theirs)
    print(f"{label}: {error:.1e}")
    assert error < 1e-4


def ours(x):
    return gt.from_numpy(x.numpy())


def in_pieces(step, ids):
    """Read a prompt, one token, and then the rest, each through the cache of those before."""
    outputs, caches = [], None
    for piece in ours(ids).split([3, 1, ids.shape[1] - 4], 1):
        output, caches = step(piece, caches)
        outputs.append(output)
    return gt.cat(outputs, 1)


def check_decoder(label, model, reference, ids):
    expected = reference(ids).logits
    assert_close(label, model.logits(model(ours(ids))[0]), expected)
    assert_close(f"{label}, cached", model.logits(in_pieces(model, ids)), expected)


def check_t5(label, model, reference, source, target):
    expected = reference(source, decoder_input_ids=target).logits
    memories = model.encode(ours(source))
    assert_close(label, model(ours(target), memories)[0], expected)
    cached = in_pieces(lambda ids, caches: model(ids, memories, caches), target)
    assert_close(f"{label}, cached", cached, expected)


@pytest.mark.parametrize("name", GPT2)
def test_gpt2(name, command):
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    reference = hf.AutoModelForCausalLM.from_pretrained(name)
    given = tokenizer(STORY, return_tensors="pt")
    check_decoder(name, gpt2.load(name), reference, given.input_ids)
    written = reference.generate(**given, max_new_tokens=24, do_sample=False)[0]
    printed = command("gpt2.py", "--model", name, "--prompt", STORY, "--tokens", 24)
    assert printed == tokenizer.decode(written)


@pytest.mark.parametrize(("name", "longest"), BERT.items())
def test_bert(name, longest, command):
    sentences = [STORY, "A letter got no answer.", "Hi", "very " * 600 + "long"]
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    given = tokenizer(
        sentences, padding=True, truncation=True, max_length=longest, return_tensors="pt"
    )
    states = hf.AutoModel.from_pretrained(name)(**given).last_hidden_state
    mask = given.attention_mask.bool()
    assert_close(name, bert.load(name)(ours(given.input_ids), ours(mask)), states)

    means = torch.stack([own[kept].mean(0) for own, kept in zip(states, mask, strict=True)])
    lines = command("bert.py", "--model", name, "--prompt", *sentences).splitlines()
    assert [line[9:] for line in lines] == sentences
    expected = torch.cosine_similarity(means, means[:1]).numpy()
    np.testing.assert_allclose([float(line[:7]) for line in lines], expected, atol=1e-4)


@pytest.mark.parametrize("name", T5)
def test_t5(name, command):
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    reference = hf.AutoModelForSeq2SeqLM.from_pretrained(name)
    # Longer than the horizon of the position bias, in both stacks.
    source = tokenizer(f"{STORY} " * 6, return_tensors="pt").input_ids
    assert source.shape[1] > 130
    check_t5(name, t5.load(name), reference, source, source.flip(1))

    prompt = (
        "translate English to German: He was fed up with the weather, so he gave the trip a miss."
    )
    given, found = tokenizer(prompt, return_tensors="pt"), []
    for beams in (1, 4):
        written = reference.generate(**given, max_new_tokens=48, num_beams=beams)[0]
        found.append(tokenizer.decode(written, skip_special_tokens=True))
        options = ["--model", name, "--prompt", prompt, "--tokens", 48, "--beams", beams]
        assert command("t5.py", *options) == found[-1]
    assert found[0] != found[1]


def test_llama(command):
    question = "Why is the sky blue?"
    tokenizer = hf.AutoTokenizer.from_pretrained(LLAMA)
    given = tokenizer.apply_chat_template(
        [{"role": "user", "content": question}], add_generation_prompt=True, return_tensors="pt"
    )
    ids = given["input_ids"]
    reference = hf.AutoModelForCausalLM.from_pretrained(LLAMA, dtype=torch.float32)
    check_decoder(LLAMA, llama.load(LLAMA), reference, ids)
    written = reference.generate(**given, max_new_tokens=20, do_sample=False)[0, ids.shape[1] :]
    printed = command("llama.py", "--prompt", question, "--tokens", 20)
    assert printed == tokenizer.decode(written, skip_special_tokens=True)

    # Two runs in bfloat16 round differently, so each is measured against float32.
    exact = reference(ids).logits
    reference = hf.AutoModelForCausalLM.from_pretrained(LLAMA, dtype=torch.bfloat16)
    model = llama.load(LLAMA, dtype=gt.bfloat16)
    logits = model.logits(model(ours(ids))[0])
    own, theirs = error_of(logits, exact), error_of(reference(ids).logits, exact)
    print(f"{LLAMA}, bfloat16: {own:.1e}, and transformers' {theirs:.1e}")
    assert {x.dtype for x in (logits, *model.parameters())} == {gt.bfloat16}
    assert own < 2 * theirs
    options = ["--prompt", "What is the capital of France?", "--tokens", 8, "--dtype", "bfloat16"]
    assert "Paris" in command("llama.py", *options)


@pytest.mark.parametrize("name", RESNET)
def test_resnet(name, command, timm, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (9, 12, 3), np.uint8)
    picture = Image.fromarray(noise).resize((400, 300), Image.Resampling.BILINEAR)
    picture.save(file := tmp_path / "picture.png")
    reference = timm.create_model(name.removeprefix("timm/")).eval()
    reference.load_state_dict(load_file(pretrained.Checkpoint(name).path("model.safetensors")))

    # The short side becomes 224 / 0.95, and the long one 313. timm rounds 44.5 down, and 5.5 up.
    pixels = torch.tensor(np.array(picture.resize((313, 235), Image.Resampling.BICUBIC)))
    mean, std = (torch.tensor(reference.pretrained_cfg[key]) for key in ("mean", "std"))
    image = ((pixels[6:230, 44:268] / 255 - mean) / std).permute(2, 0, 1)
    images = torch.stack([image, torch.randn_like(image)])
    expected = reference(images)
    assert_close(name, resnet.load(name)(ours(images)), expected)

    names = hf.AutoConfig.from_pretrained(resnet.IMAGENET).id2label
    chances, classes = expected[0].softmax(0).topk(3)
    lines = command("resnet.py", "--model", name, "--image", file, "--top", 3).splitlines()
    assert [line[9:] for line in lines] == [names[number] for number in classes.tolist()]
    np.testing.assert_allclose([float(line[:6]) for line in lines], 100 * chances, atol=0.01)


# The rest of each family, as small random models that the reference itself has saved.


def saved(model, folder, **options):
    for parameter in model.parameters():
        parameter.add_(0.3 * torch.randn_like(parameter))
    model.eval().save_pretrained(folder, **options)
    return model


def test_gpt2_with_another_inner_size(tmp_path):
    config = hf.GPT2Config(vocab_size=31, n_embd=12, n_head=3, n_layer=2, n_inner=7)
    reference = saved(hf.GPT2LMHeadModel(config), tmp_path)
    check_decoder("n_inner", gpt2.load(str(tmp_path)), reference, torch.randint(31, (2, 9)))


def test_bert_under_a_head(tmp_path):
    sizes = {"hidden_size": 12, "intermediate_size": 7, "num_attention_heads": 3}
    config = hf.BertConfig(vocab_size=31, num_hidden_layers=2, **sizes)
    reference, ids = saved(hf.BertForPreTraining(config), tmp_path), torch.randint(31, (2, 9))
    assert_close("BertForPreTraining", bert.load(str(tmp_path))(ours(ids)), reference.bert(ids)[0])


@pytest.mark.parametrize("key", ["rope_parameters", "rope_scaling"])
def test_llama_3_in_shards_with_its_own_head(key, tmp_path):
    rope = {"rope_type": "llama3", "factor": 8.0, "original_max_position_embeddings": 32}
    rope |= {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
    config = hf.LlamaConfig(
        **{"vocab_size": 31, "hidden_size": 12, "intermediate_size": 7, "num_hidden_layers": 2},
        **{"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 16},
        rope_parameters=rope | {"rope_theta": 500.0},
    )
    reference = saved(hf.LlamaForCausalLM(config), tmp_path, max_shard_size="8KB")
    assert len(list(tmp_path.glob("*.safetensors"))) > 1
    if key == "rope_scaling":
        written = json.loads((tmp_path / "config.json").read_text())
        written |= {"rope_parameters": None, "rope_scaling": rope, "rope_theta": 500}
        (tmp_path / "config.json").write_text(json.dumps(written))
    check_decoder(key, llama.load(str(tmp_path)), reference, torch.randint(31, (2, 40)))


@pytest.fixture
def gated_t5(tmp_path):
    sizes = {"vocab_size": 9, "d_model": 12, "d_kv": 5, "d_ff": 7, "num_heads": 3, "num_layers": 3}
    config = hf.T5Config(
        **sizes,
        num_decoder_layers=2,
        feed_forward_proj="gated-gelu",
        tie_word_embeddings=False,
        decoder_start_token_id=0,
    )
    reference = hf.T5ForConditionalGeneration(config)
    reference.lm_head.weight = torch.nn.Parameter(0.1 * torch.randn(9, 12))
    saved(reference, tmp_path)
    return t5.load(str(tmp_path)), reference


def test_t5_with_gates_and_its_own_head(gated_t5):
    check_t5("gated-gelu", *gated_t5, torch.randint(9, (1, 20)), torch.randint(9, (1, 11)))


@pytest.mark.parametrize("beams", [1, 2, 3, 5])
def test_beam_search_where_many_beams_end_early(beams, gated_t5):
    model, reference = gated_t5
    lengths = set()
    for source in torch.randint(2, 9, (12, 1, 5)):
        expected = reference.generate(source, max_new_tokens=7, num_beams=beams)[0, 1:].tolist()
        assert model.generate(source[0].tolist(), 7, beams) == expected
        lengths.add(len(expected))
    assert len(lengths) > 1


@pytest.mark.parametrize("architecture", resnet.STAGES)
def test_each_resnet_has_timms_parameters(architecture, timm):
    config = resnet.Config(architecture, 10, None)
    with gt.nn.skip_init():
        shapes = [x.shape for x in resnet.ResNet(config).parameters()]
    with torch.device("meta"):
        assert shapes == [
            x.shape for x in timm.create_model(architecture, num_classes=10).parameters()
        ]


def test_a_resnet_of_bottlenecks(timm, tmp_path):
    reference = timm.create_model("resnet26", num_classes=10, zero_init_last=False)
    images = torch.randn(2, 3, 45, 38)
    reference(images)  # Moves the running statistics off their initial values.
    save_file(reference.state_dict(), tmp_path / "model.safetensors")
    config = {"architecture": "resnet26", "num_classes": 10}
    config["pretrained_cfg"] = reference.pretrained_cfg
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert_close("resnet26", resnet.load(str(tmp_path))(ours(images)), reference.eval()(images))
