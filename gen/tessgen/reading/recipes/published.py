"""Find the files in which a publisher describes a model, and read them as a recipe."""

import json
from pathlib import Path

from tessrun.errors import AdmissionError, brief_repr, located
from tessrun.files import limits
from tessrun.recipe import Recipe

from . import timm_files, transformers_files, ultralytics_files
from .settings import WAY_OUT, Settings

_MODEL, _PROCESSOR, _PROCESSORS = "config.json", "preprocessor_config.json", "processor_config.json"


def read(path: Path) -> Recipe:
    """From a model's folder, a JSON file of transformers or timm, or an ONNX file of Ultralytics."""
    with limits.reading():
        if path.is_dir():
            return _in_folder(path, {})
        if path.stat() and not path.is_file():
            raise AdmissionError("it is neither a plain file nor a folder. Check the path.")
        if path.suffix.lower() == ".onnx":
            return ultralytics_files.read(path)
        given = _parsed(path)
        if timm_files.describes(given):
            return timm_files.read(given)
        if path.name.lower() not in (_MODEL, _PROCESSOR, _PROCESSORS):
            raise AdmissionError(
                f"it has no pretrained_cfg, as timm's {_MODEL} does. A model of transformers needs its "
                f"{_MODEL} and its {_PROCESSOR} in one folder, under those names. Otherwise: {WAY_OUT}"
            )
        return _in_folder(path.parent, {path.name.lower(): given})


def _in_folder(folder: Path, known: dict[str, Settings]) -> Recipe:
    def find(name: str) -> Settings | None:
        return known.get(name) or _named(folder, name)

    if (model := find(_MODEL)) is None:
        raise AdmissionError(
            f"the folder has no {_MODEL}, which says what the model does. Put the publisher's there, name "
            "the ONNX file that Ultralytics exported, or write a recipe file."
        )
    if timm_files.describes(model):
        return timm_files.read(model)
    # transformers prefers the settings that a model with several processors keeps in one file.
    several = find(_PROCESSORS)
    processor = (several.table("image_processor") if several else None) or find(_PROCESSOR)
    if processor is None:
        raise AdmissionError(
            f"the folder has no {_PROCESSOR}, which says how a picture becomes the input. Put the "
            "publisher's there, or write a recipe file."
        )
    return transformers_files.read(model, processor)


def _named(folder: Path, name: str) -> Settings | None:
    """The file of that name, in any letter case."""
    found = sorted(each for each in folder.iterdir() if each.name.lower() == name and each.is_file())
    if len(found) > 1:
        raise AdmissionError(f"the folder has both {found[0].name} and {found[1].name}. Remove one.")
    if not found:
        return None
    with located(found[0].name), limits.reading():
        return _parsed(found[0])


def _parsed(path: Path) -> Settings:
    with path.open("rb") as file:
        text = limits.read_text(file, limits.MANIFEST_BYTES)
    limits.check_nesting(text, limits.JSON_TOKENS)
    try:
        document = json.loads(text)
    except ValueError as error:
        raise AdmissionError(f"it is not valid JSON: {error}. Use the publisher's own file.") from None
    if not isinstance(document, dict):
        raise AdmissionError(f"it holds {brief_repr(document)}, not an object. Use the publisher's own file.")
    return Settings(document, path.name)
