import gradten as gt
from gradten import nn


class Net(nn.Module):
    def __init__(self) -> None:
        self.body = nn.Linear(4, 16)
        self.head = nn.Linear(16, 10)


model = Net()
model.head = nn.Linear(16, 7)
model.head(gt.zeros(16)) @ gt.zeros(7)
reveal_type(model.body(gt.zeros(4)))  # is: float32[16] with gradient
