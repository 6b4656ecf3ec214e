"""Anchors, overlaps, a focal loss and non-maximum suppression."""

import gradten as gt
from gradten import Float, Int, Size, Tensor, nn


def to_corners(boxes: Float[Tensor, "... 4"]) -> Float[Tensor, "... 4"]:
    cx, cy, w, h = boxes.unbind(-1)
    return gt.stack([cx - w / 2, cy - h / 2, cx + w / 2, cy + h / 2], dim=-1)


def area(boxes: Float[Tensor, "n 4"]) -> Float[Tensor, "n"]:
    return (boxes[:, 2:] - boxes[:, :2]).prod(1)


def box_iou(a: Float[Tensor, "n 4"], b: Float[Tensor, "m 4"]) -> Float[Tensor, "n m"]:
    top_left = gt.max(a[:, None, :2], b[:, :2])
    bottom_right = gt.minimum(a[:, None, 2:], b[:, 2:])
    wh = (bottom_right - top_left).clamp(min=0)
    inter = wh[:, :, 0] * wh[:, :, 1]
    return inter / (area(a)[:, None] + area(b) - inter)


def nms(boxes: Float[Tensor, "n 4"], scores: Float[Tensor, "n"], threshold: float) -> Int[Tensor, "kept"]:
    order = scores.argsort(0, descending=True)
    keep = []
    while order.numel() > 0:
        best = order[0]
        keep.append(best.item())
        overlap = box_iou(boxes[best].unsqueeze(0), boxes[order[1:]])[0]
        order = order[1:][overlap <= threshold]
    return gt.tensor(keep, dtype=gt.int64)


def make_anchors(h: Size, w: Size, sizes: Float[Tensor, "a 2"]) -> Float[Tensor, "h*w*a 4"]:
    ys, xs = gt.meshgrid([gt.arange(h), gt.arange(w)], indexing="ij")
    centres = (gt.stack((xs, ys), 2).float() + 0.5) / gt.tensor([w, h])
    centres = centres.view(-1, 2).repeat_interleave(len(sizes), dim=0)
    return gt.cat([centres, sizes.tile(h * w, 1)], 1)


def focal_loss(logits: Float[Tensor, "*shape"], targets: Float[Tensor, "*shape"], alpha: float = 0.25) -> Float[Tensor, "*shape"]:
    p = logits.sigmoid()
    p_t = p * targets + (1 - p) * (1 - targets)
    weight = alpha * targets + (1 - alpha) * (1 - targets)
    return weight * (1 - p_t) ** 2 * gt.binary_cross_entropy_with_logits(logits, targets, reduction="none")


class Head(nn.Module):
    def __init__(self, c: Size, anchors: Size, classes: Size) -> None:
        super().__init__()
        self.anchors, self.classes = anchors, classes
        self.conv = nn.Conv2d(c, anchors * (classes + 4), 3, padding=1)

    def forward(self, x: Float[Tensor, "b c h w"]) -> dict[str, Tensor]:
        b, _, h, w = x.shape
        y = self.conv(x).view(b, self.anchors, self.classes + 4, h, w).permute(0, 3, 4, 1, 2)
        y = y.reshape(b, -1, self.classes + 4)
        return {"deltas": y[..., :4], "logits": y[..., 4:]}


head = Head(3, anchors=2, classes=3)
anchors = make_anchors(3, 4, gt.tensor([[0.3, 0.3], [0.5, 0.25]]))
targets: list[dict[str, Tensor]] = [
    {"boxes": gt.tensor([[0.4, 0.5, 0.3, 0.3], [0.8, 0.2, 0.3, 0.2]]), "labels": gt.tensor([2, 0])},
    {"boxes": gt.tensor([[0.6, 0.5, 0.5, 0.3]]), "labels": gt.tensor([1])},
]
outputs = head(gt.randn(2, 3, 3, 4))
loss = gt.tensor(0.0)
for logits, deltas, target in zip(outputs["logits"], outputs["deltas"], targets, strict=True):
    quality, match = box_iou(to_corners(anchors), to_corners(target["boxes"])).max(dim=1)
    positive = quality > 0.3
    (where,) = gt.where(positive)
    hot = gt.zeros_like(logits).index_put((where, target["labels"][match[where]]), gt.tensor(1.0))
    truth, prior = target["boxes"][match][positive], anchors[positive]
    wanted = gt.cat([(truth[:, :2] - prior[:, :2]) / prior[:, 2:], gt.log(truth[:, 2:] / prior[:, 2:])], 1)
    loss = loss + (focal_loss(logits, hot).sum() + gt.l1_loss(deltas[positive], wanted, reduction="sum")) / max(1, positive.sum().item())
loss.backward()
for p in head.parameters():
    p.assign(p - 0.01 * p.grad)

scores, flat = outputs["logits"][0].sigmoid().flatten().topk(6, 0)
rows, classes = gt.div(flat, 3, rounding_mode="floor"), flat % 3
boxes = to_corners(anchors[rows])
kept = nms(boxes + classes[:, None].to(boxes.dtype) * 2, scores, 0.5)
assert 1 <= len(boxes[kept][:, [0, 2]]) <= 6
