"""Generate exact, vectorized kernels for the tensors at the edge of SiMa.ai's MLA.

op + two specs --admit--> Plan --lower--> Schedule --render--> source --compile--> library --load--> Kernel

Only the names in `__all__` are public.
"""

from tessrun import (
    AdmissionError,
    BindingError,
    BoundKernel,
    BuildError,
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
from .operations import (
    Cast,
    CastTess,
    Dequant,
    Detess,
    DetessBlocked,
    DetessCast,
    DetessDequant,
    Quant,
    QuantTess,
    Tess,
)
from .plan import Plan

__all__ = [
    "AdmissionError",
    "BindingError",
    "BoundKernel",
    "BuildError",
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
    "Plan",
    "Quant",
    "QuantTess",
    "Strided",
    "TensorSpec",
    "Tess",
    "__version__",
    "check_inference",
    "emit",
    "ev74",
    "load_pack",
    "prepare",
    "reference",
]
