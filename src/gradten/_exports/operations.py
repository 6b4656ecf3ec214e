"""What `gradten` exports, apart from `_tools`. The package imports this on first use."""

# ruff: noqa: F403
from gradten._backend.cpu import get_num_threads as get_num_threads
from gradten._backend.cpu import set_num_threads as set_num_threads
from gradten._ops.activations import *
from gradten._ops.arithmetic import *
from gradten._ops.casts import *
from gradten._ops.creation import *
from gradten._ops.elementwise import *
from gradten._ops.exchange import *
from gradten._ops.gradients import *
from gradten._ops.linalg import *
from gradten._ops.lookup import *
from gradten._ops.losses import *
from gradten._ops.movement import *
from gradten._ops.neural import *
from gradten._ops.notation import *
from gradten._ops.reductions import *
from gradten._ops.sampling import *
from gradten._ops.softmax import *
from gradten._ops.state import *
from gradten._ops.statistics import *
from gradten._ops.structure import *
from gradten._spec.dtypes import *
from gradten._spec.kinds import *
from gradten._tensor import Tensor as Tensor
from gradten.errors import *
