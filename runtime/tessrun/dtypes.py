"""The four element types, by name and as NumPy knows them."""

from typing import Any

import numpy as np

ITEMSIZE = {"float32": 4, "float16": 2, "bfloat16": 2, "int8": 1}

# NumPy has no BF16 of its own, so we hold it as its bits.
HELD_AS: dict[str, np.dtype[Any]] = {
    "float32": np.dtype(np.float32),
    "float16": np.dtype(np.float16),
    "bfloat16": np.dtype(np.uint16),
    "int8": np.dtype(np.int8),
}


def dtype_name(dtype: Any) -> Any:
    """The name of a NumPy dtype or scalar type; anything else as it came."""
    if isinstance(dtype, np.dtype) or (isinstance(dtype, type) and hasattr(dtype, "dtype")):
        try:
            return str(np.dtype(dtype))
        except TypeError:  # an abstract type, such as numpy.floating
            return dtype
    return dtype
