"""Writes as PyTorch code has them check clean, and leave shapes known."""

import gradten as gt
from gradten import Float, Int, Size, Tensor, nn

model = nn.Linear(4, 3)
x = gt.randn(8, 4)

# Updates of parameters.
model(x).square().mean().backward()
with gt.no_grad():
    for p in model.parameters():
        p -= 0.1 * p.grad
        p.grad.zero_()
    model.weight -= 0.1 * model.weight.grad
    model.weight[0] = 0.0
    model.bias.fill_(0)
    model.weight.clamp_(-1, 1).mul_(0.5)
for p in model.parameters():
    p.data.add_(p.grad, alpha=-0.1)
    p.data -= 0.1 * p.grad.data
    p.data = p.data * 0.5
    p.grad *= 0.5
    p.grad.data.clamp_(min=-1)
model.weight.data.normal_(mean=0.0, std=0.02)
model.weight.data[1].zero_()
reveal_type(model.weight.data)  # is: float32[3, 4]
reveal_type(model(x))  # is: float32[8, 3] with gradient

# A write keeps the shape, the names and the dtype.
h = gt.zeros(batch=8, feature=3)
h += 1
h *= gt.ones(3)
h[0] = gt.ones(3)
h[:, 1:] += 2
h[h > 2] = 0
h[gt.arange(2), 0] = -1.0
h[[0, 1]] = gt.ones(2, 3)
reveal_type(h)  # is: float32[batch=8, feature=3]
reveal_type(h.mul_(2).relu_())  # is: float32[batch=8, feature=3]
reveal_type(h.masked_fill_(h > 0, 1.0))  # is: float32[batch=8, feature=3]
reveal_type(h.copy_(gt.ones(3)))  # is: float32[batch=8, feature=3]
reveal_type(h.lerp_(gt.ones(8, 3), 0.1).addcmul_(h, h, value=2))  # is: float32[batch=8, feature=3]
reveal_type(gt.empty(2, 5).uniform_(-1, 1))  # is: float32[2, 5]
labels = gt.randint(3, (8,))
reveal_type(gt.zeros(8, 3).scatter_(1, labels[:, None], 1.0))  # is: float32[8, 3]
reveal_type(gt.zeros(3, 4).index_add_(0, labels, x))  # is: float32[3, 4]
keep = labels > 0
keep &= labels < 2
labels //= 2
reveal_type(labels)  # is: int64[8]

# A write gives its target a gradient, directly or through a view.
total = gt.zeros(())
total += model(x).sum()
total.backward()

rows = gt.zeros(8, 3)
for i in range(8):
    rows[i] = model(x[i])
reveal_type(rows)  # is: float32[8, 3] with gradient
rows.sum().backward()

base = gt.zeros(2, 8, 3)
first, second = base.unbind(0)
part = first.view(-1)
part.add_(model(x).flatten())
base.square().sum().backward()

buffers = [gt.zeros(8, 3) for _ in range(2)]
for each in buffers:
    each += model(x)
gt.stack(buffers).sum().backward()


def fill(target: Float[Tensor, "n d"], values: Float[Tensor, "n d"]) -> None:
    target[:] = values


filled = gt.zeros(8, 3)
fill(filled, model(x))
filled.sum().backward()


class Cache(nn.Module):
    def __init__(self, longest: Size, width: Size) -> None:
        super().__init__()
        self.keys = gt.buffer(gt.zeros(longest, width))
        self.steps = gt.buffer(gt.zeros((), dtype=gt.int64))
        self.mean = gt.buffer(gt.zeros(width))

    def forward(self, k: Float[Tensor, "t width"], start: int) -> Float[Tensor, "longest width"]:
        self.keys[start : start + len(k)] = k.detach()
        self.steps += 1
        self.mean *= 0.9
        self.mean.add_(k.detach().mean(0), alpha=0.1)
        reveal_type(self.mean)  # is: Float[width]
        return self.keys


reveal_type(Cache(16, 3)(model(x), 2))  # is: float32[16, 3]


def residual(a: Float[Tensor, "b t d"], b: Float[Tensor, "d"], ids: Int[Tensor, "b t"]) -> None:
    a += b
    a[:, 0] = b
    a[ids == 0] = 0
    a[..., 0::2] = a[..., 0::2].sin()
    reveal_type(a)  # is: Float[b, t, d]


residual(gt.ones(2, 3, 4), gt.ones(4), gt.zeros(2, 3, dtype=gt.int64))

# Gradients are switched on and off.
reveal_type(gt.zeros(3).requires_grad_())  # is: float32[3] with gradient
image = gt.rand(8, 4)
image.requires_grad_()
image.square().sum().backward()
image.data += 0.1 * image.grad.sign()
noise = gt.rand(8, 4)
noise.requires_grad = True
hidden = noise.tanh()
hidden.retain_grad()
hidden.sum().backward(retain_graph=True)
reveal_type(hidden.grad + 1)  # is: float32[8, 4]
(slope,) = gt.autograd.grad(hidden.sum(), noise, create_graph=True)
reveal_type(slope)  # is: float32[8, 4] with gradient
by_noise, by_image = gt.autograd.grad((noise * image).sum(), [noise, image])
reveal_type(by_image)  # is: float32[8, 4]
reveal_type(gt.autograd.grad(outputs=slope, inputs=noise, grad_outputs=gt.ones(8, 4))[0])  # is: float32[8, 4]
frozen = nn.Linear(4, 2).requires_grad_(False)
reveal_type(frozen(noise))  # is: float32[8, 2] with gradient
frozen.weight.requires_grad = True
for p in frozen.parameters():
    p.requires_grad = False
reveal_type(frozen(noise))  # is: float32[8, 2] with gradient

# What no write reaches is still known to have no gradient.
constant = gt.zeros(3)
constant += 1
constant[0] = 2.0
constant.sum().backward()  # tensor-gradient: backward: the tensor has no gradient

# A write that would change the shape or the dtype is refused.
column = gt.zeros(8, 1)
column += x  # tensor-shape: +=: a write cannot change the shape from [8, 1] to [8, 4]
counts = gt.zeros(3, dtype=gt.int64)
counts /= 2  # tensor-dtype: /=: a write cannot change the dtype from int64 to float32
x[0] *= x  # tensor-shape: *=: a write cannot change the shape from [4] to [8, 4]
x += gt.ones(5)  # tensor-shape: add: sizes differ: 4 and 5
gt.arange(3).requires_grad_()  # tensor-gradient: requires_grad_: only a float tensor can have a gradient, got int64

# The variable takes the names of what is added to it, as it would from `+`.
sums = gt.zeros(8, 3)
for _ in range(2):
    sums += h
reveal_type(sums)  # is: float32[batch=8, feature=3]
sums += h
reveal_type(sums.sum("feature"))  # is: float32[batch=8]
