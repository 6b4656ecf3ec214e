"""Train a convolutional network to read noisy digits, wherever they stand in an image."""

from dataclasses import dataclass

from training import Options, train

import gradten as gt
from gradten import Float, Float32, Int64, Size, Tensor, nn

FONT = """
### .#. ### ### #.# ### ### ### ### ###
#.# ##. ..# ..# #.# #.. #.. ..# #.# #.#
#.# .#. ### ### ### ### ### ..# ### ###
#.# .#. #.. ..# ..# ..# #.# ..# #.# ..#
### ### ### ### ..# ### ### ..# ### ###
"""


@dataclass
class Settings(Options):
    steps: int = 400
    rate: float = 0.01
    batch: Size = 64
    height: Size = 20
    width: Size = 16
    channels: Size = 16
    noise: float = 0.4


@gt.checked
def pages_of(font: str, height: Size, width: Size) -> Float32[Tensor, "10 height width"]:
    """Each digit at twice its size, in the corner of an empty page."""
    ink = gt.tensor([[mark == "#" for mark in row] for row in font.split()]).checked("50 3")
    glyphs = gt.rearrange(ink.float(), "(row digit) column -> digit row column", digit=10)
    enlarged = glyphs.repeat_interleave(2, 1).repeat_interleave(2, 2)
    return gt.pad(enlarged, (0, width - 6, 0, height - 10))


class Digits:
    """An endless supply of noisy images, each with one digit of 10 by 6 pixels."""

    def __init__(self, height: Size, width: Size, noise: float, device: str) -> None:
        self.height, self.width, self.noise = height, width, noise
        self.pages = pages_of(FONT, height, width).to(device)

    @gt.checked
    def draw(
        self, batch: Size
    ) -> tuple[Float32[Tensor, "batch 1 height width"], Int64[Tensor, "batch"]]:
        device = self.pages.device
        labels = gt.randint(0, 10, batch, device=device)
        top = gt.randint(0, self.height - 9, batch, 1, 1, device=device)
        left = gt.randint(0, self.width - 5, batch, 1, 1, device=device)
        rows = (gt.arange(self.height, device=device)[:, None] - top) % self.height
        columns = (gt.arange(self.width, device=device) - left) % self.width
        images = self.pages[labels[:, None, None], rows, columns].unsqueeze(1)
        return images + self.noise * gt.randn_like(images), labels


class Residual(nn.Module):
    def __init__(self, channels: Size) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(channels, channels, 3, padding=1, bias=False),
            nn.BatchNorm2d(channels),
            nn.ReLU(),
            nn.Conv2d(channels, channels, 3, padding=1, bias=False),
            nn.BatchNorm2d(channels),
        )

    def forward(
        self, x: Float[Tensor, "batch channels h w"]
    ) -> Float[Tensor, "batch channels h w"]:
        return gt.relu(x + self.body(x))


class ConvNet(nn.Module):
    def __init__(self, channels: Size, classes: Size) -> None:
        super().__init__()
        self.stem = nn.Conv2d(1, channels, 3, padding=1)
        self.widen = nn.Conv2d(channels, 2 * channels, 3, padding=1)
        self.residual = Residual(2 * channels)
        self.head = nn.Linear(2 * channels, classes)

    def forward(
        self, images: Float[Tensor, "batch 1 height width"]
    ) -> Float[Tensor, "batch digit=classes"]:
        x = gt.max_pool2d(gt.relu(self.stem(images)), 2)
        x = self.residual(gt.relu(self.widen(x)))
        return self.head(x.amax(("height", "width")))


def main(settings: Settings) -> None:
    settings.start()
    if settings.height < 10 or settings.width < 6:
        raise SystemExit("a digit needs --height 10 and --width 6, or more")
    digits = Digits(settings.height, settings.width, settings.noise, settings.device)
    model = ConvNet(settings.channels, classes=10).to(settings.device)

    def next_loss() -> Float[Tensor, ""]:
        images, labels = digits.draw(settings.batch)
        return gt.cross_entropy(model(images), labels, "digit")

    train(model, next_loss, settings)

    with gt.no_grad():
        images, labels = digits.draw(16 * settings.batch)
        logits = model(images)
        loss = gt.cross_entropy(logits, labels, "digit")
        accuracy = (logits.argmax("digit") == labels).float().mean()
    print(f"held-out loss: {loss:.3f}, accuracy: {accuracy:.1%} (chance: 10.0%)")


if __name__ == "__main__":
    main(Settings.parse(__doc__))
