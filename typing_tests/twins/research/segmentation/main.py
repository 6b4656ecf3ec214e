"""DeepLabV3+ style semantic segmentation of synthetic scenes."""
import numpy as np

import gradten as gt
import networks  # noqa: F401  (fills the registry)
from criteria import ConfusionMatrix, dice_loss
from registry import MODELS

num_classes = 3
crop_size = (20, 24)
model_cfg = dict(
    type="EncoderDecoder",
    backbone=dict(type="TinyBackbone", in_channels=3, widths=(8, 12)),
    decode_head=dict(
        type="ASPPHead",
        in_channels=12,  # bug: in_channels=16,
        low_channels=8,
        channels=10,
        num_classes=num_classes,
    ),
)


def make_split(n, seed):
    rng = np.random.default_rng(seed)
    h, w = crop_size
    masks = np.zeros((n, h, w), dtype=np.int64)
    for mask in masks:
        for cls in range(1, num_classes):
            top, left = rng.integers(0, h - 8), rng.integers(0, w - 8)
            mask[top : top + 8, left : left + 8] = cls
    palette = np.array([[0.1, 0.1, 0.1], [0.9, 0.2, 0.2], [0.2, 0.3, 0.9]])
    images = palette[masks] + 0.1 * rng.standard_normal((n, h, w, 3))
    return images.transpose(0, 3, 1, 2).astype(np.float32), masks


def evaluate(model, images, masks):
    model.eval()
    confmat = ConfusionMatrix(num_classes)
    with gt.no_grad():
        for img, gt_seg in gt.data.batches(images, masks, batch_size=2, shuffle=False):
            logits = model(img) + model(img.flip(3)).flip(3)
            confmat.update(gt_seg, logits.argmax(1))  # bug: confmat.update(gt_seg, logits.argmax(-1))
    return confmat.compute()


def main():
    gt.manual_seed(0)
    model = MODELS.build(model_cfg)
    loader = gt.data.batches(*make_split(8, 0), batch_size=4)
    optimizer = gt.optim.SGD(model.parameters(), lr=0.05, momentum=0.9, weight_decay=5e-4)
    scheduler = gt.optim.lr_scheduler.PolynomialLR(optimizer, total_iters=2 * len(loader), power=0.9)
    class_weight = gt.tensor([0.5, 1.0, 1.0])
    for epoch in range(2):
        model.train()
        for img, gt_seg in loader:
            logits = model(img)
            loss = gt.cross_entropy(logits, gt_seg, 1, weight=class_weight) + dice_loss(logits, gt_seg)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            scheduler.step()
        print(f"Epoch [{epoch + 1}] loss: {loss.item():.4f}")
    print(evaluate(model, *make_split(4, 1)))


if __name__ == "__main__":
    main()
