"""The element types, by name and as NumPy knows them."""

from typing import Any

import numpy as np

KERNEL_DTYPES = ("float32", "float16", "bfloat16", "int8")

# NumPy has no BF16 of its own, so we hold it as its bits. The other integers are for frames and packs.
HELD_AS: dict[str, np.dtype[Any]] = {
    name: np.dtype("uint16" if name == "bfloat16" else name)
    for name in (*KERNEL_DTYPES, "uint8", "int16", "int32", "int64")
}
ITEMSIZE = {name: dtype.itemsize for name, dtype in HELD_AS.items()}


def dtype_name(dtype: Any) -> Any:
    """The name of a NumPy dtype or scalar type; anything else as it came."""
    if isinstance(dtype, np.dtype) or (isinstance(dtype, type) and hasattr(dtype, "dtype")):
        try:
            return str(np.dtype(dtype))
        except TypeError:  # an abstract type, such as numpy.floating
            return dtype
    return dtype


def is_integer(value: Any) -> bool:
    """Whether a value is an int, which for our purposes a bool is not."""
    return isinstance(value, int) and not isinstance(value, bool)
