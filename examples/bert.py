"""Score how close sentences are in meaning to the first, by their BERT embeddings."""

import sys
from argparse import Namespace
from dataclasses import dataclass
from typing import Literal

import pretrained
import text
from pretrained import Checkpoint, InputError

import gradten as gt
from gradten import Bool, Float, Int64, Size, Tensor, nn

Ids = Int64[Tensor, "batch seq"]
Mask = Bool[Tensor, "batch seq"]  # False at the padding.
Hidden = Float[Tensor, "batch seq hidden_size"]

BATCH = 32
SENTENCES = ["A man plays the guitar.", "Someone is making music.", "The stock market fell."]
UNUSED = r"^cls\.|^(bert\.)?pooler\.|\.position_ids$"
RENAMES = {
    r"^bert\.|encoder\.|attention\.self\.|_embeddings": "",
    r"^embeddings\.LayerNorm": "norm",
    r"^embeddings\.": "",
    r"attention\.output\.dense": "mix",
    r"attention\.output\.LayerNorm": "attention_norm",
    r"output\.LayerNorm": "output_norm",
    r"\.dense": "",
    r"gamma$": "weight",
    r"beta$": "bias",
}


@dataclass
class Config(pretrained.Record):
    model_type: Literal["bert"]
    vocab_size: Size
    hidden_size: Size
    intermediate_size: Size
    num_attention_heads: Size
    num_hidden_layers: Size
    max_position_embeddings: Size
    type_vocab_size: Size = 2
    layer_norm_eps: float = 1e-12
    hidden_act: Literal["gelu"] = "gelu"
    position_embedding_type: Literal["absolute"] = "absolute"
    is_decoder: Literal[False] = False

    def __post_init__(self) -> None:
        if self.num_attention_heads > 0 and self.hidden_size % self.num_attention_heads:
            raise ValueError("hidden_size must be a multiple of num_attention_heads")


@dataclass
class Pooling(pretrained.Record):
    """How sentence-transformers makes one vector of a sentence. Only the mean is supported."""

    pooling_mode: Literal["mean"] = "mean"
    pooling_mode_cls_token: Literal[False] = False
    pooling_mode_mean_tokens: Literal[True] = True
    pooling_mode_max_tokens: Literal[False] = False
    pooling_mode_weightedmean_tokens: Literal[False] = False
    pooling_mode_lasttoken: Literal[False] = False


@dataclass
class Limits(pretrained.Record):
    max_seq_length: Size = sys.maxsize


class Layer(nn.Module):
    def __init__(self, config: Config) -> None:
        width = config.hidden_size
        self.heads = config.num_attention_heads
        self.query = nn.Linear(width, width)
        self.key = nn.Linear(width, width)
        self.value = nn.Linear(width, width)
        self.mix = nn.Linear(width, width)
        self.attention_norm = nn.LayerNorm(width, config.layer_norm_eps)
        self.intermediate = nn.Linear(width, config.intermediate_size)
        self.output = nn.Linear(config.intermediate_size, width)
        self.output_norm = nn.LayerNorm(width, config.layer_norm_eps)

    def forward(self, x: Hidden, mask: Mask | None) -> Hidden:
        q, k, v = (
            gt.rearrange(linear(x), "b t (h c) -> b h t c", h=self.heads)
            for linear in (self.query, self.key, self.value)
        )
        y = gt.scaled_dot_product_attention(q, k, v, None if mask is None else mask[:, None, None])
        x = self.attention_norm(x + self.mix(gt.rearrange(y, "b h t c -> b t (h c)")))
        return self.output_norm(x + self.output(gt.gelu(self.intermediate(x))))


class BERT(nn.Module):
    def __init__(self, config: Config) -> None:
        self.config = config
        self.word = nn.Embedding(config.vocab_size, config.hidden_size)
        self.position = nn.Embedding(config.max_position_embeddings, config.hidden_size)
        self.token_type = nn.Embedding(config.type_vocab_size, config.hidden_size)
        self.norm = nn.LayerNorm(config.hidden_size, config.layer_norm_eps)
        self.layer = nn.ModuleList([Layer(config) for _ in range(config.num_hidden_layers)])

    def forward(self, ids: Ids, mask: Mask | None = None) -> Hidden:
        places = self.position.weight[: ids.size("seq")] + self.token_type.weight[0]
        x = self.norm(self.word(ids) + places)
        for layer in self.layer:
            x = layer(x, mask)
        return x

    def embed(self, ids: Ids, mask: Mask) -> Float[Tensor, "batch hidden_size"]:
        """The direction of the mean of each sentence's states, as a unit vector."""
        return gt.normalize((self(ids, mask) * mask[:, :, None]).sum("seq"), dim=-1)


def load(name: str, device: str = "cpu") -> BERT:
    checkpoint = Checkpoint(name)
    config = Config.read(checkpoint.path("config.json"))
    if pooling := checkpoint.find("1_Pooling/config.json"):
        Pooling.read(pooling)
    if dense := checkpoint.find("2_Dense/config.json"):
        raise InputError(f"{dense}: a layer after the pooling is not supported")
    with nn.skip_init():
        model = BERT(config)
    checkpoint.load_into(model, device, renames=RENAMES, unused=UNUSED)
    return model


def main(options: Namespace) -> None:
    lines = options.prompt or SENTENCES
    if options.file is not None:
        lines = text.read(options.file, 0, options.encoding).splitlines()
    if len(sentences := [line for line in lines if line.strip()]) < 2:
        raise InputError(f"give at least two sentences to compare, got {len(sentences)}")
    model = load(options.model, options.device)
    checkpoint = Checkpoint(options.model)
    longest = model.config.max_position_embeddings
    if limits := checkpoint.find("sentence_bert_config.json"):
        longest = min(longest, Limits.read(limits).max_seq_length)
    tokenizer = checkpoint.tokenizer()
    tokenizer.enable_truncation(longest)
    tokenizer.enable_padding()

    device: str = options.device
    first = None
    for start in range(0, len(sentences), BATCH):
        batch = sentences[start : start + BATCH]
        rows = tokenizer.encode_batch(batch)
        if cut := sum(bool(row.overflowing) for row in rows):
            print(f"{cut} of the next sentences were cut to {longest} tokens", file=sys.stderr)
        ids = gt.tensor([row.ids for row in rows], device=device).checked("batch seq")
        mask = gt.tensor([row.attention_mask for row in rows], device=device).checked("batch seq")
        vectors = model.embed(ids, mask == 1).checked("batch width")
        first = vectors[0] if first is None else first
        for sentence, cosine in zip(batch, (vectors @ first).tolist(), strict=True):
            text.show(f"{cosine:7.4f}  {sentence}")


if __name__ == "__main__":
    parser = pretrained.parser(__doc__, "sentence-transformers/all-MiniLM-L6-v2")
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--prompt", type=pretrained.utf8, nargs="+", action="extend", metavar="TEXT"
    )
    source.add_argument("--file", help="holds a sentence on each line")
    pretrained.add_encoding(parser)
    pretrained.run(main, parser)
