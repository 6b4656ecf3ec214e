"""Fine-tune GPT-2 on a text with low-rank adapters (LoRA), and save only the adapters."""

from argparse import Namespace

import gpt2
import pretrained
import text
from gpt2 import GPT2, Config
from pretrained import Checkpoint, InputError, positive

import gradten as gt
from gradten import Float, Int64, Size, Tensor, nn


class LowRank(nn.Module):
    """A change to a linear layer, whose matrix has a low rank. It starts at zero."""

    def __init__(self, inputs: Size, outputs: Size, rank: Size) -> None:
        super().__init__()
        self.down = nn.Parameter(gt.randn(rank, inputs) * inputs**-0.5)
        self.up = nn.Parameter(gt.zeros(outputs, rank))

    def forward(self, x: Float[Tensor, "*batch inputs"]) -> Float[Tensor, "*batch outputs"]:
        return gt.linear(gt.linear(x, self.down), self.up)

    def add_to(self, layer: nn.Linear) -> None:
        layer.register_forward_hook(lambda _, args, output: output + self(args[0]))


def adapt(model: GPT2, rank: Size) -> nn.ModuleList[LowRank]:
    """Hook an adapter to each attention's input projection. The model holds none of their state."""
    config: Config = model.config
    adapters = nn.ModuleList([LowRank(config.n_embd, 3 * config.n_embd, rank) for _ in model.h])
    for block, adapter in zip(model.h, adapters, strict=True):
        adapter.add_to(block.attn.c_attn)
    return adapters.to(model.wte.weight.device)


def loss_on(model: GPT2, run: Int64[Tensor, "batch length"]) -> Float[Tensor, ""]:
    states, _ = model(run[:, :-1])
    return gt.cross_entropy(model.logits(states), run[:, 1:], "vocab")


def train(model: GPT2, adapters: nn.Module, ids: Int64[Tensor, "_"], options: Namespace) -> None:
    """Train on runs from the first nine tenths of the tokens, and judge by the last tenth."""
    batch: Size = options.batch
    length: Size = options.context + 1
    split = len(ids) - len(ids) // text.HELD_OUT
    if len(ids) - split < length:
        raise InputError(f"the text has {len(ids)} tokens, of {text.HELD_OUT * length} needed")

    def runs(count: Size, low: int, high: int) -> Int64[Tensor, "count _"]:
        starts = gt.randint(low, high - length + 1, count, device=ids.device)
        return ids[starts[:, None] + gt.arange(length, device=ids.device)]

    held_out = runs(4 * batch, split, len(ids))
    with gt.no_grad():
        print(f"held-out loss before: {loss_on(model, held_out):.3f}")
    optimiser = gt.optim.AdamW(adapters.parameters(), options.rate)
    for _ in range(options.steps):
        optimiser.zero_grad()
        loss_on(model, runs(batch, 0, split)).backward()
        nn.utils.clip_grad_norm_(adapters.parameters(), 1.0)
        optimiser.step()
    with gt.no_grad():
        print(f"held-out loss after: {loss_on(model, held_out):.3f}")


def main(options: Namespace) -> None:
    gt.manual_seed(0)
    model = gpt2.load(options.model, options.device)  # Its parameters are frozen.
    tokenizer = Checkpoint(options.model).tokenizer()
    prompt = tokenizer.encode(options.prompt).ids
    pretrained.check_length(len(prompt), options.tokens, model.config.n_positions)
    adapters = adapt(model, options.rank)
    if options.load:
        adapters.load_state_dict(gt.load(options.load))
    else:
        pretrained.check_length(options.context, 0, model.config.n_positions)
        content = text.read(options.file, 0, options.encoding)
        # Python's help is so deeply indented that a model would learn to write spaces.
        ids = tokenizer.encode(content if options.file else " ".join(content.split())).ids
        tokens = gt.tensor(ids, device=options.device).checked("_", dtype=gt.int64)
        train(model, adapters, tokens, options)
        gt.save(adapters.state_dict(), options.save)
        print(f"saved {sum(x.numel() for x in adapters.parameters()):,} numbers in {options.save}")
    with gt.no_grad():
        text.show(tokenizer.decode(prompt + model.generate(prompt, options.tokens)))


if __name__ == "__main__":
    parser = pretrained.parser(__doc__, "distilbert/distilgpt2")
    parser.add_argument("--file", help="the text to train on; default: Python's own help")
    pretrained.add_encoding(parser)
    parser.add_argument("--save", default="adapter.safetensors", help="where the adapters go")
    parser.add_argument("--load", help="use these saved adapters, and do not train")
    parser.add_argument("--prompt", type=pretrained.utf8, default="A function", metavar="TEXT")
    parser.add_argument("--rate", type=float, default=0.003, help="default: 0.003")
    for name, value in {"rank": 8, "steps": 40, "batch": 4, "context": 32, "tokens": 20}.items():
        parser.add_argument(f"--{name}", type=positive, default=value, help=f"default: {value}")
    pretrained.run(main, parser)
