"""Say what a picture shows, with one of timm's ResNets."""

import sys
from argparse import Namespace
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pretrained
import text
from PIL import Image, ImageOps
from pretrained import Checkpoint, InputError

import gradten as gt
from gradten import Float, Float32, Size, Tensor, nn

Input = Float[Tensor, "batch inputs h w"]
Output = Float[Tensor, "batch outputs (h-1)//stride+1 (w-1)//stride+1"]

Architecture = Literal["resnet18", "resnet26", "resnet34", "resnet50", "resnet101", "resnet152"]
# Whether the blocks are bottlenecks, and how many each of the four stages has.
STAGES = {
    "resnet18": (False, (2, 2, 2, 2)),
    "resnet26": (True, (2, 2, 2, 2)),
    "resnet34": (False, (3, 4, 6, 3)),
    "resnet50": (True, (3, 4, 6, 3)),
    "resnet101": (True, (3, 4, 23, 3)),
    "resnet152": (True, (3, 8, 36, 3)),
}
# timm's files do not name ImageNet's classes. The config of the model named here does.
IMAGENET = "microsoft/resnet-50"


@dataclass
class Preprocessing:
    input_size: tuple[Literal[3], int, int]
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    crop_pct: float = 0.875
    crop_mode: Literal["center"] = "center"
    interpolation: Literal["bicubic", "bilinear"] = "bicubic"
    tag: str = ""

    def __post_init__(self) -> None:
        if not (self.input_size[1] == self.input_size[2] > 0 and 0 < self.crop_pct <= 1):
            raise ValueError("input_size must be a square, and crop_pct a fraction")


@dataclass
class Config(pretrained.Record):
    architecture: Architecture
    num_classes: Size
    pretrained_cfg: Preprocessing
    label_names: list[str] | None = None
    global_pool: Literal["avg"] = "avg"
    model_args: None = None


@dataclass
class Labels(pretrained.Record):
    id2label: dict[int, str]


class ConvNorm(nn.Module):
    """A convolution that keeps the image's size, but for its stride, and a batch norm."""

    def __init__(self, inputs: Size, outputs: Size, radius: Size, stride: Size = 1) -> None:
        self.conv = nn.Conv2d(inputs, outputs, 2 * radius + 1, stride, radius, bias=False)
        self.bn = nn.BatchNorm2d(outputs)

    def forward(self, x: Input) -> Output:
        return self.bn(self.conv(x))


class Basic(nn.Module):
    def __init__(self, inputs: Size, outputs: Size, stride: Size) -> None:
        self.step1 = ConvNorm(inputs, outputs, 1, stride)
        self.step2 = ConvNorm(outputs, outputs, 1)

    def forward(self, x: Input) -> Output:
        return self.step2(gt.relu(self.step1(x)))


class Bottleneck(nn.Module):
    def __init__(self, inputs: Size, outputs: Size, stride: Size) -> None:
        self.step1 = ConvNorm(inputs, outputs // 4, 0)
        self.step2 = ConvNorm(outputs // 4, outputs // 4, 1, stride)
        self.step3 = ConvNorm(outputs // 4, outputs, 0)

    def forward(self, x: Input) -> Output:
        return self.step3(gt.relu(self.step2(gt.relu(self.step1(x)))))


class Block(nn.Module):
    def __init__(self, inputs: Size, outputs: Size, stride: Size, deep: bool) -> None:
        self.body = Bottleneck(inputs, outputs, stride) if deep else Basic(inputs, outputs, stride)
        same = inputs == outputs and stride == 1
        self.downsample = None if same else ConvNorm(inputs, outputs, 0, stride)

    def forward(self, x: Input) -> Output:
        shortcut = x if self.downsample is None else self.downsample(x)
        shortcut = shortcut.checked("batch outputs (h-1)//stride+1 (w-1)//stride+1")
        return gt.relu(self.body(x) + shortcut)


class Stage(nn.Module):
    def __init__(self, inputs: Size, outputs: Size, stride: Size, blocks: int, deep: bool) -> None:
        self.first = Block(inputs, outputs, stride, deep)
        self.rest = nn.Sequential(*(Block(outputs, outputs, 1, deep) for _ in range(1, blocks)))

    def forward(self, x: Input) -> Output:
        return self.rest(self.first(x))


class ResNet(nn.Module):
    def __init__(self, config: Config) -> None:
        self.config = config
        deep, blocks = STAGES[config.architecture]
        width: Size = 256 if deep else 64
        self.stem = ConvNorm(3, 64, 3, 2)
        self.layer1 = Stage(64, width, 1, blocks[0], deep)
        self.layer2 = Stage(width, 2 * width, 2, blocks[1], deep)
        self.layer3 = Stage(2 * width, 4 * width, 2, blocks[2], deep)
        self.layer4 = Stage(4 * width, 8 * width, 2, blocks[3], deep)
        self.fc = nn.Linear(8 * width, config.num_classes)

    def forward(
        self, images: Float[Tensor, "batch 3 h w"]
    ) -> Float[Tensor, "batch label=num_classes"]:
        x = gt.max_pool2d(gt.relu(self.stem(images)), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(x.mean((2, 3)))


RENAMES: pretrained.Renames = {
    r"^(conv|bn)1": r"stem.\1",
    r"(conv|bn)(\d)": r"body.step\2.\1",
    r"^(layer\d)\.0": r"\1.first",
    r"^(layer\d)\.(\d+)": lambda match: f"{match[1]}.rest.{int(match[2]) - 1}",
    r"downsample\.0": "downsample.conv",
    r"downsample\.1": "downsample.bn",
}


def load(name: str, device: str = "cpu") -> ResNet:
    checkpoint = Checkpoint(name)
    with nn.skip_init():
        model = ResNet(Config.read(checkpoint.path("config.json")))
    checkpoint.load_into(model, device, renames=RENAMES)
    return model


def read_image(file: str, side: Size, how: Preprocessing) -> Float32[Tensor, "3 side side"]:
    """The middle of a picture, scaled and standardised as the model was trained."""
    try:
        with Image.open(file) as opened:
            image = ImageOps.exif_transpose(opened)
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{file}: cannot read the picture: {error}") from error
    if image.mode.startswith(("I", "F")):  # Converting would clip them to white.
        raise InputError(f"{file}: greys of more than 8 bits are not supported")
    if max(image.size) > 1000 * min(image.size):
        raise InputError(f"{file}: too narrow, at {image.width} by {image.height} pixels")
    width, height = (int(side / how.crop_pct) * size // min(image.size) for size in image.size)
    left, top = round((width - side) / 2), round((height - side) / 2)
    method = Image.Resampling[how.interpolation.upper()]
    image = image.convert("RGB").resize((width, height), method)
    pixels = gt.from_numpy(np.asarray(image.crop((left, top, left + side, top + side))))
    colours = pixels.checked("side side 3").float() / 255
    return ((colours - gt.tensor(how.mean)) / gt.tensor(how.std)).permute(2, 0, 1)


def labels_of(config: Config) -> dict[int, str]:
    if config.label_names:
        return dict(enumerate(config.label_names))
    if config.num_classes == 1000 and config.pretrained_cfg.tag.endswith("in1k"):
        try:
            return Labels.read(Checkpoint(IMAGENET).path("config.json")).id2label
        except InputError as error:
            print(f"the classes go by number, since {error}", file=sys.stderr)
    return {}


def main(options: Namespace) -> None:
    model = load(options.model, options.device)
    how = model.config.pretrained_cfg
    side: Size = how.input_size[1]
    image = read_image(options.image, side, how).to(options.device)
    chances = gt.softmax(model(image[None]).checked("1 label=classes")[0], "label")
    best, classes = chances.sort("label", descending=True)
    labels = labels_of(model.config)
    for chance, number in zip(best.tolist()[: options.top], classes.tolist(), strict=False):
        text.show(f"{chance:7.2%}  {labels.get(number, f'class {number}')}")


if __name__ == "__main__":
    parser = pretrained.parser(__doc__, "timm/resnet18.a1_in1k")
    parser.add_argument("--image", required=True, metavar="FILE")
    parser.add_argument("--top", type=pretrained.positive, default=5, help="default: 5")
    pretrained.run(main, parser)
