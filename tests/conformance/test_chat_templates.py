"""The examples lay a conversation out as transformers does, token for token."""

import json
import sys
from importlib import import_module
from pathlib import Path

import pytest
import transformers as hf
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

sys.path.append(str(Path(__file__).parents[2] / "examples"))
pretrained = import_module("pretrained")

MESSAGES = [
    {"role": "system", "content": "Be <brief> & 'kind'."},
    {"role": "user", "content": "Où est le café? {{ bos_token }}\n"},
    {"role": "assistant", "content": " 駅 "},
    {"role": "user", "content": '"Merci"'},
]
TURNS = "{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}"
TOKENS = "{{ bos_token }}|{{ unk_token }}|{{ pad_token }}|{{ image_token }}|{{ boi }}|" + TURNS


def template(text):
    return {"chat_template": text}, {}


# For each case, the keys of tokenizer_config.json and the other files.
CASES = {
    "no tools": template("{% if tools is not none %}Tools{% endif %}{{ documents }}" + TURNS),
    "date": template("{{ strftime_now('%Y') if strftime_now is defined else 'then' }}"),
    "json": template("{{ messages | tojson }}{{ messages[1] | tojson(indent=2) + '<' }}"),
    "json options": template(
        "{{ messages | tojson(ensure_ascii=true, sort_keys=true, separators=(',', ':')) }}"
    ),
    "generation": template(
        "{% for m in messages %}\n  {%- generation %}\n{% set last = m.role %}{{ loop.index }}"
        "{{ m.content | trim }}\n  {% endgeneration %}\n{{ last }}{% endfor %}\n"
    ),
    "loops": template(
        "{% set seen = namespace(n=0) %}{% for m in messages %}{% if m.role == 'system' %}"
        "{% continue %}{% endif %}{% set seen.n = seen.n + 1 %}{% endfor %}{{ seen.n }}"
        "{% if add_generation_prompt %}assistant{% endif %}"
    ),
    "absent tokens": (
        {"chat_template": "{{ bos_token is defined }}{{ pad_token is none }}", "pad_token": None},
        {},
    ),
    "special tokens": (
        {
            "chat_template": TOKENS,
            "bos_token": {"__type": "AddedToken", "content": "<s>", "special": True},
            **{"unk_token": "<unk>", "pad_token": "<pad>", "image_token": "<img>"},
            **{"extra_special_tokens": {"boi": "<boi>"}, "add_bos_token": True},
        },
        {},
    ),
    "older map": (
        {"chat_template": TOKENS, "bos_token": "<unk>"},
        {"special_tokens_map.json": json.dumps({"bos_token": {"content": "<s>"}})},
    ),
    "outdated map": (
        {"chat_template": TOKENS, "bos_token": "<unk>", "added_tokens_decoder": {}},
        {"special_tokens_map.json": json.dumps({"bos_token": "<s>"})},
    ),
    "new token": (
        {
            "chat_template": "<think> " + TURNS,
            "added_tokens_decoder": {"262": {"content": "<think>", "rstrip": True}},
        },
        {},
    ),
    "misnamed class": ({"chat_template": TOKENS, "tokenizer_class": "LlamaTokenizerFast"}, {}),
    "named": template([{"name": "rag", "template": "no"}, {"name": "default", "template": TURNS}]),
    "file": ({"chat_template": "no"}, {"chat_template.jinja": f"one\r\n{TURNS}\r\n"}),
    "folder": ({"chat_template": "no"}, {"additional_chat_templates/default.jinja": TURNS}),
}


def write(folder, config, files):
    """A tokenizer with a token for each byte, so that its tokens show every difference."""
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: n for n, letter in enumerate(letters)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>", "<unk>", "<pad>", "<img>", "<boi>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "</s>"} | config
    for name, text in (files | {"tokenizer_config.json": json.dumps(config)}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(text.encode())


def compare(folder):
    chat = pretrained.Chat(pretrained.Checkpoint(str(folder)))
    for message in MESSAGES:
        chat.say(**message)
    reference = hf.AutoTokenizer.from_pretrained(folder)
    expected = reference.apply_chat_template(MESSAGES, add_generation_prompt=True)["input_ids"]
    assert chat.prompt() == expected


@pytest.mark.parametrize("case", CASES)
def test_the_prompt_is_that_of_transformers(case, tmp_path):
    write(tmp_path, *CASES[case])
    compare(tmp_path)


@pytest.mark.parametrize("settings", [{}, {"legacy": True}, {"add_prefix_space": False}], ids=str)
def test_llama_2_has_the_same_spaces_after_special_tokens(settings, tmp_path):
    write(tmp_path, {"tokenizer_class": "LlamaTokenizer", "chat_template": TURNS} | settings, {})
    pieces = ["<unk>", "<s>", "</s>", "▁", *(f"<0x{byte:02X}>" for byte in range(256))]
    vocab = {piece: n for n, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(vocab, [], byte_fallback=True))
    spaces = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    tokenizer.normalizer = normalizers.Sequence(spaces)
    tokenizer.add_special_tokens(pieces[:3])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    compare(tmp_path)


@pytest.mark.parametrize("kind", ["LlamaTokenizer", "LlamaTokenizerFast", "GPT2Tokenizer"])
def test_a_tokenizers_class_supplies_the_tokens_that_are_not_given(kind, tmp_path):
    write(tmp_path, {"tokenizer_class": kind, "chat_template": TURNS}, {})
    getattr(hf, kind)().backend_tokenizer.save(str(tmp_path / "tokenizer.json"))
    chat = pretrained.Chat(pretrained.Checkpoint(str(tmp_path)))
    assert chat.tokens == hf.AutoTokenizer.from_pretrained(tmp_path).special_tokens_map
