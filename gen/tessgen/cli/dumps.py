"""The MLA's output buffers from files, for `tessgen run`. A wrong one is refused before it is read."""

import numpy as np

from tessgen.planning.describe import counted
from tessrun.arrays.views import Array
from tessrun.contents.packs import StageRecord
from tessrun.errors import BindingError

from . import array_names
from .files import FileArray


def buffers(stage: StageRecord, inputs: list[FileArray]) -> list[Array | memoryview]:
    """The arguments of `post` or `detect`."""
    given = array_names.for_post(stage, inputs)
    calls = {len(call.input_bytes): call for call in (stage.post_by_head, stage.post)}
    if len(given) not in calls:
        whole, pieces = len(stage.post.input_bytes), len(stage.post_by_head.input_bytes)
        by_head = f", or {pieces}, one for each head" if pieces != whole else ""
        raise BindingError(
            f"the files hold {counted(len(given), 'buffer')}; this model's MLA makes {whole}{by_head}. "
            "Pass each as a file of its own, or all in an .npz."
        )
    call = calls[len(given)]
    for index, each in enumerate(given):
        if each.outline.dtype not in (np.int8, np.uint8):
            raise BindingError(
                f"{each.path} holds {each.outline.dtype}{list(each.outline.shape)}; the MLA's side takes raw "
                "storage. Pass a .bin, or bytes that have not been decoded, as int8 or uint8."
            )
        sizes = [form[index] * stage.batch for form in (call.input_bytes, call.padded_input_bytes) if form]
        if each.outline.nbytes not in sizes:
            raise BindingError(
                f"{each.path}: MLA output {index} holds {each.outline.nbytes} bytes; it must hold exactly "
                f"{' or '.join(map(str, dict.fromkeys(sizes)))}. Pass what this very model's MLA wrote, not "
                "decoded, cut or padded."
            )
    return [each.buffer for each in given]
