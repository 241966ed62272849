"""Instructions that an A65 would execute for each NV12 frame, counted under qemu. These are not times."""

import contextlib
import io
import math

import tessgen as tg
from bench import frames
from bench.calls import yolo_manifest
from bench.instructions import count_call, with_plugin
from support.commands import tessgen
from support.manifests import written

SETUP = """
static char room[NET_WORKSPACE_BYTES];
const struct tessgen_frame frame = {
    {{in, W * H, W}, {(char *)in + W * H, W * H / 2, W}, {0, 0, 0}}, H, W, 0,
};
const struct tessgen_scene scene = {&frame, 1, places, sizeof places / sizeof *places, 0, {114, 114, 114}, 0};
const struct net_source source = {&scene, sizeof scene};
const struct net_target workspace = {room, sizeof room}, target = {out, OUT};
"""


def braced(values):
    return "{" + ", ".join(map(str, values)) + "}"


def count_row(folder, row):
    manifest = written(folder, frames.classifier_manifest(row.crops) if row.crops else yolo_manifest())
    options = "--format", "nv12", "--target", "a65", "--name", "net", "-o", folder
    with contextlib.redirect_stdout(io.StringIO()):
        assert tessgen("build", manifest, *options) == 0
    model, input_bytes = frames.pack(row.crops, tg.Pixels(format="nv12")), math.prod(row.shape)
    places = (
        braced([braced(each.source), braced(each.target), 0, each.sample])
        for each in frames.placements(row, model)
    )
    header = f'#include "net/include/net.h"\n#define H {row.height}\n#define W {row.width}\n'
    header += f"static const struct tessgen_placement places[] = {braced(places)};\n"
    (folder / "input").write_bytes(bytes(input_bytes))
    flags = "-O2", "-march=armv8.2-a+fp16+dotprod", *(folder / "net" / "src").glob("*.c")
    call = "net_pre_scenes(&workspace, &source, 1, &target, 1)"
    return count_call(folder, input_bytes, *model.mla_input_bytes, header, SETUP, call, flags)


def table(rows):
    yield "| source | `a65`, millions | of which vector |"
    yield "|---|--:|--:|"
    with with_plugin() as folder:
        for row in (row for row in rows if row.format == "nv12"):
            total, vector = count_row(folder, row)
            yield f"| {row.name} | {total / 1e6:.2f} | {vector / total:.0%} |"
