"""Class-conditional DDPM with classifier-free guidance."""
import copy

import gradten as gt
from diffusion import GaussianDiffusion
from unet import UNet

CONFIG = {
    "data": {"size": 12, "channels": 1, "classes": 3, "n": 18},
    "model": {"base": 8, "mults": (1, 2)},
    "diffusion": {"schedule": "cosine", "steps": 5},
    "train": {"lr": 1e-3, "batch_size": 6, "epochs": 1, "ema": 0.9},
}


def make_bars(size, channels, classes, n):
    labels = gt.randint(0, classes, (n,))
    images = -gt.ones(n, channels, size, size)
    width = size // classes
    for i, label in enumerate(labels.tolist()):
        images[i, :, :, label * width : (label + 1) * width] = 1.0
    return images, labels


def main(cfg):
    gt.manual_seed(0)
    data = cfg["data"]
    images, labels = make_bars(**data)
    model = UNet(data["channels"], num_classes=data["classes"], **cfg["model"])
    ema = copy.deepcopy(model).freeze().eval()
    diffusion = GaussianDiffusion(num_classes=data["classes"], **cfg["diffusion"])
    opt = gt.optim.Adam(model.parameters(), lr=cfg["train"]["lr"])
    for epoch in range(cfg["train"]["epochs"]):
        for x, y in gt.data.batches(images, labels, batch_size=cfg["train"]["batch_size"]):
            loss = diffusion.training_loss(model, x, y)
            opt.zero_grad()
            loss.backward()
            opt.step()
            for slow, fast in zip(ema.parameters(), model.parameters()):
                slow.data.lerp_(fast.data, 1 - cfg["train"]["ema"])
        print(epoch, loss.item())

    y = gt.arange(data["classes"])
    samples = diffusion.sample(ema, (data["classes"], data["channels"], data["size"], data["size"]), y, 2.0)
    nearest = gt.cdist(samples.flatten(1), images.flatten(1)).min(dim=1)
    print("distance", nearest.values.mean().item(), "match", (labels[nearest.indices] == y).float().mean().item())


if __name__ == "__main__":
    main(CONFIG)
