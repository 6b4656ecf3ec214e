import gradten as gt


def dice_loss(logits, target, smooth=1.0):
    probs = logits.softmax(dim=1)
    onehot = gt.one_hot(target, logits.shape[1]).permute(0, 3, 1, 2).float()  # bug: onehot = gt.one_hot(target, logits.shape[1]).float()
    intersection = (probs * onehot).sum(dim=(0, 2, 3))
    total = (probs + onehot).sum(dim=(0, 2, 3))
    return 1 - ((2 * intersection + smooth) / (total + smooth)).mean()


class ConfusionMatrix:
    def __init__(self, num_classes):
        self.n = num_classes
        self.mat = gt.zeros(num_classes, num_classes, dtype=gt.int64)

    def update(self, target, pred):
        inds = self.n * target.flatten() + pred.flatten()
        self.mat += gt.bincount(inds, minlength=self.n**2).reshape(self.n, self.n)

    def compute(self):
        h = self.mat.float()
        iou = gt.diag(h) / (h.sum(1) + h.sum(0) - gt.diag(h)).clamp(min=1)
        return {"aAcc": (gt.diag(h).sum() / h.sum()).item(), "mIoU": iou.mean().item()}
