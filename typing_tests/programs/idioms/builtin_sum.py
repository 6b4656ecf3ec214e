"""A sum of tensors that starts from 0 is a tensor."""
import gradten as gt
from gradten import nn

layers = [nn.Linear(3, 3) for _ in range(2)]
x = gt.randn(2, 3)
losses = [layer(x).sum() for layer in layers]
sum(losses).backward()
mean = sum(layer(x) for layer in layers) / len(layers)
print(mean[:, None], gt.relu(mean))
norm = gt.sqrt(sum(p.square().sum() for p in layers[0].parameters()))
total = 0
for loss in losses:
    total += loss.detach()
print(gt.exp(total / 2))
