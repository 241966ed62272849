"""Generate exact, vectorized kernels for the tensors at the edge of SiMa.ai's MLA.

Only the names in `__all__` are public. `pipeline.py` has the stages in order.
"""

import sys as _sys

from tessrun import (
    AdmissionError,
    BindingError,
    BoundKernel,
    BuildError,
    CapacityError,
    Classes,
    Detections,
    DeviceError,
    Error,
    FloatStateError,
    Kernel,
    MlaCBlocked,
    MlaTiled,
    Pack,
    Placement,
    Planes,
    RangeWarning,
    Recipe,
    Strided,
    TensorSpec,
    __version__,
)

from . import ev74, reference
from .api import emit, load_pack, prepare
from .oneshot import (
    cast,
    casttess,
    dequant,
    detess,
    detessblocked,
    detesscast,
    detessdequant,
    quant,
    quanttess,
    tess,
)
from .planning.admission import check_inference
from .planning.detection import Detect
from .planning.operations import (
    Cast,
    CastTess,
    Dequant,
    Detess,
    DetessBlocked,
    DetessCast,
    DetessDequant,
    PixelCast,
    PixelQuant,
    Quant,
    QuantTess,
    SelectCast,
    SelectDequant,
    Tess,
)
from .planning.pixels import Pixels
from .planning.plan import Plan

# Plans that earlier releases pickled name these modules.
_sys.modules.update(
    {
        f"{__name__}.{name}": _sys.modules[f"{__name__}.planning.{name}"]
        for name in ("operations", "pixels", "plan")
    }
)

__all__ = [
    "AdmissionError",
    "BindingError",
    "BoundKernel",
    "BuildError",
    "CapacityError",
    "Cast",
    "CastTess",
    "Classes",
    "Dequant",
    "Detect",
    "Detections",
    "Detess",
    "DetessBlocked",
    "DetessCast",
    "DetessDequant",
    "DeviceError",
    "Error",
    "FloatStateError",
    "Kernel",
    "MlaCBlocked",
    "MlaTiled",
    "Pack",
    "PixelCast",
    "PixelQuant",
    "Pixels",
    "Placement",
    "Plan",
    "Planes",
    "Quant",
    "QuantTess",
    "RangeWarning",
    "Recipe",
    "SelectCast",
    "SelectDequant",
    "Strided",
    "TensorSpec",
    "Tess",
    "__version__",
    "cast",
    "casttess",
    "check_inference",
    "dequant",
    "detess",
    "detessblocked",
    "detesscast",
    "detessdequant",
    "emit",
    "ev74",
    "load_pack",
    "prepare",
    "quant",
    "quanttess",
    "reference",
    "tess",
]
