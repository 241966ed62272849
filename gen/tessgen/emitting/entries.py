"""The table of the C functions that CPU kernels and packs export.

Their definitions, the header, cffi's declarations, the reserved names and the program that `verify` runs are
all written from it. Deployed programs call these functions, so a row that changes needs an upgrade step.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from .c_format import signature


@dataclass(frozen=True)
class Parameter:
    """One parameter of an entry. In a type, `SYMBOL` stands for the name that the kernel's entries share."""

    type: str
    name: str

    @property
    def is_pointer(self) -> bool:
        return self.type.endswith("*")

    @property
    def is_written(self) -> bool:
        return self.is_pointer and not self.type.startswith("const")

    @property
    def holds_targets(self) -> bool:
        """Whether it lists buffers that are written."""
        return self.type.endswith("_target *")


@dataclass(frozen=True)
class Entry:
    """A function that returns a status."""

    suffix: str
    groups: tuple[str, ...]  # its parameters in C, in the groups that share a line
    summary: str

    @property
    def parameters(self) -> list[Parameter]:
        declared = re.findall(r"\s*([^,]*?) ?(\w+)(?:,|$)", ",".join(self.groups))
        return [Parameter(type, name) for type, name in declared]

    @property
    def arguments(self) -> str:
        """The parameters' names, as a call passes them on."""
        return ", ".join(parameter.name for parameter in self.parameters)

    def signature(self, symbol: str, types: str | None = None) -> str:
        """`int SYMBOL_suffix(...)`. The names of structs begin with `types`, by default the symbol."""
        groups = [group.replace("SYMBOL", types or symbol) for group in self.groups]
        return signature(f"int {symbol}{self.suffix}", groups)


@dataclass(frozen=True)
class Struct:
    """A type that entries take."""

    suffix: str
    members: tuple[str, ...]  # one line of C each
    summary: str = ""

    def definition(self, symbol: str) -> str:
        comment = f"/* {self.summary} */\n" if self.summary else ""
        members = "".join(f"    {member}\n" for member in self.members)
        return f"{comment}struct {symbol}{self.suffix} {{\n{members}}};"


@dataclass(frozen=True)
class Family:
    """Entries that come together. Templates ask for one by its suffix."""

    entries: tuple[Entry, ...]
    structs: tuple[Struct, ...] = ()
    shares_structs: bool = False  # they are the same in every package, and their names begin with `tessgen`

    def __getitem__(self, suffix: str) -> Entry:
        return {entry.suffix: entry for entry in self.entries}[suffix]

    def __add__(self, other: Family) -> Family:
        return Family(self.entries + other.entries, self._own_structs + other._own_structs)

    @property
    def suffixes(self) -> list[str]:
        return [each.suffix for each in self._own_structs] + [each.suffix for each in self.entries]

    @property
    def _own_structs(self) -> tuple[Struct, ...]:
        return () if self.shares_structs else self.structs

    def after(self, group: str) -> Family:
        """The same entries with some parameters in front."""
        return replace(
            self, entries=tuple(replace(each, groups=(group, *each.groups)) for each in self.entries)
        )

    def only(self, *suffixes: str) -> Family:
        """Some of the entries, and no struct."""
        return Family(tuple(self[suffix] for suffix in suffixes))

    def declarations(self, symbol: str, types: str | None = None) -> str:
        """For a header, or for cffi. The names of structs begin with `types`, by default the symbol."""
        structs = "".join(f"\n{struct.definition(types or symbol)}\n" for struct in self._own_structs)
        return structs + "".join(f"{entry.signature(symbol, types)};\n" for entry in self.entries)


_INPUT = "const void *input, size_t input_bytes"
_BUFFERS = (_INPUT, "void *output, size_t output_bytes")
_PART = "unsigned part, unsigned parts"
_RUNS_A_PART = "Does part `part` of `parts`. The parts write disjoint bytes, so threads can run them at once."

TENSOR = Family(
    (
        Entry("", _BUFFERS, "Returns 0, or the status of a failed check, in which case nothing was written."),
        Entry(
            "_check", _BUFFERS, "Returns what a call with these buffers would return, and touches neither."
        ),
        Entry("_part", (*_BUFFERS, _PART), _RUNS_A_PART),
    )
)

_WORKSPACE = "void *workspace, size_t workspace_bytes"
_IN_PARTS = "Does part `part` of `parts`. All parts get the same workspace, which is `parts` times as large."
_SCENE = "const struct tessgen_scene *scene", _WORKSPACE, "void *output, size_t output_bytes"

SCENE = Family(
    (
        Entry(
            "_fit",
            (
                "struct tessgen_placement *placement, size_t height, size_t width, int fit",
                "const struct tessgen_rectangle *crop, const struct tessgen_rectangle *into, int center",
            ),
            "Fits `crop` of a frame to `into` of the image, as frame 0 of sample 0. Null means the whole.",
        ),
        Entry(
            "_fit_boxes",
            (
                "struct tessgen_placement *placements, size_t count, const float *boxes, size_t box_pitch",
                "size_t height, size_t width, int fit",
                "const struct tessgen_rectangle *into, size_t shorter, int center",
            ),
            "Fits box `i` of frame 0, or with no boxes all of it, to sample `i`. A `shorter` of 0 is none.",
        ),
        Entry(
            "_scene",
            _SCENE,
            "Resizes each placement of the scene's sample into its target, and fills the rest.",
        ),
        Entry("_scene_check", _SCENE, "Returns what a call with this scene and these buffers would return."),
        Entry(
            "_scene_part",
            (*_SCENE, _PART),
            _IN_PARTS,
        ),
    ),
    (
        Struct("_rectangle", ("int32_t left, top, right, bottom;",), "It excludes its right and its bottom."),
        Struct(
            "_plane",
            ("const void *data;", "size_t bytes;", "size_t pitch; /* bytes from one row to the next */"),
        ),
        Struct(
            "_frame",
            (
                "struct tessgen_plane planes[3]; /* as many as the format has, with luma first */",
                "size_t height, width;",
                "size_t channels; /* read only by a kernel with no format */",
            ),
        ),
        Struct(
            "_placement",
            (
                "struct tessgen_rectangle source; /* in the frame, which it may leave */",
                "struct tessgen_rectangle target; /* in the image, which it may leave in part */",
                "size_t frame, sample;",
            ),
        ),
        Struct(
            "_scene",
            (
                "const struct tessgen_frame *frames;",
                "size_t frame_count;",
                "const struct tessgen_placement *placements;",
                "size_t placement_count;",
                "size_t sample; /* the one that a kernel makes; a pack makes all */",
                "uint8_t fill[4]; /* RGB, or with no format the frame's own channels */",
                "int fill_is_zero; /* the border is the tensor's zero, and no source may leave its frame */",
            ),
            "Frames, and where they go.",
        ),
    ),
    shares_structs=True,
)
SCENE_STRUCTS = "\n\n".join(struct.definition("tessgen") for struct in SCENE.structs)

_CANDIDATES = ("int64_t *positions, int32_t *channels, float *values", "size_t capacity, size_t *found")
_VALUES = "float *values, size_t value_bytes"
_ARGMAX = "size_t group, int32_t *indices, size_t index_bytes"

_QUERY = ("const struct SYMBOL_query *query", _INPUT, *_CANDIDATES)
_CHANNELS = "const int32_t *channels, size_t channel_count"

SELECTION = Family(
    (
        Entry(
            "_select",
            _QUERY,
            "Lists the positions whose best channel exceeds a threshold, and counts them all.",
        ),
        Entry("_select_check", _QUERY, "Returns the status of that call's checks, and touches no buffer."),
        Entry(
            "_select_part",
            (*_QUERY, _PART),
            "Does a part of the positions. The arrays hold `capacity` for each part, and `found` one.",
        ),
        Entry(
            "_top_k",
            (_INPUT, "size_t k, int32_t *channels, float *values, size_t capacity"),
            "Lists each position's `k` greatest channels, the greatest first.",
        ),
        Entry(
            "_top_k_activated",
            (_INPUT, "size_t k, int32_t *channels, float *values, size_t capacity, int softmax"),
            "The same, with probabilities for values: by a softmax, or else by a sigmoid.",
        ),
        Entry(
            "_gather_channels",
            (_INPUT, "size_t group, const int64_t *positions, size_t count", _CHANNELS, _VALUES),
            "Decodes `channels`, or all, at each of `positions`. Each `group` channels count as a position.",
        ),
        Entry(
            "_gather_window",
            (_INPUT, "size_t first, size_t rows, size_t columns, size_t pitch", _CHANNELS, _VALUES),
            "Decodes `channels`, or all, in rows of positions from `first` on that begin `pitch` apart.",
        ),
        Entry(
            "_argmax",
            (_INPUT, _ARGMAX),
            "Finds the best of each `group` channels, as its index in the group.",
        ),
        Entry("_argmax_check", (_INPUT, _ARGMAX), "Returns what `argmax` would, and touches no buffer."),
        Entry("_argmax_part", (_INPUT, _ARGMAX, _PART), _RUNS_A_PART),
    ),
    (
        Struct(
            "_query",
            (
                "float threshold;",
                "int best; /* keep the best `capacity`, the best first, in place of the first so many */",
                "size_t group; /* each run of so many channels counts as a position */",
                "size_t first, end; /* the channels of a group that compete */",
            ),
        ),
    ),
)

# Of a pack. `input` is the MLA's buffer that holds the head, or the head's own bytes, with every sample.
HEAD = Family(
    (
        Entry("_decode", _BUFFERS, "Gives one head as `post` does."),
        Entry("_raw", _BUFFERS, "Gives one head in its shape, but still as the MLA's own values."),
    )
).after("size_t head")
HEAD_SELECTION = replace(
    SELECTION, entries=tuple(each for each in SELECTION.entries if not each.suffix.endswith("_check"))
).after("size_t head")

_MAP = _INPUT, "const struct tessgen_map *map"
_LABELS = (*_MAP, _WORKSPACE, "void *labels, size_t label_bytes")
_TO_FRAME = (*_MAP, _CHANNELS, _WORKSPACE, _VALUES)

MAPS = Family(
    (
        Entry("_labels", _LABELS, "Gives a frame's greatest channels: bytes, or uint16_t past 256 channels."),
        Entry("_labels_part", (*_LABELS, _PART), _IN_PARTS),
        Entry("_to_frame", _TO_FRAME, "Gives `channels`, or all, at each of a frame's pixels."),
        Entry("_to_frame_part", (*_TO_FRAME, _PART), _IN_PARTS),
    ),
    (
        Struct(
            "_map",
            (
                "struct tessgen_placement placement; /* its `frame` is not read */",
                "size_t height, width; /* of the frame */",
                "float outside; /* for the pixels that the model did not see */",
                "size_t image_height, image_width; /* that the target is in; zeros for the model's own */",
            ),
            "The frame that a head is enlarged to.",
        ),
    ),
    shares_structs=True,
).after("size_t head")
MAP_STRUCTS = MAPS.structs[0].definition("tessgen")

_SOURCES = "const struct SYMBOL_source *inputs, size_t input_count"
_LISTS = _SOURCES, "const struct SYMBOL_target *outputs, size_t output_count"


def _of_a_pack(suffix: str, summary: str, *first: str) -> tuple[Entry, ...]:
    groups = (*first, *_LISTS)
    return (
        Entry(suffix, groups, summary),
        Entry(f"{suffix}_check", groups, "Returns what that call would return, and touches no buffer."),
        Entry(f"{suffix}_part", (*groups, _PART), _RUNS_A_PART),
    )


PACK = Family(
    _of_a_pack(
        "_pre", "From the model's inputs, in its order, to the MLA's input buffers, each of exactly its size."
    )
    + _of_a_pack(
        "_post",
        "From the MLA's output buffers, or one for each head, each of exactly its size, to the model's "
        "outputs.",
    )
    + _of_a_pack(
        "_pre_scenes",
        "From the model's inputs to the MLA's buffers. An image is a struct tessgen_scene, with its size.",
        "const struct SYMBOL_target *workspace",
    ),
    (
        Struct("_source", ("const void *data;", "size_t bytes;")),
        Struct("_target", ("void *data;", "size_t bytes;")),
    ),
)

_OF_MASKS = (
    _SOURCES,
    "const struct tessgen_scene *scene, const struct tessgen_detection *found, size_t count",
    _WORKSPACE,
    "uint8_t *crops, size_t crop_bytes",
)
DETECT = Family(
    (
        Entry(
            "_detect",
            (
                _SOURCES,
                "const struct tessgen_detect_options *options, const struct tessgen_scene *scene",
                _WORKSPACE,
                "struct tessgen_detection *found, float *keypoints, uint8_t *masks",
                "size_t capacity, size_t *count",
            ),
            "From what `post` takes to `*count` detections: in the scene's frames, or else in the image.",
        ),
        Entry(
            "_detect_masks",
            _OF_MASKS,
            "Makes the masks of what `detect` found in the scene: for each in turn, its `tessgen_crop_of`.",
        ),
        Entry(
            "_detect_masks_part",
            (*_OF_MASKS, _PART),
            f"{_RUNS_A_PART} The workspace is `parts` times as large as for no detections.",
        ),
    ),
    (
        Struct(
            "_detect_options",
            (
                "float threshold, iou; /* from 0 to 1; an iou of 1 drops nothing */",
                "size_t limit; /* for each sample */",
                "const int32_t *classes; /* those to keep, or null for all */",
                "size_t class_count;",
                "int agnostic; /* boxes of different classes suppress one another too */",
                "const float *thresholds; /* one for each class, in place of `threshold`; or null */",
                "int merge; /* the placements are in one frame: suppress across them too */",
            ),
        ),
        Struct(
            "_detection",
            (
                "float left, top, right, bottom, score;",
                "int32_t class_id, anchor, sample;",
                "int32_t placement; /* its index in the scene, or -1 */",
                "float center_x, center_y, width, height, angle; /* of an oriented box, or else zeros */",
            ),
        ),
    ),
    shares_structs=True,
)
DETECT_STRUCTS = "\n\n".join(struct.definition("tessgen") for struct in DETECT.structs)

_FRAME = "const struct tessgen_frame *frame"
_PRE_FRAME = Entry(
    "_pre_frame",
    (_FRAME, _WORKSPACE, "void *output, size_t output_bytes"),
    "From one frame to the MLA's input, as the recipe says.",
)
_ANSWERS = {
    "detect": (
        (
            _FRAME,
            _SOURCES,
            _WORKSPACE,
            "struct tessgen_detection *found, float *keypoints, size_t capacity, size_t *count",
        ),
        "`*count` detections in the frame. `keypoints` may be null",
    ),
    "classify": ((_SOURCES, _WORKSPACE, "int32_t *classes, float *scores, size_t k"), "the best `k` classes"),
    "embed": ((_SOURCES, _VALUES), "a vector of length one"),
    "labels": ((_FRAME, _SOURCES, *_LABELS[-2:]), "a label for each of the frame's pixels"),
    "map": ((_FRAME, _SOURCES, _WORKSPACE, _VALUES), "the values at each of the frame's pixels"),
}
# The short way of a package that has a recipe, by its task.
RECIPES = {"tensors": Family((_PRE_FRAME,))} | {
    task: Family((_PRE_FRAME, Entry("_answer", groups, f"From what `post` takes to {what}.")))
    for task, (groups, what) in _ANSWERS.items()
}
RECIPE_SUFFIXES = [*RECIPES["detect"].suffixes, "_class_names"]
