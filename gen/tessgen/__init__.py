"""Generate exact, vectorized kernels for the tensors at the edge of SiMa.ai's MLA.

op + two specs --admit--> Plan --lower--> Schedule --render--> source --compile--> library --load--> Kernel

Only the names in `__all__` are public.
"""

from tessrun import (
    AdmissionError,
    BindingError,
    BoundKernel,
    BuildError,
    CapacityError,
    DeviceError,
    Error,
    FloatStateError,
    Kernel,
    MlaCBlocked,
    MlaTiled,
    Pack,
    Strided,
    TensorSpec,
    __version__,
)

from . import ev74, reference
from .admission import check_inference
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
from .operations import (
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
from .pixels import Pixels
from .plan import Plan

__all__ = [
    "AdmissionError",
    "BindingError",
    "BoundKernel",
    "BuildError",
    "CapacityError",
    "Cast",
    "CastTess",
    "Dequant",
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
    "Plan",
    "Quant",
    "QuantTess",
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
