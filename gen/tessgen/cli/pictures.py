"""Decode and encode picture files, through Pillow if it is installed."""

import colorsys
import importlib
import io
import warnings
from pathlib import Path
from typing import IO, Any

import numpy as np

from tessrun.arrays.views import Array
from tessrun.errors import AdmissionError, brief_repr

SUFFIXES = (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
_DECODERS = ("BMP", "JPEG", "PNG", "PPM", "TIFF", "WEBP")  # some of Pillow's others run programs
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}


def _need_pillow(what: str, other_way: str) -> None:
    try:
        importlib.import_module("PIL")
    except ImportError:
        raise AdmissionError(
            f"{what} needs Pillow. Install tessgen's extra `images`, or `pip install pillow`; or {other_way}."
        ) from None


def decode(file: IO[bytes]) -> Array:
    """A picture as RGBA, turned upright as its EXIF orientation says."""
    _need_pillow("it is a picture, and reading one", "save the frame as an .npy")
    from PIL import Image, ImageOps, UnidentifiedImageError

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


def colour_of(label: int) -> tuple[int, ...]:
    """Neighbouring classes get hues that are far apart."""
    return tuple(round(255 * x) for x in colorsys.hsv_to_rgb(label * 0.618034 % 1, 0.7, 0.95 - label % 3 / 6))


def of_map(values: Array, path: Path) -> bytes:
    """Labels in colours, or one channel in grey from its least to its greatest, as the ending says."""
    _need_pillow(f"{path} is a picture, and writing one", "name an .npy")
    from PIL import Image

    is_labels = values.dtype.kind == "u"
    if values.ndim != 3 - is_labels or not (is_labels or values.shape[2] == 1):
        raise AdmissionError(
            f"{path} is a picture, and the result is {values.dtype}{list(values.shape)}; a picture holds one "
            "channel of one sample. Choose a channel with --head-channels, or name an .npy."
        )
    if is_labels:
        colours = np.array([(0, 0, 0), *map(colour_of, range(1, int(values.max()) + 1))], np.uint8)
        picture = Image.fromarray(colours[values])
        if path.suffix.lower() == ".pgm":
            picture = Image.fromarray(values)
        elif values.dtype == np.uint8 and path.suffix.lower() == ".png":  # its indices are then the labels
            picture = Image.fromarray(values)
            picture.putpalette(colours.tobytes())
    else:
        finite = values[np.isfinite(values)].astype(np.float64)
        low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
        grey = np.nan_to_num((values[..., 0].astype(np.float64) - low) / (high - low or 1)).clip(0, 1)
        picture = Image.fromarray(np.round(grey * 255).astype(np.uint8))
    return encoded(picture, path)


def encoded(picture: Any, path: Path) -> bytes:
    """One of Pillow's pictures, in the format that an ending names."""
    from PIL import Image

    with io.BytesIO() as file:
        try:
            picture.save(file, Image.registered_extensions()[path.suffix.lower()])
        except (ValueError, OSError) as error:
            raise AdmissionError(f"{path} cannot hold this picture: {error}. Name a .png.") from None
        return file.getvalue()
