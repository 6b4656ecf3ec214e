"""What is sure to raise on a path that is followed, although no tensor is at fault."""

import gradten as gt
from gradten import nn


class Encoder(nn.Module):
    def __init__(self, width, heads):
        super().__init__()
        assert width % heads == 0
        self.rnn = nn.GRU(width, width)

    def forward(self, x):
        outputs, state = self.rnn(x)  # bug: outputs, (state, cell) = self.rnn(x)
        return outputs, state


encoder = Encoder(6, 2)  # bug: encoder = Encoder(6, 4)
x = gt.randn(5, 3, 6)
outputs, _ = encoder(x)  # bug: outputs, _ = encoder(x, mask=None)
steps, batch, width = outputs.shape  # bug: steps, width = outputs.shape
print(encoder.rnn.hidden_size)  # bug: print(encoder.lstm.hidden_size)
print(outputs.max(0).values.mean())  # bug: print(outputs.max(0).mean())
print(f"{outputs.mean():.2f}")  # bug: print(f"{outputs.mean(0):.2f}")
print(batch * width)  # bug: print(batch * widht)


class Sampler:
    def draw(self, count):
        return gt.randn(count, 6), gt.randint(0, 3, (count,))


def fit(step, options):
    return step() * options["rate"]


sampler = Sampler()
if gt.rand(()) >= 0:
    inputs, labels = sampler.draw(4)  # bug: inputs, labels = sampler
    rows = gt.stack([inputs, inputs])  # bug: rows = [inputs, inputs]
    print(rows.mean(), gt.relu(inputs))  # bug: print(rows.mean(), gt.relu(sampler))
    print(gt.tensor([len(word) for word in "a bc".split()]))  # bug: print(gt.tensor([{"n": word} for word in "a bc".split() * 200]))
fit(lambda: 2.0, {"rate": 0.1})  # bug: fit({"rate": 0.1}, lambda: 2.0)
gt.optim.SGD(encoder.parameters(), 0.1)  # bug: gt.optim.SGD(0.1, encoder.parameters())


def total(parts):
    count = len(parts)  # bug: count = count + len(parts)
    return count


total([])
