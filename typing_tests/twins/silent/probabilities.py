"""Each loss takes logits, probabilities or their logarithms, and not the others."""

import gradten as gt
from gradten import nn

head, x, labels = nn.Linear(3, 4), gt.randn(5, 3), gt.randint(0, 4, (5,))


def classify(x):
    return head(x)  # silent bug: return gt.softmax(head(x), 1)


gt.cross_entropy(classify(x), labels, 1)
gt.cross_entropy(gt.log_softmax(head(x), 1), labels, 1)
gt.nll_loss(gt.log_softmax(head(x), 1), labels, 1)  # silent bug: gt.nll_loss(head(x), labels, 1)
gt.nll_loss(gt.softmax(head(x), 1).log(), labels, 1)  # silent bug: gt.nll_loss(gt.softmax(head(x), 1), labels, 1)
nn.BCEWithLogitsLoss()(head(x), gt.ones(5, 4))  # silent bug: nn.BCEWithLogitsLoss()(head(x).sigmoid(), gt.ones(5, 4))
teacher = gt.softmax(gt.randn(5, 4), 1)
gt.kl_div(gt.log_softmax(head(x), 1), teacher, reduction="sum")  # silent bug: gt.kl_div(teacher, gt.log_softmax(head(x), 1), reduction="sum")
gt.multinomial(gt.log_softmax(head(x), 1).exp(), 1)  # bug: gt.multinomial(gt.log_softmax(head(x), 1), 1)
