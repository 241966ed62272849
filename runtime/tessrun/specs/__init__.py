"""Tensor specs, and the geometry that follows from one.

layouts  the layouts, and the fields of a spec
tiling   tiles, their classes and their strides
storage  a spec's checks, its size and its alignment
places   where an element is, and what a byte holds
spec     `TensorSpec`, which offers all of those
"""

from .layouts import MlaCBlocked, MlaTiled, Strided, TiledLayout
from .spec import TensorSpec

__all__ = ["MlaCBlocked", "MlaTiled", "Strided", "TensorSpec", "TiledLayout"]
