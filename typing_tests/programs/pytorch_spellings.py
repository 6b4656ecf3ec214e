"""PyTorch's second names and older spellings are followed like the usual ones."""

import numpy as np

import gradten as gt
import gradten.nn.functional as F
from gradten.autograd import Variable

x = gt.randn(batch=2, feature=3)
reveal_type(gt.concat([x, x], "batch"))  # is: float32[batch=4, feature=3]
reveal_type(x.greater(0).to(gt.long))  # is: int64[batch=2, feature=3]
reveal_type(x.where(x > 0, gt.pi))  # is: float32[batch=2, feature=3]
reveal_type(F.relu(x * 2, inplace=True))  # is: float32[batch=2, feature=3]
reveal_type(F.embedding(gt.arange(5, name="seq"), gt.eye(6)))  # is: float32[seq=5, 6]
reveal_type(F.prelu(x, gt.ones(3)))  # is: float32[batch=2, feature=3]

reveal_type(gt.Tensor(4, 5))  # is: float32[4, 5]
reveal_type(gt.Tensor([1, 2]))  # is: float32[2]
reveal_type(gt.FloatTensor(np.zeros((2, 7))))  # is: float32[2, 7]
reveal_type(gt.LongTensor([[1, 2, 3]]))  # is: int64[1, 3]
reveal_type(gt.LongTensor(*x.shape))  # is: int64[2, 3]
reveal_type(x.double().new(6))  # is: float64[6]
reveal_type(x.type(gt.LongTensor))  # is: int64[batch=2, feature=3]
reveal_type(x.type(gt.half))  # is: float16[batch=2, feature=3]
reveal_type(Variable(x, requires_grad=True))  # is: float32[batch=2, feature=3] with gradient


def moved(y: gt.FloatTensor, device: gt.device, dtype: gt.dtype) -> gt.Tensor:
    return y.to(device, dtype)


reveal_type(moved(x.half(), gt.device("cpu"), gt.double))  # is: float64[batch=2, feature=3]
if gt.is_tensor(x) and x.is_floating_point() and not x.is_cuda and not gt.jit.is_scripting():
    sized = gt.zeros(gt.numel(x), x.ndimension())
else:
    sized = gt.zeros(1)
reveal_type(sized)  # is: float32[6, 2]


@gt.jit.script
def doubled(y: gt.Tensor) -> gt.Tensor:
    with gt.autocast("cpu", enabled=False):
        return gt.hstack([y, y])


reveal_type(doubled(x))  # is: float32[batch=2, feature=6]

w = gt.ones(3, requires_grad=True)
with gt.inference_mode():
    w += 1
with gt.set_grad_enabled(False):
    w += 1
(w * w).sum().backward()

reveal_type(gt.zeros_like(w, memory_format=gt.preserve_format))  # is: float32[3]
reveal_type(x.split(split_size=2, dim="feature")[1])  # is: float32[batch=2, feature=1]
