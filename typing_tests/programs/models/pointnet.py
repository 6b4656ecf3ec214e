"""PointNet with a learnt alignment, farthest-point sampling and neighbourhoods."""

import gradten as gt
from gradten import Float, Int, Size, Tensor, nn


class TNet(nn.Module):
    def __init__(self, k: Size) -> None:
        super().__init__()
        self.k = k
        self.conv, self.bn = nn.Conv1d(k, 8, 1), nn.BatchNorm1d(8)
        self.fc = nn.Linear(8, k * k)

    def forward(self, x: Float[Tensor, "batch k points"]) -> Float[Tensor, "batch k k"]:
        x = gt.relu(self.bn(self.conv(x)))
        x = gt.max(x, 2, keepdim=True)[0].view(-1, 8)
        identity = gt.eye(self.k).view(1, self.k * self.k).repeat(x.size(0), 1)
        return (self.fc(x) + identity).view(-1, self.k, self.k)


def pick(points: Float[Tensor, "b n c"], idx: Int[Tensor, "b *rest"]) -> Float[Tensor, "b *rest c"]:
    view = list(idx.shape)
    view[1:] = [1] * (len(view) - 1)
    return points[gt.arange(points.shape[0]).view(view), idx, :]


def farthest(xyz: Float[Tensor, "b n 3"], m: Size) -> Int[Tensor, "b m"]:
    B, N, _ = xyz.shape
    distance = gt.ones(B, N) * 1e10
    current = gt.randint(0, N, (B,), dtype=gt.int64)
    chosen = []
    for _ in range(m):
        chosen.append(current)
        centre = xyz[gt.arange(B), current, :].view(B, 1, 3)
        distance = gt.minimum(distance, gt.sum((xyz - centre) ** 2, -1))
        current = gt.max(distance, -1)[1]
    return gt.stack(chosen, dim=1)


def neighbours(xyz: Float[Tensor, "b n 3"], centres: Float[Tensor, "b m 3"], k: Size) -> Float[Tensor, "b m k 3"]:
    dist = -2 * gt.matmul(centres, xyz.permute(0, 2, 1))
    dist += gt.sum(centres**2, -1).unsqueeze(-1)
    dist += gt.sum(xyz**2, -1).unsqueeze(1)
    return pick(xyz, dist.topk(k, dim=-1, largest=False).indices) - centres.unsqueeze(2)


def chamfer(a: Float[Tensor, "b n 3"], b: Float[Tensor, "b m 3"]) -> Float[Tensor, "b"]:
    d = gt.cdist(a, b)
    return d.amin(2).mean(1) + d.amin(1).mean(1)


class PointNet(nn.Module):
    def __init__(self, parts: Size) -> None:
        super().__init__()
        self.align = TNet(3)
        self.local = nn.Sequential(nn.Conv1d(3, 6, 1), nn.BatchNorm1d(6), nn.ReLU())
        self.group = nn.Conv2d(3, 10, 1)
        self.head = nn.Conv1d(16, parts, 1)

    def forward(self, cloud: Float[Tensor, "batch points 3"]) -> tuple[Float[Tensor, "batch points parts"], Float[Tensor, "batch 3 3"]]:
        turn = self.align(cloud.transpose(2, 1))
        cloud = gt.bmm(cloud, turn)
        local = self.local(cloud.transpose(2, 1))
        groups = neighbours(cloud, pick(cloud, farthest(cloud, 4)), k=3)
        summary = self.group(groups.permute(0, 3, 1, 2)).amax((2, 3))
        both = gt.cat([summary[:, :, None].repeat(1, 1, cloud.size("points")), local], 1)
        return self.head(both).transpose(2, 1), turn


net = PointNet(parts=5)
cloud = gt.randn(batch=2, point=9, xyz=3)
theta = gt.rand(()) * 6.28
c, s = theta.cos().item(), theta.sin().item()
turned = cloud @ gt.tensor([[c, -s, 0], [s, c, 0], [0, 0, 1]])
logits, turn = net(turned)
penalty = gt.mean(gt.norm(gt.bmm(turn, turn.transpose(2, 1)) - gt.eye(3)[None], dim=(1, 2)))
loss = gt.cross_entropy(logits.reshape(-1, 5), gt.randint(0, 5, (2, 9)).view(-1), 1) + 0.001 * penalty
(loss + chamfer(cloud @ turn, cloud[:, ::2]).mean()).backward()
for p in net.parameters():
    p.assign(p - 0.01 * p.grad)
