"""The instruction sets. No code outside this folder and `templates/cpu/isa` knows one by name."""

from .a65 import A65
from .avx2 import AVX2
from .portable import PORTABLE
from .record import InstructionSet

INSTRUCTION_SETS = {isa.name: isa for isa in (A65, AVX2, PORTABLE)}  # best first

__all__ = ["INSTRUCTION_SETS", "InstructionSet"]
