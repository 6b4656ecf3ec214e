import numpy as np

import gradten as gt


def render_sample(rng, opt):
    size, out = opt.input_res, opt.input_res // opt.down_ratio
    img = rng.integers(0, 30, (size, size, 3)).astype(np.uint8)
    hm = np.zeros((opt.num_classes, out, out), dtype=np.float32)
    wh = np.zeros((opt.max_objs, 2), dtype=np.float32)
    ind = np.zeros(opt.max_objs, dtype=np.int64)  # bug: ind = np.zeros(opt.max_objs, dtype=np.float32)
    mask = np.zeros(opt.max_objs, dtype=np.float32)
    boxes = np.zeros((opt.max_objs, 4), dtype=np.float32)
    ys, xs = np.mgrid[:out, :out]

    for k in range(rng.integers(1, opt.max_objs + 1)):
        cls = rng.integers(opt.num_classes)
        w, h = rng.integers(4, 9, size=2)
        x, y = rng.integers(size - w), rng.integers(size - h)
        img[y : y + h, x : x + w, cls] = 255
        cx, cy = int((x + w / 2) / opt.down_ratio), int((y + h / 2) / opt.down_ratio)
        hm[cls] = np.maximum(hm[cls], np.exp(-((xs - cx) ** 2 + (ys - cy) ** 2) / 2.0))
        wh[k] = w / opt.down_ratio, h / opt.down_ratio
        ind[k], mask[k], boxes[k] = cy * out + cx, 1, (x, y, x + w, y + h)
    return {"input": img, "hm": hm, "wh": wh, "ind": ind, "reg_mask": mask, "boxes": boxes}


def get_batch(rng, opt):
    samples = [render_sample(rng, opt) for _ in range(opt.batch_size)]
    batch = {key: gt.from_numpy(np.stack([s[key] for s in samples])) for key in samples[0]}
    batch["input"] = batch["input"].permute(0, 3, 1, 2).float() / 255  # bug: batch["input"] = batch["input"].float() / 255
    return batch
