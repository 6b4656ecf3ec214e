import gradten as gt
from gradten import nn
from registry import MODELS


class ConvModule(nn.Sequential):
    def __init__(self, in_channels, out_channels, kernel_size=3, stride=1, dilation=1):
        padding = dilation * (kernel_size - 1) // 2  # bug: padding = (kernel_size - 1) // 2
        super().__init__(
            nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, dilation, bias=False),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(),
        )


@MODELS.register_module()
class TinyBackbone(nn.Module):
    def __init__(self, in_channels=3, widths=(8, 12)):
        super().__init__()
        self.stage1 = ConvModule(in_channels, widths[0], stride=2)
        self.stage2 = ConvModule(widths[0], widths[1], stride=2)

    def forward(self, x):
        c1 = self.stage1(x)
        return {"low": c1, "high": self.stage2(c1)}


@MODELS.register_module()
class ASPPHead(nn.Module):
    def __init__(self, in_channels, low_channels, channels, num_classes, dilations=(1, 2)):
        super().__init__()
        self.branches = nn.ModuleList([ConvModule(in_channels, channels, dilation=d) for d in dilations])
        self.image_pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(in_channels, channels, 1), nn.ReLU())
        self.bottleneck = ConvModule((len(dilations) + 1) * channels, channels, 1)
        self.low_proj = ConvModule(low_channels, 4, 1)
        self.fuse = ConvModule(channels + 4, channels)
        self.conv_seg = nn.Conv2d(channels, num_classes, 1)

    def forward(self, feats):
        x, low = feats["high"], self.low_proj(feats["low"])
        outs = [branch(x) for branch in self.branches]
        outs.append(gt.interpolate(self.image_pool(x), size=x.shape[2:], mode="nearest"))
        x = self.bottleneck(gt.cat(outs, dim=1))
        x = gt.interpolate(x, size=low.shape[2:], mode="bilinear", align_corners=False)
        return self.conv_seg(self.fuse(gt.cat([x, low], dim=1)))


@MODELS.register_module()
class EncoderDecoder(nn.Module):
    def __init__(self, backbone, decode_head):
        super().__init__()
        self.backbone = MODELS.build(backbone)
        self.decode_head = MODELS.build(decode_head)

    def forward(self, img):
        logits = self.decode_head(self.backbone(img))
        return gt.interpolate(logits, size=img.shape[-2:], mode="bilinear", align_corners=False)  # bug: return logits
