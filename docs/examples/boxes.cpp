// From a decoder's NV12 frame to boxes in that frame. docs/tutorial.md says how to build it.

#include <cstdio>
#include <fstream>
#include <vector>

#include "detector.h"

constexpr size_t HEIGHT = 1080, WIDTH = 1920, LIMIT = 300;

alignas(16) static char mla_input[DETECTOR_MLA_INPUT_0_BYTES], mla_output[DETECTOR_MLA_OUTPUT_0_BYTES];
static char pre_room[DETECTOR_WORKSPACE_BYTES], detect_room[DETECTOR_DETECT_WORKSPACE_BYTES(LIMIT)];

// In place of the accelerator: a dump of its output, such as boxes.py writes.
static bool run_mla(const char *dump)
{
    return bool(std::ifstream(dump, std::ios::binary).read(mla_output, sizeof mla_output));
}

static int failed(const char *what, int status)
{
    std::fprintf(stderr, "%s: %s\n", what, detector_status_text(status));
    return 1;
}

int main(int argc, char **argv)
{
    const std::vector<uint8_t> y(HEIGHT * WIDTH), uv(HEIGHT / 2 * WIDTH);
    const tessgen_frame frame = {{{y.data(), y.size(), WIDTH}, {uv.data(), uv.size(), WIDTH}, {}}, HEIGHT, WIDTH, 0};
    tessgen_placement place;
    if (int status = detector_images_fit(&place, HEIGHT, WIDTH, TESSGEN_LETTERBOX, nullptr, nullptr, 1))
        return failed("fit", status);
    const tessgen_scene scene = {&frame, 1, &place, 1, 0, DETECTOR_FILLS, 0};

    const detector_source image = {&scene, sizeof scene};
    const detector_target workspace = {pre_room, sizeof pre_room}, tiles = {mla_input, sizeof mla_input};
    if (int status = detector_pre_scenes(&workspace, &image, 1, &tiles, 1))
        return failed("pre", status);

    if (argc != 2 || !run_mla(argv[1])) {
        std::fprintf(stderr, "usage: boxes DUMP, where DUMP holds %zu bytes\n", sizeof mla_output);
        return 2;
    }

    const detector_source raw = {mla_output, sizeof mla_output};
    const tessgen_detect_options options = {0.25f, DETECTOR_DETECT_IOU, LIMIT, nullptr, 0, 0, nullptr, 0};
    tessgen_detection found[LIMIT];
    size_t count;
    if (int status = detector_detect(&raw, 1, &options, &scene, detect_room, sizeof detect_room,
                                     found, nullptr, nullptr, LIMIT, &count))
        return failed("detect", status);
    for (const tessgen_detection *each = found; each < found + count; ++each)
        std::printf("class %d at (%.0f, %.0f, %.0f, %.0f): %.2f\n", each->class_id,
                    each->left, each->top, each->right, each->bottom, each->score);
}
