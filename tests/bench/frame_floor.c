/* The floor for a resized frame: read the rows that it needs, write the output, and compute nothing. */
#include <stddef.h>
#include <stdint.h>

typedef uint8_t vec_u8 __attribute__((vector_size(VECTOR_BYTES), aligned(1), may_alias));
enum { LINE_BYTES = 64, VECTORS = LINE_BYTES / VECTOR_BYTES };

/* `spans` has an offset and a length, of a cache line or more, for each row. Each row is followed by its share of
 * the output, which is whole lines. */
static inline __attribute__((always_inline)) void move(const uint8_t *frame, const int64_t *spans, size_t rows,
                                                       uint8_t *output, size_t output_bytes, int prefetch) {
    const size_t lines = output_bytes / LINE_BYTES, share = (lines + rows - 1) / rows;
    vec_u8 seen[VECTORS] = {0};
    size_t line = 0;
    for (size_t row = 0; row < rows; ++row) {
        const uint8_t *from = frame + spans[2 * row], *next = frame + spans[row + 1 < rows ? 2 * row + 2 : 0];
        const size_t last = (size_t)spans[2 * row + 1] - LINE_BYTES;
        for (size_t at = 0; at < last; at += LINE_BYTES) {
            if (prefetch) __builtin_prefetch(next + at);
#pragma GCC unroll 4
            for (int i = 0; i < VECTORS; ++i) seen[i] ^= ((const vec_u8 *)(from + at))[i];
        }
#pragma GCC unroll 4
        for (int i = 0; i < VECTORS; ++i) seen[i] ^= ((const vec_u8 *)(from + last))[i];
        for (const size_t end = line + share < lines ? line + share : lines; line < end; ++line) {
#pragma GCC unroll 4
            for (int i = 0; i < VECTORS; ++i) ((vec_u8 *)(output + line * LINE_BYTES))[i] = seen[i];
        }
    }
}

__attribute__((visibility("default"))) void plain(const uint8_t *frame, const int64_t *spans, size_t rows,
                                                  uint8_t *output, size_t output_bytes) {
    move(frame, spans, rows, output, output_bytes, 0);
}

__attribute__((visibility("default"))) void prefetching(const uint8_t *frame, const int64_t *spans, size_t rows,
                                                        uint8_t *output, size_t output_bytes) {
    move(frame, spans, rows, output, output_bytes, 1);
}
