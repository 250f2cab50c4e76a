"""Rillet runs, differentiates, trains and saves TensorFlow models, without TensorFlow.

    import rillet as rl

    model = rl.load("export/classifier")
    scores = model(image=pixels)["scores"].numpy()

Wherever a tensor is expected, a NumPy array, a DLPack array, a number, a string or a nested list
will do. Only `asarray` and `from_dlpack` give a tensor that follows later writes to an array.
"""

# ruff: noqa: F403
import typing as _typing

from . import _library  # noqa: F401  # isort: skip
from . import _core, _indexing  # noqa: F401
from . import debugging as debugging
from . import errors as errors
from . import image as image
from . import layers as layers
from . import linalg as linalg
from . import nn as nn
from . import optimizers as optimizers
from . import random as random
from . import raw_ops as raw_ops
from . import schedules as schedules
from . import shapes as shapes
from . import signal as signal
from . import strings as strings
from ._control_flow import *
from ._creation import *
from ._dataset import *
from ._dtypes import DType as DType
from ._dtypes import DTypeLike as DTypeLike
from ._elementwise import *
from ._fit import *
from ._function import *
from ._gradients import *
from ._graph import *
from ._layout import *
from ._math import *
from ._model import *
from ._operation import *
from ._options import *
from ._quantize import *
from ._reductions import *
from ._saving import *
from ._session import *
from ._stopping import *
from ._task import *
from ._tensor import *
from ._training import *
from ._variable import *
from .errors import Error as Error

__version__ = _core.version

bool = DType.bool
int8 = DType.int8
int16 = DType.int16
int32 = DType.int32
int64 = DType.int64
uint8 = DType.uint8
uint16 = DType.uint16
uint32 = DType.uint32
uint64 = DType.uint64
float16 = DType.float16
bfloat16 = DType.bfloat16
float32 = DType.float32
float64 = DType.float64
complex64 = DType.complex64
complex128 = DType.complex128
string = DType.string
resource = DType.resource
variant = DType.variant

if not _typing.TYPE_CHECKING:
    __all__ = [name for name in dir() if not name.startswith("_")]  # What help(rillet) shows.
