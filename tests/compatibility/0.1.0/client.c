/* A program written against the headers of release 0.1.0. It has taken the changelog's steps.
 * It writes each result to DIGEST.bin or DIGEST.HOW.bin, where DIGEST is a name in digests.json. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "detector.h"
#include "device.h"
#include "kernels.h"
#include "staged.h"

#define AT(type, member, offset) _Static_assert(offsetof(struct type, member) == offset, #type "." #member)
#define SIZE(type, bytes) _Static_assert(sizeof(struct type) == bytes, #type)

AT(detector_source, data, 0);
AT(detector_source, bytes, 8);
SIZE(detector_source, 16);
AT(detector_target, data, 0);
AT(detector_target, bytes, 8);
SIZE(detector_target, 16);
AT(tessgen_ev74_platform, context, 0);
AT(tessgen_ev74_platform, most_groups, 8);
AT(tessgen_ev74_platform, widest_pitch, 12);
AT(tessgen_ev74_platform, find, 16);
AT(tessgen_ev74_platform, dispatch, 24);

_Static_assert(KERNELS_OK == 0 && KERNELS_NULL_POINTER == 1 && KERNELS_TOO_SMALL == 2 &&
                   KERNELS_MISALIGNED == 3 && KERNELS_ADDRESS_WRAP == 4 && KERNELS_OVERLAP == 5 &&
                   KERNELS_BAD_ARGUMENT == 6 && KERNELS_WRONG_SIZE == 7 && KERNELS_FLOAT_ROUNDING == 8 &&
                   KERNELS_FLOAT_TRAPS == 9 && KERNELS_FLOAT_FLUSH == 10 && KERNELS_HALF_FORMAT == 11 &&
                   KERNELS_OVER_CAPACITY == 12,
               "statuses");

#define REQUIRE(condition) require(condition, #condition)

static _Alignas(16) uint8_t noise[32768], out[65536];
static float floats[8192];

static void require(int holds, const char *text)
{
    if (!holds) {
        fprintf(stderr, "not so: %s\n", text);
        exit(1);
    }
}

static void append(const char *name, const void *data, size_t bytes)
{
    FILE *file = fopen(name, "ab");
    REQUIRE(file && fwrite(data, 1, bytes, file) == bytes && fclose(file) == 0);
}

/* Writes `out`, and spoils it, so that no later call can pass on this result. */
static void save(const char *name, size_t bytes)
{
    append(name, out, bytes);
    memset(out, 0x55, sizeof out);
}

static void plain(void)
{
    const size_t in_bytes = KERNELS_PLAIN_INPUT_BYTES, out_bytes = KERNELS_PLAIN_OUTPUT_BYTES;
    REQUIRE(kernels_plain(floats, sizeof floats, out, sizeof out) == KERNELS_OK);
    save("plain.bin", out_bytes);
    for (unsigned part = 0; part < 3; ++part)
        REQUIRE(kernels_plain_part(floats, in_bytes, out, out_bytes, part, 3) == KERNELS_OK);
    save("plain.parts.bin", out_bytes);

    REQUIRE(kernels_plain_check(floats, in_bytes, out, out_bytes) == KERNELS_OK);
    REQUIRE(kernels_plain_check(NULL, in_bytes, out, out_bytes) == KERNELS_NULL_POINTER);
    REQUIRE(kernels_plain_check(floats, in_bytes - 1, out, out_bytes) == KERNELS_TOO_SMALL);
    REQUIRE(kernels_plain_check(floats, in_bytes, out + 8, out_bytes) == KERNELS_MISALIGNED);
    REQUIRE(kernels_plain_check(floats, in_bytes, (void *)(UINTPTR_MAX - 15), out_bytes) == KERNELS_ADDRESS_WRAP);
    REQUIRE(kernels_plain_check(out, in_bytes, out + 16, out_bytes) == KERNELS_OVERLAP);
    REQUIRE(kernels_plain_part(floats, in_bytes, out, out_bytes, 3, 3) == KERNELS_BAD_ARGUMENT);
    REQUIRE(out[0] == 0x55);
}

static void frames(void)
{
    const size_t bytes = KERNELS_CAMERA_OUTPUT_BYTES;
    REQUIRE(kernels_camera(noise, KERNELS_CAMERA_INPUT_BYTES, out, bytes) == KERNELS_OK);
    save("camera.bin", bytes);

    static _Alignas(16) uint8_t workspace[2 * KERNELS_CAMERA_WORKSPACE_BYTES];
    const struct tessgen_frame frame = {{{noise, 7 * 44, 44}}, 7, 9, 4};
    const struct tessgen_placement placement = {{0, 0, 9, 7}, {5, 2, 14, 9}, 0, 0};
    const struct tessgen_scene scene = {&frame, 1, &placement, 1, 0, {1, 2, 3, 4}, 0};
    REQUIRE(kernels_camera_scene(&scene, workspace, sizeof workspace, out, bytes) == KERNELS_OK);
    save("camera_placed.bin", bytes);
    for (unsigned part = 0; part < 2; ++part)
        REQUIRE(kernels_camera_scene_part(&scene, workspace, sizeof workspace, out, bytes, part, 2) == KERNELS_OK);
    save("camera_placed.parts.bin", bytes);
}

static void selection(void)
{
    const size_t bytes = KERNELS_SCORES_INPUT_BYTES;
    int64_t positions[20];
    int32_t channels[20], indices[20 * 4];
    float values[3 * 20];
    size_t found, all;
    const struct kernels_scores_query query = {0.93f, 0, 20, 0, 20};
    REQUIRE(kernels_scores_select(&query, noise, bytes, positions, channels, values, 2, &all) ==
            KERNELS_OVER_CAPACITY);
    REQUIRE(kernels_scores_select(&query, noise, bytes, positions, channels, values, 20, &found) == KERNELS_OK);
    REQUIRE(found == all);
    append("scores_candidates.bin", positions, found * sizeof *positions);
    append("scores_candidates.bin", channels, found * sizeof *channels);
    append("scores_candidates.bin", values, found * sizeof *values);

    const int64_t wanted[] = {19, 0, 7, 20};
    REQUIRE(kernels_scores_gather_channels(noise, bytes, 20, wanted + 1, 3, NULL, 0, values, sizeof values) ==
            KERNELS_BAD_ARGUMENT);
    REQUIRE(kernels_scores_gather_channels(noise, bytes, 20, wanted, 3, NULL, 0, values, sizeof values) == KERNELS_OK);
    append("scores_gather.bin", values, sizeof values);
    REQUIRE(kernels_scores_argmax(noise, bytes, 5, indices, sizeof indices) == KERNELS_OK);
    append("scores_argmax.bin", indices, sizeof indices);
}

static void pack(void)
{
    const struct detector_source inputs[] = {{noise, DETECTOR_IMAGE_INPUT_BYTES}, {floats, 7 * 16 * 4}};
    const struct detector_target tiles = {out, DETECTOR_MLA_INPUT_0_BYTES};
    REQUIRE(detector_pre(inputs, 2, &tiles, DETECTOR_MLA_INPUTS) == DETECTOR_OK);
    save("pre.bin", tiles.bytes);

    const size_t scores = DETECTOR_SCORES_OUTPUT_BYTES, boxes = DETECTOR_BOXES_OUTPUT_BYTES;
    const struct detector_target heads[] = {{out, scores}, {out + scores, boxes}};
    struct detector_source raw = {noise, DETECTOR_MLA_OUTPUT_0_BYTES};
    REQUIRE(detector_post(&raw, DETECTOR_MLA_OUTPUTS, heads, 2) == DETECTOR_OK);
    save("post.bin", scores + boxes);
    const struct detector_source by_head[] = {{noise, 5376}, {noise + 5376, DETECTOR_SCORES_INPUT_BYTES}};
    REQUIRE(detector_post(by_head, 2, heads, 2) == DETECTOR_OK);
    save("post.by_head.bin", scores + boxes);

    REQUIRE(detector_post(&raw, 1, heads, 1) == DETECTOR_BAD_ARGUMENT);
    raw.bytes += 16;
    REQUIRE(detector_post(&raw, 1, heads, 2) == DETECTOR_WRONG_SIZE);

    REQUIRE(detector_boxes(noise + DETECTOR_BOXES_OFFSET, DETECTOR_BOXES_INPUT_BYTES, out, boxes) == DETECTOR_OK);
    save("head_boxes.bin", boxes);
    REQUIRE(detector_head_raw(DETECTOR_SCORES_HEAD, noise, DETECTOR_MLA_OUTPUT_0_BYTES, out, sizeof out) == DETECTOR_OK);
    save("head_scores_raw.bin", scores / sizeof(float));
}

static void stages(void)
{
    const struct staged_source x = {floats, STAGED_STAGE0_BATCH * STAGED_X_INPUT_BYTES};
    const struct staged_target codes = {out, STAGED_STAGE0_MLA_INPUT_0_BYTES};
    REQUIRE(staged_pre(&x, 1, &codes, 1) == STAGED_OK);
    save("stage0_pre.bin", codes.bytes);
    REQUIRE(staged_stage0_pre(&x, 1, &codes, 1) == STAGED_OK);
    save("stage0_pre.by_stage.bin", codes.bytes);

    const struct staged_source hidden = {noise, STAGED_STAGE0_MLA_OUTPUT_0_BYTES};
    const struct staged_target decoded = {out, STAGED_STAGE0_BATCH * STAGED_DECODED_OUTPUT_BYTES};
    REQUIRE(staged_stage0_post(&hidden, 1, &decoded, 1) == STAGED_OK);
    save("stage0_post.bin", decoded.bytes);

    const struct staged_source mixed = {floats, STAGED_STAGE1_BATCH * STAGED_MIXED_INPUT_BYTES};
    const struct staged_target halves = {out, STAGED_STAGE1_MLA_INPUT_0_BYTES};
    REQUIRE(staged_stage1_pre(&mixed, 1, &halves, 1) == STAGED_OK);
    save("stage1_pre.bin", halves.bytes);

    const struct staged_source raw = {noise, STAGED_STAGE1_MLA_OUTPUT_0_BYTES};
    const struct staged_target heads[] = {{out, 256}, {out + 256, 32}};
    REQUIRE(staged_post(&raw, 1, heads, 2) == STAGED_OK);
    save("stage1_post.bin", 256 + 32);
}

static const void *find_nothing(void *context, const char *name)
{
    *(const char **)context = name;
    return NULL;
}

static int dispatch_nothing(void *context, const void *handle, const void *control, uint32_t bytes, uint32_t groups)
{
    (void)context, (void)handle, (void)control, (void)bytes, (void)groups;
    abort();
}

static void ev74(void)
{
    REQUIRE(device_codes(noise, DEVICE_CODES_INPUT_BYTES, out, DEVICE_CODES_OUTPUT_BYTES) == DEVICE_OK);
    save("device_pre.bin", DEVICE_CODES_OUTPUT_BYTES);
    REQUIRE(device_scores(noise, DEVICE_SCORES_INPUT_BYTES, out, DEVICE_SCORES_OUTPUT_BYTES) == DEVICE_OK);
    save("device_post.bin", DEVICE_SCORES_OUTPUT_BYTES);

    /* Firmware that has no worker. */
    const char *asked = NULL;
    const struct tessgen_ev74_platform platform = {&asked, 4, 65535, find_nothing, dispatch_nothing};
    const uint64_t addresses[] = {0x10000, 0x20000};
    uint8_t packet[sizeof device_scores_packet];
    memcpy(packet, device_scores_packet, sizeof packet);
    REQUIRE(DEVICE_SCORES_ENTRY(&platform, packet, sizeof packet, 0x1000) == TESSGEN_EV74_UNRESOLVED);
    memcpy(packet + 24, addresses, sizeof addresses);
    REQUIRE(DEVICE_SCORES_ENTRY(&platform, packet, sizeof packet, 0x1000) == TESSGEN_EV74_NOT_COMPOSED);
    REQUIRE(asked != NULL);
}

int main(void)
{
    for (uint32_t index = 0; index < sizeof noise; ++index)
        noise[index] = (uint8_t)((index * index + index) * 2654435761u >> 24);
    for (size_t index = 0; index < sizeof floats / sizeof *floats; ++index)
        floats[index] = ((float)noise[index] - 128) / 16;
    plain();
    frames();
    selection();
    pack();
    stages();
    ev74();
    return 0;
}
