"""Volumes, grids, bags, scatters and splits, with symbolic sizes and with the usual mistakes."""

import gradten as gt
from gradten import Float, Int, Tensor, nn


def warp(
    images: Float[Tensor, "batch channel height width"], flow: Float[Tensor, "batch 2 height width"]
) -> Float[Tensor, "batch channel height width"]:
    identity = gt.eye(2, 3).expand(len(images), 2, 3)
    return gt.grid_sample(images, gt.affine_grid(identity, images.shape) + flow.movedim(1, -1))


def pool_graphs(
    nodes: Float[Tensor, "node width"], graph: Int[Tensor, " node"], count: gt.Size
) -> Float[Tensor, "count width"]:
    index = graph[:, None].expand_as(nodes)
    return nodes.new_zeros(count, nodes.shape[1]).scatter_reduce(0, index, nodes, "amax")


def halves(x: Float[Tensor, "batch 2*width"]) -> Float[Tensor, "batch width"]:
    mean, scale = x.tensor_split(2, -1)
    return mean * scale


def there_and_back(x: Float[Tensor, "batch channel 2*n"]) -> Float[Tensor, "batch channel 2*n"]:
    maxima, indices = gt.max_pool1d(x, 2, return_indices=True)
    return gt.max_unpool1d(maxima, indices, 2)


def framed(x: Float[Tensor, "batch c d h w"]) -> Float[Tensor, "batch c d+2 h w"]:
    return nn.ReplicationPad3d((0, 0, 0, 0, 2, 0))(x)


video = gt.randn(batch=2, channel=3, time=4, row=9, column=9)
small = nn.MaxPool3d((1, 2, 2))(nn.Conv3d(3, 5, 3, padding=1)(video))
reveal_type(small)  # is: float32[batch=2, 5, time=4, row=4, column=4] with gradient
large = nn.ConvTranspose3d(5, 3, (1, 2, 2), (1, 2, 2))(small)
gt.cat([video, large], 1)  # tensor-shape: cat: shapes differ outside dim 1: [...
nn.BatchNorm2d(5)(small)  # tensor-shape: nn.BatchNorm2d: input must be [batc...

frames = video[:, :, 0]
reveal_type(warp(frames, gt.zeros(2, 2, 9, 9)))  # is: float32[batch=2, channel=3, 9, 9]
gt.grid_sample(frames, gt.zeros(2, 2, 9, 9))  # tensor-shape: grid_sample: the grid's last dim mu...
gt.affine_grid(gt.zeros(1, 2, 3), frames.shape)  # tensor-shape: affine_grid: the batches of theta a...

bags = nn.EmbeddingBag.from_pretrained(gt.ones(10, 4), include_last_offset=True)
words, offsets = gt.tensor([1, 2, 9]), gt.tensor([0, 1, 3])
reveal_type(bags(words, offsets))  # is: float32[2, 4] with gradient
bags(words + 1, offsets)  # tensor-argument: embedding_bag: index 10 is out of r...
gt.zeros(9).scatter_reduce_(0, words, gt.ones(3), "mean")  # tensor-argument: scatter_reduce: index 9 is out of r...
first, second = gt.zeros(7).tensor_split(2)
first + second  # tensor-shape: add: sizes differ: 4 and 3
