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
