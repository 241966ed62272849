"""Decode picture files, through Pillow if it is installed."""

import warnings
from typing import IO

import numpy as np

from tessrun.arrays.views import Array
from tessrun.errors import AdmissionError, brief_repr

SUFFIXES = (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
_DECODERS = ("BMP", "JPEG", "PNG", "PPM", "TIFF", "WEBP")  # some of Pillow's others run programs
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def decode(file: IO[bytes]) -> Array:
    """A picture as RGBA, turned upright as its EXIF orientation says."""
    try:
        from PIL import Image, ImageOps, UnidentifiedImageError
    except ImportError:
        raise AdmissionError(
            "it is a picture, and reading one needs Pillow. Install tessgen's extra `images`, or "
            "`pip install pillow`; or save the frame as an .npy."
        ) from None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of flaws in metadata
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            with Image.open(file, formats=_DECODERS) as picture:
                mode = picture.mode
                if not mode.startswith(("I", "F")):  # which Pillow would clip, not scale
                    ImageOps.exif_transpose(picture, in_place=True)
                    return np.asarray(picture.convert("RGBA"))
    except (Image.DecompressionBombWarning, Image.DecompressionBombError):
        raise AdmissionError(
            f"it has more than {Image.MAX_IMAGE_PIXELS:,} pixels, Pillow's limit. Shrink it, or save the "
            "frame as an .npy."
        ) from None
    except UnidentifiedImageError:
        raise AdmissionError(
            f"it does not begin as a picture in any of {', '.join(_DECODERS)}. Convert it to one of those, "
            "or give raw bytes the ending .bin."
        ) from None
    except Exception as error:  # each decoder has errors of its own for damage
        raise AdmissionError(
            f"it is not a whole picture: {brief_repr(str(error))}. Copy or export it again."
        ) from None
    raise AdmissionError(f"its pixels have Pillow's mode {mode}; a frame has 8 bits a channel. Save it so.")


def with_channels(rgba: Array, channels: int) -> Array:
    """A decoded picture as grey, RGB or RGBA."""
    from PIL import Image

    return np.asarray(Image.fromarray(rgba).convert(_MODES[channels]))
