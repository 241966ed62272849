"""Where things are in the checkout."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "docs" / "examples"

# The vendor's own manifests are not ours to ship. Tests that read them skip where they are absent.
REAL_PACKS = sorted((ROOT.parent / "shared" / "packs").glob("*_mpk.json"))
