"""Second-order MAML with learned inner rates on synthetic glyphs."""
from collections import OrderedDict, namedtuple
from dataclasses import dataclass

import numpy as np

import gradten as gt
from gradten import nn

Episode = namedtuple("Episode", ["x_spt", "y_spt", "x_qry", "y_qry"])


@dataclass
class Options:
    n_way: int = 3
    k_spt: int = 2
    k_qry: int = 4
    imgsz: int = 12
    filters: int = 6
    task_num: int = 2
    meta_steps: int = 3
    update_step: int = 2
    update_step_test: int = 3
    update_lr: float = 0.1
    meta_lr: float = 1e-2


class GlyphNShot:
    def __init__(self, n_classes, opt, seed):
        self.opt = opt
        self.rng = np.random.RandomState(seed)
        self.templates = (self.rng.rand(n_classes, 1, opt.imgsz, opt.imgsz) > 0.7).astype(np.float32)

    def _draw(self, classes, shots):
        x = np.repeat(self.templates[classes], shots, axis=0)
        x = x + 0.2 * self.rng.randn(*x.shape)
        y = gt.arange(len(classes)).repeat_interleave(shots)
        return gt.tensor(x, dtype=gt.float32), y

    def sample(self):
        classes = self.rng.choice(len(self.templates), self.opt.n_way, replace=False)
        x_spt, y_spt = self._draw(classes, self.opt.k_spt)
        x_qry, y_qry = self._draw(classes, self.opt.k_qry)
        return Episode(x_spt, y_spt, x_qry, y_qry)  # bug: return Episode(x_spt, x_qry, y_spt, y_qry)


def conv_block(x, weight, bias):
    x = gt.conv2d(x, weight, bias, padding=1)  # bug: x = gt.conv2d(x, weight, bias)
    mean = x.mean(dim=(0, 2, 3), keepdim=True)  # bug: mean = x.mean(dim=(0, 2, 3))
    var = (x - mean).pow(2).mean(dim=(0, 2, 3), keepdim=True)
    x = (x - mean) / gt.sqrt(var + 1e-5)
    return gt.max_pool2d(gt.relu(x), 2)


class Learner(nn.Module):
    def __init__(self, in_channels, filters, imgsz, n_way):
        super().__init__()
        self.conv1 = nn.Conv2d(in_channels, filters, 3, padding=1)
        self.conv2 = nn.Conv2d(filters, filters, 3, padding=1)
        self.logits = nn.Linear(filters * (imgsz // 4) ** 2, n_way)

    def forward(self, x, params=None):
        if params is None:
            params = OrderedDict(self.named_parameters())
        for layer in ("conv1", "conv2"):
            x = conv_block(x, params[f"{layer}.weight"], params[f"{layer}.bias"])
        x = x.reshape(x.size(0), -1)
        return gt.linear(x, params["logits.weight"], params["logits.bias"])


def accuracy(logits, targets):
    predictions = logits.argmax(dim=1)
    return predictions.eq(targets).float().mean().item()  # bug: return predictions.eq(targets).mean().item()


class Meta(nn.Module):
    def __init__(self, opt):
        super().__init__()
        self.opt = opt
        self.net = Learner(1, opt.filters, opt.imgsz, opt.n_way)
        n_tensors = len(list(self.net.parameters()))
        self.inner_lrs = gt.parameter(gt.full((n_tensors,), opt.update_lr))

    def adapt(self, x, y, steps, second_order):
        fast = OrderedDict(self.net.named_parameters())
        for _ in range(steps):
            loss = gt.cross_entropy(self.net(x, fast), y, 1)
            grads = gt.autograd.grad(loss, list(fast.values()), create_graph=second_order)
            fast = OrderedDict(
                (name, p - self.inner_lrs[i] * g)
                for i, ((name, p), g) in enumerate(zip(fast.items(), grads))
            )
        return fast

    def forward(self, episodes):
        losses, accs = [], []
        for ep in episodes:
            fast = self.adapt(ep.x_spt, ep.y_spt, self.opt.update_step, True)
            logits = self.net(ep.x_qry, fast)
            losses.append(gt.cross_entropy(logits, ep.y_qry, 1))
            accs.append(accuracy(logits, ep.y_qry))
        return gt.stack(losses).mean(), float(np.mean(accs))  # bug: return gt.cat(losses).mean(), float(np.mean(accs))

    def finetuning(self, ep):
        fast = self.adapt(ep.x_spt, ep.y_spt, self.opt.update_step_test, False)
        with gt.no_grad():
            return accuracy(self.net(ep.x_qry, fast), ep.y_qry)


def mean_confidence_interval(values):
    values = np.asarray(values)
    return values.mean(), 1.96 * values.std() / np.sqrt(len(values))


def main(opt):
    gt.manual_seed(222)
    db_train = GlyphNShot(20, opt, seed=0)
    db_test = GlyphNShot(8, opt, seed=1)

    maml = Meta(opt)
    print("Total trainable:", sum(p.numel() for p in maml.parameters()))
    meta_optim = gt.optim.Adam(maml.parameters(), lr=opt.meta_lr)

    for step in range(opt.meta_steps):
        episodes = [db_train.sample() for _ in range(opt.task_num)]
        loss, acc = maml(episodes)
        meta_optim.zero_grad()
        loss.backward()
        meta_optim.step()
        with gt.no_grad():
            maml.inner_lrs.clamp_(1e-4, 1.0)
        print(f"step: {step}\tloss: {loss.item():.3f}\ttraining acc: {acc:.3f}")

    mean, ci = mean_confidence_interval([maml.finetuning(db_test.sample()) for _ in range(3)])
    print(f"Test acc: {mean:.3f} +- {ci:.3f}")


if __name__ == "__main__":
    main(Options())
