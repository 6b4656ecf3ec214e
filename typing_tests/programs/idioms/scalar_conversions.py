"""Only a tensor of one element is a number."""

import gradten as gt

loss = gt.ones(4)
int(loss)  # tensor-shape: item: expected exactly one element, got [4]
float(loss)  # tensor-shape: item: expected exactly one element, got [4]
f"{loss:.3f}"  # tensor-shape: item: expected exactly one element, got [4]
f"{loss} {loss.mean():.3f}"


def log(losses: gt.Float[gt.Tensor, "batch"]) -> float:
    return losses.item()  # static tensor-shape: item: expected exactly one element, got [batch]
