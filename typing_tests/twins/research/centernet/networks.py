from gradten import nn


def conv_bn_relu(cin, cout, stride=1):
    return nn.Sequential(nn.Conv2d(cin, cout, 3, stride, 1, bias=False), nn.BatchNorm2d(cout), nn.ReLU())


class PoseNet(nn.Module):
    def __init__(self, heads, width=6, head_conv=8):
        super().__init__()
        self.level1 = conv_bn_relu(3, width, 2)
        self.level2 = conv_bn_relu(width, width * 2, 2)
        self.up = nn.ConvTranspose2d(width * 2, width, 3, stride=2, padding=1, output_padding=1)  # bug: self.up = nn.ConvTranspose2d(width * 2, width, 3, stride=2, padding=1)
        self.heads = nn.ModuleDict()
        for name, channels in heads.items():
            last = nn.Conv2d(head_conv, channels, 1)
            nn.init.constant_(last.bias, -2.19 if name == "hm" else 0.0)
            self.heads[name] = nn.Sequential(nn.Conv2d(width, head_conv, 3, padding=1), nn.ReLU(), last)

    def forward(self, x):
        c1 = self.level1(x)
        feat = c1 + self.up(self.level2(c1))
        return {name: head(feat) for name, head in self.heads.items()}


_model_factory = {"posenet": PoseNet}


def create_model(arch, heads):
    return _model_factory[arch](heads)
