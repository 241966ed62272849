"""All that a project is planned from. A package keeps it, so that it can be verified and built again."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from tessgen.emitting import names
from tessgen.planning.detection import Detect
from tessgen.planning.pixels import AUTO, Pixels
from tessrun.contents import RECIPE, Record
from tessrun.errors import AdmissionError, brief_repr, located
from tessrun.files import archive, limits
from tessrun.frames.formats import FORMATS

from .packs.boundary import Options
from .recipes import files, settling


@dataclass(frozen=True)
class BuildInputs:
    name: str  # the package's
    is_pack: bool
    text: str  # the manifest, or the TOML
    options: Options

    def as_files(self) -> dict[str, str]:
        return {RECIPE: json.dumps(asdict(self), indent=1, default=lambda number: number.item()) + "\n"}


def read(path: Path, name: str | None = None, options: Options | None = None) -> BuildInputs:
    """From a spec file or a pack, which are told apart by their contents."""
    name = names.package_name(path, name)
    with located(path), limits.reading():
        return BuildInputs(name, *_text(path), options or Options())


def _text(path: Path) -> tuple[bool, str]:
    if path.is_dir():
        return True, archive.manifest_text(path)
    with path.open("rb") as file:
        if archive.is_pack(file.peek(512), path.name):
            return True, archive.text_in(file, path.name)
        return False, limits.read_text(file, limits.SPEC_BYTES)


def of_package(folder: Path, name: str | None = None, flags: Record | None = None) -> BuildInputs:
    """What a built package keeps, with any other name and `flags` on top."""
    try:
        stored = json.loads((folder / RECIPE).read_bytes())
        fields = stored["options"]
        # A mean or a std that was given is a list. These two numbers stand for none.
        for key, number in (("mean", 0), ("std", 255)):
            if fields["pixels"] and fields["pixels"][key] == number:
                fields["pixels"][key] = None
        if fields.get("recipe"):
            fields |= {
                "recipe": files.of_fields(fields["recipe"]),
                "pixels": {"format": fields["pixels"]["format"]},
            }
        options = options_of(_overlaid(fields, flags) if flags else fields)
        name = names.package_name(folder, str(stored["name"]) if name is None else name)
        return BuildInputs(name, stored["is_pack"], str(stored["text"]), options)
    except AdmissionError:
        raise
    except (OSError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise AdmissionError(
            f"{folder} has no whole {RECIPE}: {brief_repr(str(error))}. Packages of tessgen 0.1.0 have none. "
            "Run the command that first built it again."
        ) from None


def options_of(fields: Record) -> Options:
    """From its fields, where `pixels` and `detect` are None or hold some of their own fields.

    With a `recipe`, those two are laid over it. `stated` holds further fields of that.
    """
    pixels, detect, recipe = fields["pixels"], fields["detect"], fields.get("recipe")
    if recipe is not None:
        own = dict(pixels or {})
        if (format := own.pop("format", None)) is None:
            raise AdmissionError(
                "a recipe is given without a format. Say what your frames are, as in format='nv12' or "
                f"--format nv12: {', '.join(FORMATS)}. OpenCV's are bgr, and Pillow's rgb."
            )
        stated = own | fields.get("stated", {}) | ({"detect": detect} if detect else {})
        recipe = files.overlaid(recipe, stated)
        for name in sorted(settling.unread(recipe) & fields.get("stated", {}).keys()):
            raise AdmissionError(
                f"--{name} is given, but the recipe's task does not read it. Drop it, or give a --task."
            )
        return Options(fields["nchw"], Pixels(format=format), None, fields["reverse"], recipe)
    if detect and "family" not in detect:
        flag = min(detect).replace("_", "-")
        raise AdmissionError(f"--detect-{flag} is given without --detect. Add that, with the family.")
    for name in fields.get("stated", ()):
        raise AdmissionError(f"--{name} is given without --recipe, whose field it is. Add that, or drop it.")
    pixels, detect = None if pixels is None else Pixels(**pixels), Detect(**detect) if detect else None
    return Options(fields["nchw"], pixels, detect, fields["reverse"])


def _overlaid(stored: Record, flags: Record) -> Record:
    """Fields are merged before they are judged, so that a flag can settle what is refused without it."""
    if flags["recipe"]:  # it describes the model anew
        own = (stored["pixels"] or {}) | (stored["recipe"].stated if stored.get("recipe") else {})
        camera = {key: own[key] for key in ("format", "matrix") if own.get(key) not in (None, AUTO)}
        stored = stored | {"pixels": camera, "detect": None}
    elif stored.get("recipe") and (changed := sorted(flags["detect"].keys() & {"family", "priors"})):
        raise AdmissionError(
            f"the detector's {changed[0]} is given, but this package's recipe holds the input of the one "
            "that it was built with. Describe the model anew, with --recipe."
        )
    sides = {stored["nchw"], flags["nchw"]} - {False}
    pixels, given = stored["pixels"], flags["pixels"]
    if given is not None:  # a table of values, and a mean and std, take each other's place
        dropped = (
            ("mean", "std") if "values" in given else ("values",) if given.keys() & {"mean", "std"} else ()
        )
        pixels = (pixels or {}) | dict.fromkeys(dropped) | given
    return {
        "nchw": sides.pop() if len(sides) == 1 else bool(sides),
        "pixels": pixels,
        "detect": (stored["detect"] or {}) | flags["detect"],
        "reverse": stored["reverse"] or flags["reverse"],
        "recipe": flags["recipe"] or stored.get("recipe"),
        "stated": flags["stated"],
    }
