/* Runs each case on the model, after MUTANTS damaged copies of its packet. It prints each one's status.
 *
 * Every buffer is an allocation of exactly its size, so that a sanitizer sees the first byte too many. */

#include <stdbool.h>

#include "driver.h"
#include "model/job.h"

int test_model_run(struct tessgen_ev74_job *job);

static uint32_t below(uint32_t limit)
{
    static uint64_t state = 74;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (state >> 32) * limit >> 32;
}

/* Random bytes alone would seldom get past the first checks, so most changes are plausible ones. */
static void damage(uint8_t *packet, uint32_t bytes)
{
    static const uint32_t edges[] = {0, 1, 2, 3, 4, 15, 16, 17, 0x10000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF};
    uint32_t *words = (uint32_t *)packet, *word = &words[below(bytes / 4)], *other = &words[below(bytes / 4)];
    for (int tries = below(2) * 20; tries > 0 && !*word; --tries) /* most of a packet is unused axes */
        word = &words[below(bytes / 4)];
    const uint32_t old = *word;
    switch (below(7)) {
    case 0: packet[below(bytes)] = below(256); break;
    case 1: *word ^= 1u << below(32); break;
    case 2: *word = edges[below(sizeof edges / sizeof *edges)]; break;
    case 3: *word += below(9) - 4; break;
    case 4: *word = below(2) ? old * 2 : old / 2; break;
    case 5: *word = *other, *other = old; break;
    default: *word = word > words ? word[-1] : 0; break;
    }
}

static void *copy_of(const uint8_t *from, size_t bytes) { return memcpy(malloc(bytes), from, bytes); }

static bool holds(const struct tessgen_ev74_mapping *mapping, uint64_t address, uint64_t bytes)
{
    return address >= mapping->address && address + bytes <= (uint64_t)mapping->address + mapping->bytes;
}

static void run_once(const test_case *test, uint8_t *image, bool damaged)
{
    const uint8_t *original = image + PACKET_AT;
    const uint32_t bytes = damaged && below(30) == 0 ? 4 + below(test->packet_bytes) : test->packet_bytes;
    uint8_t *packet = copy_of(original, bytes);
    for (int changes = damaged ? 1 + below(3) : 0; changes > 0; --changes)
        damage(packet, bytes);

    struct tessgen_ev74_mapping mappings[3] = {[2] = {packet, PACKET_AT, bytes, false}};
    for (uint32_t side = 0; side < 2; ++side) {
        const uint32_t address = field(original, 24 + 8 * side), span = field(original, 48 + 8 * side);
        mappings[side] = (struct tessgen_ev74_mapping){copy_of(image + address, span), address, span, side};
    }
    struct tessgen_ev74_job job = {
        test->entry, PACKET_AT, bytes, mappings, 3,
        .deferred = below(2), .flush = true, .pitch_bits = below(2) ? 16 : 5, .local_bytes = 82 << 10,
    };
    const int status = test_model_run(&job);
    printf("%d\n", status);

    const struct tessgen_ev74_mapping *input = &mappings[0], *output = &mappings[1];
    REQUIRE(!memcmp(input->host, image + input->address, input->bytes), "the input was written\n");
    if (!damaged) {
        REQUIRE(status == 0, "status %d: %s\n", status, job.fault);
        memcpy(image + output->address, output->host, output->bytes);
    } else if (status == TESSGEN_EV74_FAULT) {
        /* An entry cannot know what is mapped, and does not compare regions. But if it accepts a packet,
         * the workers must stay inside the spans that the packet states. */
        const bool mapped = holds(input, field(packet, 24), field(packet, 48))
                            && holds(output, field(packet, 32), field(packet, 56));
        REQUIRE(!mapped || strstr(job.fault, "already written"), "accepted, and then: %s\n", job.fault);
    } else if (status) {
        REQUIRE(!memcmp(output->host, image + output->address, output->bytes), "refused, but written\n");
    }
    for (int i = 0; i < 3; ++i)
        free(mappings[i].host);
}

static void run_case(const test_case *test, uint8_t *image)
{
    for (int left = MUTANTS; left >= 0; --left)
        run_once(test, image, left > 0);
}
