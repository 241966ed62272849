/* The main program of a host: it reads cases from one file, runs each, and writes its memory to another.
 *
 * A case is an image of device memory, with a bound packet at PACKET_AT. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/entries.h"

#define PACKET_AT 64
#define REQUIRE(condition, ...) ((condition) ? (void)0 : (fprintf(stderr, __VA_ARGS__), exit(1)))

typedef struct {
    char entry[56];
    uint32_t packet_bytes, memory_bytes;
} test_case;

static void run_case(const test_case *test, uint8_t *memory);

static inline uint64_t field(const uint8_t *packet, size_t offset)
{
    uint64_t value;
    memcpy(&value, packet + offset, sizeof value);
    return value;
}

int main(int count, char **arguments)
{
    REQUIRE(count == 3, "usage: %s CASES RESULTS\n", arguments[0]);
    FILE *cases = fopen(arguments[1], "rb"), *results = fopen(arguments[2], "wb");
    REQUIRE(cases && results, "cannot open the files\n");
    for (test_case test; fread(&test, sizeof test, 1, cases) == 1;) {
        uint8_t *memory = malloc(test.memory_bytes);
        REQUIRE(memory && fread(memory, test.memory_bytes, 1, cases) == 1, "cannot read a case\n");
        run_case(&test, memory);
        fwrite(memory, test.memory_bytes, 1, results);
        free(memory);
    }
    return fclose(cases) | fclose(results);
}
