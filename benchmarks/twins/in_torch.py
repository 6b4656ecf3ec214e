"""The jobs of `jobs.py` in PyTorch, as its users would write them."""

from functools import partial
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from whole import inputs
from whole.inputs import Step

set_threads = torch.set_num_threads


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.first, self.second = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in self.qkv(self.first(x)).chunk(3, -1)
        )
        y = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(y.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(self.second(x))))


class GPT(nn.Module):
    def __init__(self, vocab: int, context: int, width: int, heads: int, layers: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocab, width)
        self.positions = nn.Parameter(torch.zeros(context, width))
        self.blocks = nn.Sequential(*(Block(width, heads) for _ in range(layers)))
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, vocab)

    def forward(self, ids: Tensor) -> Tensor:
        return self.head(self.norm(self.blocks(self.tokens(ids) + self.positions)))


class Residual(nn.Module):
    """Its parts have the names that timm's files use."""

    def __init__(self, narrow: int, wide: int) -> None:
        super().__init__()
        stride = wide // narrow
        self.conv1, self.bn1 = (
            nn.Conv2d(narrow, wide, 3, stride, 1, bias=False),
            nn.BatchNorm2d(wide),
        )
        self.conv2, self.bn2 = nn.Conv2d(wide, wide, 3, 1, 1, bias=False), nn.BatchNorm2d(wide)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample += nn.Sequential(
                nn.Conv2d(narrow, wide, 1, stride, bias=False), nn.BatchNorm2d(wide)
            )

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


class ResNet18(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Residual(max(64, width // 2), width), Residual(width, width))
            for width in (64, 128, 256, 512)
        )
        self.fc = nn.Linear(512, 1000)

    def forward(self, images: Tensor) -> Tensor:
        x = functional.max_pool2d(self.bn1(self.conv1(images)).relu_(), 3, 2, 1)
        return self.fc(self.layer4(self.layer3(self.layer2(self.layer1(x)))).mean((2, 3)))


def _training(model: nn.Module, weights: inputs.Arrays, batch: Any, compiled: bool) -> Step:
    model.load_state_dict({name: torch.from_numpy(array) for name, array in weights.items()})
    optimizer = torch.optim.AdamW(model.parameters(), inputs.RATE, weight_decay=inputs.DECAY)
    x, labels = map(torch.tensor, batch)

    def objective(x: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(model(x).flatten(0, -2), labels.flatten())

    if compiled:
        # As is usual, the optimiser stays eager. Compiling it too takes minutes for the GPT.
        objective = torch.compile(objective)

    def step() -> Tensor:
        optimizer.zero_grad()
        loss = objective(x, labels)
        loss.backward()
        optimizer.step()
        return loss

    return step


def gpt(scale: int, compiled: bool) -> Step:
    model = GPT(inputs.VOCAB, inputs.CONTEXT, inputs.WIDTH, inputs.HEADS, inputs.LAYERS)
    return _training(model, inputs.gpt_weights(), inputs.gpt_batch(scale), compiled)


def mlp(scale: int, compiled: bool) -> Step:
    model = nn.Sequential(nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    return _training(model, inputs.mlp_weights(), inputs.mlp_batch(scale), compiled)


def _from_transformers(kind: str, name: str) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return getattr(transformers, kind).from_pretrained(name).eval()


def distilgpt2(scale: int, compiled: bool) -> Step:
    model = _from_transformers("AutoModelForCausalLM", inputs.GPT2)
    model.generation_config.eos_token_id = None
    prompt = torch.tensor([inputs.PROMPT])

    @torch.inference_mode()
    def step() -> list[int]:
        ids = model.generate(prompt, max_new_tokens=inputs.NEW_TOKENS, do_sample=False)
        return ids[0, len(inputs.PROMPT) :].tolist()

    return step


def minilm(scale: int, compiled: bool, sentences: inputs.Sentences = inputs.sentences) -> Step:
    model = _from_transformers("AutoModel", inputs.MINILM)
    ids, mask = map(torch.tensor, sentences(scale))

    @torch.inference_mode()
    def step() -> Tensor:
        states = model(ids, attention_mask=mask).last_hidden_state
        return functional.normalize((states * mask[:, :, None]).sum(1))

    return step


minilm_one = partial(minilm, sentences=inputs.one_sentence)


def load_resnet() -> ResNet18:
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    model = ResNet18().eval()
    model.load_state_dict(load_file(hf_hub_download(inputs.RESNET, "model.safetensors")))
    return model


def resnet18(scale: int, compiled: bool) -> Step:
    model, images = load_resnet(), torch.tensor(inputs.images(scale))
    return torch.inference_mode()(lambda: model(images))


def pointwise(scale: int, compiled: bool) -> Step:
    def chain(x: Tensor) -> Tensor:
        return torch.tanh(functional.gelu(x * 1.5 + 0.25) * x)

    forward = torch.compile(chain) if compiled else chain
    x, gradient = map(torch.tensor, inputs.chain_operands(scale))
    x.requires_grad_()

    def step() -> tuple[Tensor, ...]:
        y = forward(x)
        return y, *torch.autograd.grad(y, x, gradient)

    return step


def prime(job: str) -> None:
    """Load the code of the job's model from `transformers`."""
    if model := {"distilgpt2": "gpt2", "minilm": "bert", "minilm_one": "bert"}.get(job):
        import_module(f"transformers.models.{model}.modeling_{model}")


def to_numpy(x: Tensor) -> Any:
    return x.detach().numpy()
