"""Private modules that pickles of earlier releases name, and where their contents are now."""

import sys
from types import ModuleType

from . import _kernels
from ._api import averages, dropout, extrema, lp, runtime, threads, unpool
from ._core.windows import Axis

_geometry = ModuleType("blockops._pooling.geometry")
vars(_geometry).update(Axis=Axis, Geometry=_kernels.Geometry)

MODULES = {
    "blockops._dropout.functions": dropout,
    "blockops._pooling.average": averages,
    "blockops._pooling.geometry": _geometry,
    "blockops._pooling.lp": lp,
    "blockops._pooling.maximum": extrema,
    "blockops._pooling.unpool": unpool,
    "blockops._runtime": runtime,
    "blockops._threads": threads,
}
sys.modules.update(MODULES)
