"""What lowering may know of an instruction set."""

from dataclasses import dataclass, field

from tessgen.emitting.bundle import Platform
from tessgen.emitting.environment import environment
from tessgen.planning.conversions import Conversion
from tessrun.status import Status


@dataclass(frozen=True)
class Costs:
    """Rough instructions for one group of 16 elements, good enough to rank movers."""

    conversion: float = 10
    partial_access: float = 8  # a load or store of fewer than 16
    scalar_access: float = 2
    step: float = 2  # counting, in a mover's loop
    copy: float = 1  # a load and a store of up to 16 bytes, which never serve two groups
    merge: float = 2  # a shuffle into lanes that others left empty
    insert: float | None = None  # moving one lane of any size; None where no one instruction does


@dataclass(frozen=True)
class Caches:
    """The processor's memory system. Sizes are of a kernel's input and output together."""

    read_streams: int  # the most that its own prefetcher keeps up with
    write_streams: int
    band_rows: int  # of a tile that are done together, where a dense row crosses more streams than that
    prefetch_from: int | None = None  # bytes; None where no gain has been measured
    far_prefetch: range = range(0)  # the sizes that only just outgrow the last level
    non_temporal_from: int | None = None  # bytes; None likewise


# All of these are measured.
ZEN_3 = Caches(
    # Each tile across a row is a stream. With more, whole rows were up to 1.8 times slower than bands, cold.
    read_streams=12,
    write_streams=24,
    band_rows=4,
    prefetch_from=512 << 10,  # gains a few percent
    far_prefetch=range(8 << 20, 24 << 20),  # gains up to a third
    # A smaller output may stay in the caches, and then these stores take twice as long. They would win with
    # cold caches, but a kernel cannot know that its caches are cold.
    non_temporal_from=24 << 20,
)
# For a processor that nobody has measured: the same bands, and nothing that needs its cache sizes.
UNMEASURED = Caches(12, 24, 4)


@dataclass(frozen=True)
class InstructionSet:
    """What an instruction set can do and what that costs. Its C is in `templates/cpu/isa/NAME/`."""

    platform: Platform
    float_checks: frozenset[Status]  # the floating-point states that its processors can be in
    caches: Caches = UNMEASURED
    costs: Costs = field(default_factory=Costs)
    groups: int = 1  # of 16 elements in a vector: one, or two halves that each have an address of their own
    unroll: int = 1  # vectors in a step of a long run; with 1, no loop is unrolled
    movers: frozenset[str] = frozenset({"run", "gather"})
    widens_from_memory: bool = False  # a conversion on the store is cheapest if it also does the load
    rounds_in_groups: bool = False  # rounding to BF16 is cheapest if it also does the store
    narrow_loads: bool = False  # half a vector is quicker to load than a whole one
    writes_once: bool = False  # its outputs may be uncached, so stores should not overlap
    store_alignment: int = 0  # bytes that a long converting run first steps to; 0 for none
    has_non_temporal_stores: bool = False
    shortcuts: frozenset[str] = frozenset()
    fast_paths: frozenset[Conversion] = frozenset()  # in which noticing a NaN costs less than handling it
    pixel_arithmetic: frozenset[str] = frozenset()  # besides a table
    dot_lane: int = 1  # neighbouring bytes that one instruction multiplies and adds up
    taps_in_turn: bool = True  # a pixel's two taps are neighbours; if not, each has a half of the vector

    @property
    def name(self) -> str:
        return self.platform.name

    @property
    def vector_bytes(self) -> int:
        return 16 * self.groups

    def template(self, part: str) -> str:
        """The path of one part of its C: its own, or else the default."""
        paths = [f"cpu/isa/{folder}/{part}.c.j2" for folder in (self.name, "default")]
        return str(environment().select_template(paths).name)
