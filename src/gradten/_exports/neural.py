"""The operations of layers and losses, and others that are no methods and so can load later."""

# ruff: noqa: F403
from gradten._exports.renamed import *
from gradten._ops.fourier.windows import *
from gradten._ops.index.embedding import *
from gradten._ops.index.embedding_bag import *
from gradten._ops.linalg.einsum import *
from gradten._ops.linalg.tensordot import *
from gradten._ops.losses.classification import *
from gradten._ops.losses.ctc import *
from gradten._ops.losses.likelihoods import *
from gradten._ops.losses.margins import *
from gradten._ops.losses.regression import *
from gradten._ops.neural.attention import *
from gradten._ops.neural.convolution import *
from gradten._ops.neural.dropout import *
from gradten._ops.neural.fold import *
from gradten._ops.neural.grids import *
from gradten._ops.neural.interpolate import *
from gradten._ops.neural.linear import *
from gradten._ops.neural.local_response import *
from gradten._ops.neural.normalization import *
from gradten._ops.neural.pooling import *
from gradten._ops.neural.unpooling import *
from gradten._ops.shape.einops import *
