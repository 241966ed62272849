"""Compiled kernels, called on arrays. Each kind of kernel has a module, named as in the generator.

buffers         check a caller's buffer against one side of a kernel
entries         a kernel's C functions
threads         the process's one pool
origin          pickling, by naming what to load again
tensor          `Kernel`, from one tensor to another
scenes          frames and their placements, as the struct that C takes
frame           `PixelKernel`, from a camera frame
arguments       check the numbers and lists that selection and detection take
selection       call a head's selection entries, for one sample or a batch
head            `SelectKernel`, which also selects from a head
maps            call `labels` and `to_frame`, for one head
workspaces      memory that calls use again and again
detections      `Detections`, which a detector gives
detector        call `detect`, on all of a model's heads
"""

from tessrun.contents.kernels import Kind

from .frame import PixelKernel
from .head import SelectKernel
from .tensor import Kernel

CLASSES: dict[Kind, type[Kernel]] = {"tensor": Kernel, "frame": PixelKernel, "head": SelectKernel}
