// From a decoder's NV12 frame to boxes in that frame. docs/tutorial.md says how to build it.

#include <cstdio>
#include <fstream>
#include <vector>

#include "detector.h"

constexpr size_t HEIGHT = 1080, WIDTH = 1920, LIMIT = DETECTOR_RECIPE_LIMIT;

alignas(16) static char mla_input[DETECTOR_MLA_INPUT_0_BYTES], mla_output[DETECTOR_MLA_OUTPUT_0_BYTES];
static const detector_source raw = {mla_output, sizeof mla_output};
static char room[DETECTOR_RECIPE_WORKSPACE_BYTES];
static tessgen_detection found[LIMIT];
static size_t count;

// In place of the accelerator: a dump of its output, such as boxes.py writes.
static bool run_mla(const char *dump)
{
    return bool(std::ifstream(dump, std::ios::binary).read(mla_output, sizeof mla_output));
}

static int failed(const char *why)
{
    std::fprintf(stderr, "%s\n", why);
    return 1;
}

int main(int argc, char **argv)
{
    const std::vector<uint8_t> y(HEIGHT * WIDTH), uv(HEIGHT / 2 * WIDTH);

    const tessgen_frame frame = {{{y.data(), y.size(), WIDTH}, {uv.data(), uv.size(), WIDTH}, {}}, HEIGHT, WIDTH, 0};
    if (int status = detector_pre_frame(&frame, room, sizeof room, mla_input, sizeof mla_input))
        return failed(detector_status_text(status));
    if (argc != 2 || !run_mla(argv[1]))
        return failed("usage: boxes DUMP, where DUMP holds the MLA's output");
    if (int status = detector_answer(&frame, &raw, 1, room, sizeof room, found, nullptr, LIMIT, &count))
        return failed(detector_status_text(status));

    for (const tessgen_detection *each = found; each < found + count; ++each)
        std::printf("class %d at (%.0f, %.0f, %.0f, %.0f): %.2f\n", each->class_id,
                    each->left, each->top, each->right, each->bottom, each->score);
}
