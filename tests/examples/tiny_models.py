"""Tiny random checkpoints, with the file names and keys that Hugging Face's have."""

import json

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = ["[UNK]", "</s>", "user", "assistant", "system"]
WORDS += ["the", "cat", "dog", "café", "sat", "ran", "on", "off"]
VOCAB, WIDTH, INNER = len(WORDS), 12, 10
TEMPLATE = (
    "{% for m in messages %}{{ m.role }} {{ m.content }} {{ eos_token }} {% endfor %}"
    "{% if add_generation_prompt %}assistant{% endif %}"
)


def layers(prefix, bias, **shapes):
    """The weights of several layers, whose names have `__` for a dot."""
    found = {}
    for name, shape in shapes.items():
        path = prefix + name.replace("__", ".")
        found[f"{path}.weight"] = shape
        if bias is not None:
            found[f"{path}.bias"] = (shape[bias],)
    return found


def gpt2():
    config = {"model_type": "gpt2", "n_positions": 16, "n_embd": WIDTH, "n_head": 3, "n_layer": 2}
    shapes = layers("transformer.", None, wte=(VOCAB, WIDTH), wpe=(16, WIDTH))
    shapes |= layers("transformer.", 0, ln_f=(WIDTH,))
    for block in ("transformer.h.0.", "transformer.h.1."):
        shapes |= layers(block, -1, ln_1=(WIDTH,), ln_2=(WIDTH,))
        shapes |= layers(block + "attn.", -1, c_attn=(WIDTH, 3 * WIDTH), c_proj=(WIDTH, WIDTH))
        shapes |= layers(block + "mlp.", -1, c_fc=(WIDTH, 4 * WIDTH), c_proj=(4 * WIDTH, WIDTH))
        shapes[block + "attn.bias"] = (1, 1, 16, 16)
    return config, shapes


def bert():
    config = {"model_type": "bert", "hidden_size": WIDTH, "intermediate_size": INNER}
    config |= {"num_attention_heads": 3, "num_hidden_layers": 1, "max_position_embeddings": 8}
    rows = {"word": VOCAB, "position": 8, "token_type": 2}
    shapes = {f"bert.embeddings.{k}_embeddings.weight": (n, WIDTH) for k, n in rows.items()}
    block, square = "bert.encoder.layer.0.", (WIDTH, WIDTH)
    shapes |= layers(block + "attention.self.", 0, query=square, key=square, value=square)
    shapes |= layers(block, 0, attention__output__dense=square, output__dense=(WIDTH, INNER))
    shapes |= layers(block, 0, intermediate__dense=(INNER, WIDTH))
    for owner in ("bert.embeddings", block + "attention.output", block + "output"):
        shapes |= {f"{owner}.LayerNorm.{name}": (WIDTH,) for name in ("gamma", "beta")}
    return config, shapes | layers("", 0, bert__pooler__dense=square)


def t5():
    config = {"model_type": "t5", "d_model": WIDTH, "d_kv": 5, "d_ff": INNER, "num_heads": 2}
    shapes = {"shared.weight": (VOCAB, WIDTH)}
    attention = {"q": (10, WIDTH), "k": (10, WIDTH), "v": (10, WIDTH), "o": (WIDTH, 10)}
    parts = {
        "SelfAttention": attention | {"relative_attention_bias": (32, 2)},
        "EncDecAttention": attention,
        "DenseReluDense": {"wi": (INNER, WIDTH), "wo": (WIDTH, INNER)},
    }
    for stack, names in (("encoder", ["SelfAttention", "DenseReluDense"]), ("decoder", parts)):
        shapes[f"{stack}.final_layer_norm.weight"] = (WIDTH,)
        for index, name in enumerate(names):
            shapes |= layers(f"{stack}.block.0.layer.{index}.", None, layer_norm=(WIDTH,))
            shapes |= layers(f"{stack}.block.0.layer.{index}.{name}.", None, **parts[name])
    return config | {"num_layers": 1}, shapes


def llama():
    config = {"model_type": "llama", "hidden_size": WIDTH, "intermediate_size": INNER}
    config |= {"num_attention_heads": 6, "num_key_value_heads": 2, "num_hidden_layers": 1}
    block, square, narrow = "model.layers.0.", (WIDTH, WIDTH), (4, WIDTH)
    shapes = layers("model.", None, embed_tokens=(VOCAB, WIDTH), norm=(WIDTH,))
    shapes |= layers(block, None, input_layernorm=(WIDTH,), post_attention_layernorm=(WIDTH,))
    shapes |= layers(block + "self_attn.", None, q_proj=square, o_proj=square)
    shapes |= layers(block + "self_attn.", None, k_proj=narrow, v_proj=narrow)
    shapes |= layers(block + "mlp.", None, gate_proj=(INNER, WIDTH), up_proj=(INNER, WIDTH))
    shapes |= layers(block + "mlp.", None, down_proj=(WIDTH, INNER))
    shapes["lm_head.weight"] = (VOCAB, WIDTH)
    return config | {"max_position_embeddings": 40, "eos_token_id": [1]}, shapes


def resnet():
    """ResNet-18 has no smaller form, but it can read a small picture."""
    how = {"input_size": [3, 8, 8], "mean": [0.5, 0.25, 0.0], "std": [0.5, 0.25, 2.0]}
    config = {"architecture": "resnet18", "num_classes": 3, "pretrained_cfg": how}
    shapes = layers("", 0, fc=(3, 512))

    def add(conv, norm, outputs, inputs, kernel):
        shapes[f"{conv}.weight"] = (outputs, inputs, kernel, kernel)
        for name in ("weight", "bias", "running_mean", "running_var"):
            shapes[f"{norm}.{name}"] = (outputs,)
        shapes[f"{norm}.num_batches_tracked"] = ()

    add("conv1", "bn1", 64, 3, 7)
    for stage, width in enumerate((64, 128, 256, 512), 1):
        for block, step in ("01", "02", "11", "12"):
            inputs = max(width // 2, 64) if block + step == "01" else width
            add(
                f"layer{stage}.{block}.conv{step}",
                f"layer{stage}.{block}.bn{step}",
                width,
                inputs,
                3,
            )
        if stage > 1:
            add(
                f"layer{stage}.0.downsample.0", f"layer{stage}.0.downsample.1", width, width // 2, 1
            )
    return config | {"label_names": ["ant", "bee", "cow"]}, shapes


def write(family, folder):
    config, shapes = family()
    rng = np.random.default_rng(0)
    weights = {}
    for name, shape in shapes.items():
        values = rng.standard_normal(shape, np.float32)
        if name.endswith(("bias", "wte.weight", "shared.weight")):
            values *= 0.2  # Or the model would repeat one word, whatever it has read.
        if family is resnet:
            values = np.abs(values) + 1 if "var" in name else values / np.prod(shape[1:]) ** 0.5
        weights[name] = np.asarray(values, np.float32 if shape else np.int64)
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config | {"vocab_size": VOCAB}))
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_special_tokens(["</s>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    chat = {"chat_template": TEMPLATE, "eos_token": {"content": "</s>"}}
    (folder / "tokenizer_config.json").write_text(json.dumps(chat))
    return folder
