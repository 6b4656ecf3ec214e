import gradten as gt


def transpose_and_gather_feat(feat, ind):
    feat = feat.permute(0, 2, 3, 1).contiguous()
    feat = feat.view(feat.size(0), -1, feat.size(3))
    ind = ind.unsqueeze(2).expand(ind.size(0), ind.size(1), feat.size(2))
    return feat.gather(1, ind)


def focal_loss(logits, target):
    pred = gt.clamp(logits.sigmoid(), min=1e-4, max=1 - 1e-4)
    pos = target.eq(1).float()
    pos_loss = gt.log(pred) * gt.pow(1 - pred, 2) * pos
    neg_loss = gt.log(1 - pred) * gt.pow(pred, 2) * gt.pow(1 - target, 4) * (1 - pos)
    return -(pos_loss.sum() + neg_loss.sum()) / pos.sum().clamp(min=1)


def reg_l1_loss(output, mask, ind, target):
    pred = transpose_and_gather_feat(output, ind)
    mask = mask.unsqueeze(2).expand_as(pred)
    return gt.l1_loss(pred * mask, target * mask, reduction="sum") / (mask.sum() + 1e-4)


def ctdet_decode(heat, wh, K):
    batch, _, height, width = heat.shape
    hmax = gt.max_pool2d(heat, 3, stride=1, padding=1)  # bug: hmax = gt.max_pool2d(heat, 3, padding=1)
    heat = heat * (hmax == heat).float()
    scores, inds = gt.topk(heat.reshape(batch, -1), K, dim=1)
    classes = inds // (height * width)
    inds = inds % (height * width)
    centers = gt.stack([inds % width, inds // width], dim=2).float() + 0.5
    half = transpose_and_gather_feat(wh, inds).clamp(min=0) / 2
    return gt.cat([centers - half, centers + half], dim=2), scores, classes


def box_area(boxes):
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def box_iou(boxes1, boxes2):
    lt = gt.maximum(boxes1[:, None, :2], boxes2[:, :2])
    rb = gt.minimum(boxes1[:, None, 2:], boxes2[:, 2:])
    wh = (rb - lt).clamp(min=0)
    inter = wh[:, :, 0] * wh[:, :, 1]
    union = box_area(boxes1)[:, None] + box_area(boxes2)[None, :] - inter  # missed bug: union = box_area(boxes1) + box_area(boxes2) - inter
    return inter / union
