"""What `gradten` exports first. The package imports this on first use, and `neural` only later."""

# ruff: noqa: F403
from gradten._backend.cpu import get_num_threads as get_num_threads
from gradten._backend.cpu import set_num_threads as set_num_threads
from gradten._exports.constants import *
from gradten._exports.synonyms import *
from gradten._ops.convert.checked import *
from gradten._ops.convert.copies import *
from gradten._ops.convert.finfo import *
from gradten._ops.convert.other_libraries import *
from gradten._ops.convert.queries import *
from gradten._ops.convert.sparse import *
from gradten._ops.create.constants import *
from gradten._ops.create.from_data import *
from gradten._ops.create.generators import *
from gradten._ops.create.random import *
from gradten._ops.create.ranges import *
from gradten._ops.create.rejection import *
from gradten._ops.create.typed import *
from gradten._ops.fourier.short_time import *
from gradten._ops.index.gather import *
from gradten._ops.index.masks import *
from gradten._ops.index.one_hot import *
from gradten._ops.index.scatter import *
from gradten._ops.index.scatter_reduce import *
from gradten._ops.index.slicing import *
from gradten._ops.linalg.added_products import *
from gradten._ops.linalg.diagonals import *
from gradten._ops.linalg.products import *
from gradten._ops.linalg.statistics import *
from gradten._ops.linalg.top_level import *
from gradten._ops.pointwise.activations import *
from gradten._ops.pointwise.arithmetic import *
from gradten._ops.pointwise.clamping import *
from gradten._ops.pointwise.comparison import *
from gradten._ops.pointwise.complex_numbers import *
from gradten._ops.pointwise.exp_log import *
from gradten._ops.pointwise.gamma import digamma as digamma
from gradten._ops.pointwise.gamma import mvlgamma as mvlgamma
from gradten._ops.pointwise.gamma import polygamma as polygamma
from gradten._ops.pointwise.logic import *
from gradten._ops.pointwise.rounding import *
from gradten._ops.pointwise.shrinking import *
from gradten._ops.pointwise.special import *
from gradten._ops.pointwise.statistical import i0 as i0
from gradten._ops.pointwise.statistical import sinc as sinc
from gradten._ops.pointwise.trigonometry import *
from gradten._ops.pointwise.where import *
from gradten._ops.reduce.any_all import *
from gradten._ops.reduce.counting import *
from gradten._ops.reduce.cumulative import *
from gradten._ops.reduce.distances import *
from gradten._ops.reduce.logsumexp import *
from gradten._ops.reduce.min_max import *
from gradten._ops.reduce.norms import *
from gradten._ops.reduce.prod import *
from gradten._ops.reduce.quantiles import *
from gradten._ops.reduce.searching import *
from gradten._ops.reduce.softmax import *
from gradten._ops.reduce.sorting import *
from gradten._ops.reduce.sum_mean import *
from gradten._ops.reduce.variance import *
from gradten._ops.shape.expand import *
from gradten._ops.shape.flip_roll import *
from gradten._ops.shape.joining import *
from gradten._ops.shape.padding import *
from gradten._ops.shape.pixel_shuffle import *
from gradten._ops.shape.repeat import *
from gradten._ops.shape.reshape import *
from gradten._ops.shape.splitting import *
from gradten._ops.shape.transpose import *
from gradten._ops.training.autocast import *
from gradten._ops.training.gradients import *
from gradten._ops.training.recording import *
from gradten._ops.training.state import *
from gradten._spec.dtypes import *
from gradten._spec.kinds import *
from gradten._spec.memory_formats import *
from gradten._tensor import Tensor as Tensor
from gradten.errors import *
