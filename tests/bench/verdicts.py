"""How often `tessgen compare` is right, on quantized networks and on photographs. Nothing is timed."""

import itertools
import tempfile
from collections import defaultdict
from pathlib import Path

from support import quantized, seeded

HEADING = "| dumps | right | passed | with a mistake | named | passed |\n|---|--:|--:|--:|--:|--:|"
PHOTOGRAPHS = "astronaut", "coffee", "chelsea", "rocket", "immunohistochemistry", "retina"
SEEDED_EVERY = 6  # views


def line(label, cases):
    right = [found for made, found in cases if not made]
    wrong = [(made, found) for made, found in cases if made]
    counts = (
        len(right),
        sum(found["verdict"] != "wrong" for found in right),
        len(wrong),
        sum(itertools.starmap(seeded.is_named, wrong)),
        sum(found["verdict"] != "wrong" for _, found in wrong),
    )
    return f"| {label} | {' | '.join(map(str, counts))} |"


def table():
    yield HEADING
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for network, per_channel in itertools.product(quantized.NETWORKS, (True, False)):
            cases = defaultdict(list)
            for number, heads in enumerate(quantized.dumps(network, folder, per_channel=per_channel)):
                for key, head in heads.items():
                    own = itertools.islice(
                        seeded.of_a_head(head, folder), 1 if number % SEEDED_EVERY else None
                    )
                    cases["nearly empty scores" if key == "cell_scores" else "dense heads"] += own
            for kind, own in cases.items():
                yield line(f"{network}, weights by {'channel' if per_channel else 'tensor'}, {kind}", own)
        for format in ("nv12", "bgr"):
            fits = zip(PHOTOGRAPHS, itertools.cycle(("letterbox", "crop", "stretch")))
            cases = [case for each, fit in fits for case in seeded.of_a_photograph(each, folder, format, fit)]
            yield line(f"inputs from {format}", cases)
