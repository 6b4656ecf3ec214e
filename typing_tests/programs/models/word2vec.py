"""Skip-gram with sparse gradients, as notebook cells that reuse their variables."""

from collections import Counter

import numpy as np

import gradten as gt
from gradten import nn

# %% The corpus
words = "the cat sat on the mat while the dog lay on the rug by the door".split()
counts = Counter(words)
index = {word: i for i, word in enumerate(counts)}
V, D, K, W = len(index), 6, 3, 2
data = gt.tensor([index[word] for word in words])
noise = gt.from_numpy(np.array(list(counts.values()), dtype=np.float32)) ** 0.75
noise = noise / noise.sum()

# %% Pairs
x = data.unfold(0, 2 * W + 1, 1)
y = gt.cat([x[:, :W], x[:, W + 1 :]], 1)
x = x[:, W]
x = x.repeat_interleave(2 * W)
y = y.reshape(-1)

# %% Training
inner = nn.Embedding(V, D, sparse=True)
outer = nn.Embedding(V, D, sparse=True)
nn.init.uniform_(inner.weight, -0.5 / D, 0.5 / D)
losses = []
for _epoch in range(2):
    for batch in gt.randperm(len(x)).split(24):
        v = inner(x[batch])
        u = outer(y[batch])
        negatives = gt.multinomial(noise, len(batch) * K, replacement=True).view(-1, K)
        loss = gt.logsigmoid((u * v).sum(1))
        u = outer(negatives).neg()
        loss = loss + gt.logsigmoid(gt.bmm(u, v.unsqueeze(2))).squeeze(2).sum(1)
        loss = -loss.mean()
        loss.backward()
        for table in (inner, outer):
            table.weight.assign(table.weight - 0.1 * table.weight.grad.to_dense())
            table.zero_grad()
        losses.append(loss.item())

# %% Neighbours
x = inner.weight.detach()
x = x / x.norm(dim=1, keepdim=True)
y = x @ x.T
y = y - 2 * gt.eye(V)
y = y.argsort(dim=1, descending=True)[:, :3]
nearest = {word: [list(index)[j] for j in y[i]] for word, i in index.items()}

# %% An analogy
v = x[index["cat"]] - x[index["mat"]] + x[index["rug"]]
y = gt.cosine_similarity(x, v[None], dim=-1)
values, y = y.topk(2, 0)
y = y.numpy()
assert y.shape == (2,)

# %% A bag of words, with plain tensors
w = gt.zeros(D, 1, requires_grad=True)
x = x[data.view(4, 4)].mean(1)
y = gt.tensor([1.0, 0.0, 0.0, 1.0])
for _ in range(2):
    loss = gt.binary_cross_entropy_with_logits((x @ w).squeeze(1), y)
    loss.backward()
    w.assign(w - w.grad)
    w.grad = None
x = np.mean(losses)
