import numpy as np

import gradten as gt

SCHEDULES = {}


def register_schedule(name):
    def wrap(fn):
        SCHEDULES[name] = fn
        return fn

    return wrap


@register_schedule("linear")
def linear_betas(steps):
    return np.linspace(1e-2, 0.5, steps)


@register_schedule("cosine")
def cosine_betas(steps, s=0.008):
    f = np.cos((np.linspace(0, 1, steps + 1) + s) / (1 + s) * np.pi / 2) ** 2
    return np.clip(1 - f[1:] / f[:-1], 0, 0.9)


def extract(a, t, x_shape):
    return a.gather(0, t).reshape(t.shape[0], *((1,) * (len(x_shape) - 1)))


class GaussianDiffusion:
    def __init__(self, schedule, steps, num_classes):
        self.steps = steps
        self.null_label = num_classes
        self.betas = gt.from_numpy(SCHEDULES[schedule](steps)).float()  # bug: self.betas = gt.from_numpy(SCHEDULES[schedule](steps))
        self.alphas = 1.0 - self.betas
        self.alphas_cumprod = gt.cumprod(self.alphas, dim=0)

    def q_sample(self, x0, t, noise):
        a_bar = extract(self.alphas_cumprod, t, x0.shape)
        return a_bar.sqrt() * x0 + (1 - a_bar).sqrt() * noise

    def training_loss(self, model, x0, y, p_uncond=0.15):
        t = gt.randint(0, self.steps, (x0.shape[0],))
        y = y.masked_fill(gt.rand(y.shape[0]) < p_uncond, self.null_label)
        noise = gt.randn_like(x0)
        return gt.mse_loss(model(self.q_sample(x0, t, noise), t, y), noise)

    @gt.no_grad()
    def sample(self, model, shape, y, guidance):
        x = gt.randn(*shape)
        both = gt.cat([y, gt.full_like(y, self.null_label)])
        for i in reversed(range(self.steps)):
            t = gt.full((shape[0],), i, dtype=gt.int64)
            eps = model(gt.cat([x, x]), gt.cat([t, t]), both)  # bug: eps = model(gt.cat([x, x]), t, both)
            cond, uncond = eps.chunk(2, dim=0)
            eps = uncond + guidance * (cond - uncond)
            beta = extract(self.betas, t, x.shape)
            a_bar = extract(self.alphas_cumprod, t, x.shape)
            x = (x - beta / (1 - a_bar).sqrt() * eps) / (1 - beta).sqrt()
            if i > 0:
                x = x + beta.sqrt() * gt.randn_like(x)
        return x.clamp(-1, 1)
