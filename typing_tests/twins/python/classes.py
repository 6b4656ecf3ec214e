"""Inheritance, `super`, properties, class methods and special methods."""

import gradten as gt
from gradten import nn


class Base(nn.Module):
    expansion = 1

    def __init__(self, width):
        super().__init__()
        self.body = nn.Linear(width, width * self.expansion)

    @property
    def out_features(self):
        return self.body.out_features  # bug: return self.body.in_features

    @classmethod
    def small(cls):
        return cls(4)  # bug: return cls(5)

    def forward(self, x):
        return self.finish(self.body(x))

    def finish(self, x):
        return x


class Doubling:
    def finish(self, x):
        return gt.cat([super().finish(x)] * 2, -1)  # bug: return super().finish(x)


class Wide(Doubling, Base):  # bug: class Wide(Base, Doubling):
    expansion = 3


class Windows:
    def __init__(self, series, length):
        self.series, self.length = series, length

    def __len__(self):
        return len(self.series) - self.length

    def __getitem__(self, index):
        return self.series[index : index + self.length]  # bug: return self.series[index : index + self.length + 1]


model, windows = Wide.small(), Windows(gt.randn(40), 4)
head = nn.Linear(2 * model.out_features, 1)
print(head(model(gt.stack([windows[i] for i in range(len(windows))]))).shape)
