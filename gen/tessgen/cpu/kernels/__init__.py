"""The kinds of kernel. Each is a module with one function, from a request to its sources, entries and record.

tensor    converts one tensor into another
frame     converts a camera frame
head      converts a tensor, and also selects from it
pack      calls the others, as a model's `pre` and `post`
detector  reads several heads, and writes a list of detections
recipe    calls a pack's entries for one frame
"""

from collections.abc import Callable

from tessgen.cpu.render import Generated, Subject
from tessrun.contents.kernels import Kind

from . import frame, head, tensor

KINDS: dict[Kind, Callable[[Subject], Generated]] = {
    "tensor": tensor.generate,
    "frame": frame.generate,
    "head": head.generate,
}
