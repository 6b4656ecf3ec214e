"""A U-Net with a list of skips and a Dice loss, in shape strings."""

import gradten as gt
from gradten import Float, Int, Size, Tensor, nn


class DoubleConv(nn.Module):
    def __init__(self, c_in: Size, c_out: Size) -> None:
        super().__init__()
        self.net = nn.Sequential(
            nn.Conv2d(c_in, c_out, 3, padding=1, bias=False),
            nn.BatchNorm2d(c_out),
            nn.ReLU(),
            nn.Conv2d(c_out, c_out, 3, padding="same"),
            nn.ReLU(),
        )

    def forward(self, x: Float[Tensor, "b c_in h w"]) -> Float[Tensor, "b c_out h w"]:
        return self.net(x)


class Up(nn.Module):
    def __init__(self, c: Size) -> None:
        super().__init__()
        self.up = nn.ConvTranspose2d(2 * c, c, kernel_size=2, stride=2)
        self.conv = DoubleConv(2 * c, c)

    def forward(self, x: Float[Tensor, "b 2*c h0 w0"], skip: Float[Tensor, "b c h w"]) -> Float[Tensor, "b c h w"]:
        x = self.up(x)
        dy, dx = skip.size(2) - x.size(2), skip.size(3) - x.size(3)
        x = gt.pad(x, [dx // 2, dx - dx // 2, dy // 2, dy - dy // 2]).rename(h0="h", w0="w")
        return self.conv(gt.cat([skip, x], dim=1))


class UNet(nn.Module):
    def __init__(self, channels: Size, classes: Size, widths: tuple[int, ...] = (2, 4)) -> None:
        super().__init__()
        self.downs = nn.ModuleList()
        previous = channels
        for width in widths:
            self.downs.append(DoubleConv(previous, width))
            previous = width
        self.middle = DoubleConv(previous, previous * 2)
        self.ups = nn.ModuleList([Up(width) for width in reversed(widths)])
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x: Float[Tensor, "b channels h w"]) -> Float[Tensor, "b classes h w"]:
        skips = []
        for down in self.downs:
            x = down(x)
            skips.append(x)
            x = gt.max_pool2d(x, 2)
        x = self.middle(x)
        for up in self.ups:
            x = up(x, skips.pop())
        return self.head(x)


class TwoLevels(nn.Module):
    def __init__(self, c: Size, classes: Size) -> None:
        super().__init__()
        self.enc1, self.enc2 = DoubleConv(1, c), DoubleConv(c, 2 * c)
        self.pool = nn.MaxPool2d(2)
        self.dec = DoubleConv(3 * c, c)
        self.head = nn.Conv2d(c, classes, 1)

    def forward(self, x: Float[Tensor, "b 1 h w"]) -> Float[Tensor, "b classes h w"]:
        e1 = self.enc1(x)
        e2 = self.enc2(self.pool(e1))
        coarse = gt.interpolate(e2, size=e1.shape[-2:], mode="bilinear", align_corners=False)
        again = gt.interpolate(e2, scale_factor=2, mode="nearest")
        return self.head(self.dec(gt.cat((e1, coarse + again), 1)))


@gt.checked
def dice_loss(logits: Float[Tensor, "batch classes height width"], truth: Int[Tensor, "batch height width"]) -> Float[Tensor, ""]:
    probs = logits.softmax("classes")
    hot = gt.one_hot(truth, logits.size("classes")).permute(0, 3, 1, 2).to(probs.dtype)
    overlap = (probs * hot).sum(("height", "width"))
    total = probs.sum((2, 3)) + hot.sum((2, 3))
    return 1 - ((2 * overlap + 1) / (total + 1)).mean()


def confusion(pred: Int[Tensor, "b h w"], truth: Int[Tensor, "b h w"], k: Size) -> Int[Tensor, "k k"]:
    valid = (truth >= 0) & (truth < k)
    return gt.bincount(k * truth[valid] + pred[valid], minlength=k**2).reshape(k, k)


scans, masks = gt.rand(2, 1, 12, 12), gt.randint(0, 3, (2, 12, 12))
for net in (UNet(1, 3), TwoLevels(2, 3)):
    logits = net(scans)
    loss = dice_loss(logits, masks) + gt.cross_entropy(logits, masks, 1, ignore_index=255)
    loss.backward()
    for p in net.parameters():
        p.assign(p - 0.1 * p.grad)
    table = confusion(logits.argmax(1), masks, 3).float()
    iou = table.diag() / (table.sum(0) + table.sum(1) - table.diag())
    assert 0 <= iou.mean().item() <= 1
