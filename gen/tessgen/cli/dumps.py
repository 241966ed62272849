"""The MLA's output buffers from files, for `tessgen run`. A wrong one is refused before it is read."""

import numpy as np

from tessgen.planning.describe import counted
from tessrun.arrays.views import Array
from tessrun.contents.packs import PieceRecord, StageRecord
from tessrun.errors import BindingError

from . import array_names
from .files import FileArray


def buffers(stage: StageRecord, inputs: list[FileArray]) -> list[Array | memoryview]:
    """The arguments of `post` or `detect`."""
    try:
        return _of_the_mla(stage, inputs)
    except BindingError:
        if heads := _dense_heads(stage, inputs):
            return [each.buffer for each in heads]
        raise


def _dense_heads(stage: StageRecord, inputs: list[FileArray]) -> list[FileArray]:
    """The files in the model's order, if they have the dense heads' sizes. `post` checks the rest."""
    sizes = [head.dense_bytes for head in stage.outputs]
    apart = stage._replace(  # so that names put the heads in that order
        mla_outputs=[],
        pieces=[PieceRecord(-1, 0, size) for size in sizes],
        outputs=[head._replace(piece=index) for index, head in enumerate(stage.outputs)],
    )
    try:
        given = array_names.for_post(apart, inputs)
    except BindingError:
        return []
    return given if [each.outline.nbytes for each in given] == sizes else []


def _of_the_mla(stage: StageRecord, inputs: list[FileArray]) -> list[Array | memoryview]:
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
