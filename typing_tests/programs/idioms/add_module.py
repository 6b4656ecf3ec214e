"""`add_module` changes the layers of a container."""
import gradten as gt
from gradten import Float, Size, Tensor, nn


class Grown(nn.Module):
    def __init__(self, d_in: Size, d_out: Size) -> None:
        super().__init__()
        self.net = nn.Sequential(nn.Linear(d_in, 5))
        self.net.add_module("out", nn.Linear(5, d_out))

    def forward(self, x: Float[Tensor, "n d_in"]) -> Float[Tensor, "n d_out"]:
        return self.net(x)


net = nn.Sequential(nn.Linear(3, 4))
net.add_module("last", nn.Linear(4, 2))
gt.mse_loss(net(gt.randn(7, 3)), gt.zeros(7, 2))
