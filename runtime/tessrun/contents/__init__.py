"""What a generated package says of itself in `tessgen.json`. The generator writes it, and we read it.

kernels    a kernel's kind and its specs
packs      a model pack's stages, and each of their calls as a list of steps
detectors  a pack's `detect`

Deployed packages hold these keys, so none is ever renamed or dropped.
"""

from .kernels import LAYOUTS, Kind, Record, kind_of, spec_from, spec_record

FORMAT = 2  # the newest. A package has the oldest that can express it
CONTENTS = "tessgen.json"
EV74 = "ev74"  # the one target that is not a CPU

__all__ = ["CONTENTS", "EV74", "FORMAT", "LAYOUTS", "Kind", "Record", "kind_of", "spec_from", "spec_record"]
