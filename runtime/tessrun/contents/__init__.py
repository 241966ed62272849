"""What a generated package says of itself in `tessgen.json`. The generator writes it, and we read it.

kernels    a kernel's kind and its specs
packs      a model pack's stages, and each of their calls as a list of steps
detectors  a pack's `detect`
records    how those two are stored
"""

from .kernels import LAYOUTS, Kind, Record, kind_of, spec_from, spec_record

FORMAT = 3  # the only one that is opened. It rises when a release changes these records or what Python calls
CONTENTS, RECIPE = "tessgen.json", "recipe.json"
EV74 = "ev74"  # the one target that is not a CPU

__all__ = [
    "CONTENTS",
    "EV74",
    "FORMAT",
    "LAYOUTS",
    "RECIPE",
    "Kind",
    "Record",
    "kind_of",
    "spec_from",
    "spec_record",
]
