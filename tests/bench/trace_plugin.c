/* A qemu plugin that traces the second call of a kernel: how often each instruction runs, and what it touches.
 * The program puts its buffers at fixed addresses, and stores to MARK before and after that call. */
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Debian ships no header for qemu's plugin interface. */
extern void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t, void (*)(uint64_t, void *));
extern void qemu_plugin_register_vcpu_tb_exec_cb(void *, void (*)(unsigned, void *), int, void *);
extern void qemu_plugin_register_vcpu_mem_cb(void *, void (*)(unsigned, uint32_t, uint64_t, void *), int, int, void *);
extern void qemu_plugin_register_atexit_cb(uint64_t, void (*)(uint64_t, void *), void *);
extern size_t qemu_plugin_tb_n_insns(const void *);
extern void *qemu_plugin_tb_get_insn(const void *, size_t);
extern const void *qemu_plugin_insn_data(const void *);
extern unsigned qemu_plugin_mem_size_shift(uint32_t);
extern bool qemu_plugin_mem_is_store(uint32_t);

int qemu_plugin_version = 1;

enum { MARK = 0x10, INPUT = 0x11, OUTPUT = 0x12 }; /* the high words of their addresses */
enum { OPEN_LINES = 8, STACK_BYTES = 8 << 20, LOADS_AND_STORES = 3 };

static struct block {
    struct block *next;
    uint64_t runs;
    size_t length;
    uint32_t words[];
} *blocks;

static struct line {
    uint64_t number, bytes; /* a bit for each that is written */
} open_lines[OPEN_LINES];   /* the latest first */

static bool tracing;
static uint64_t stack, read_bytes, written_bytes, reread_bytes, stack_bytes, lines, partial_lines;

static void close_line(struct line line)
{
    lines += line.bytes != 0;
    partial_lines += line.bytes != 0 && ~line.bytes != 0;
}

static void write_byte(uint64_t address)
{
    int at = 0;
    while (at < OPEN_LINES - 1 && open_lines[at].number != address / 64)
        ++at;
    struct line line = open_lines[at];
    if (line.number != address / 64)
        close_line(line), line = (struct line){address / 64, 0};
    memmove(open_lines + 1, open_lines, at * sizeof line);
    line.bytes |= (uint64_t)1 << address % 64;
    open_lines[0] = line;
}

static void accessed(unsigned cpu, uint32_t info, uint64_t address, void *unused)
{
    (void)cpu, (void)unused;
    stack = stack ? stack : address; /* a process begins by reading its arguments there */
    tracing ^= address >> 32 == MARK;
    if (!tracing)
        return;
    const unsigned size = 1u << qemu_plugin_mem_size_shift(info);
    if (address >> 32 == INPUT) {
        read_bytes += size;
    } else if (address >> 32 == OUTPUT && !qemu_plugin_mem_is_store(info)) {
        reread_bytes += size;
    } else if (address >> 32 == OUTPUT) {
        written_bytes += size;
        for (unsigned byte = 0; byte < size; ++byte)
            write_byte(address + byte);
    } else if (stack - address < STACK_BYTES) {
        stack_bytes += size;
    }
}

static void executed(unsigned cpu, void *block)
{
    (void)cpu;
    ((struct block *)block)->runs += tracing;
}

static void translated(uint64_t id, void *code)
{
    (void)id;
    const size_t length = qemu_plugin_tb_n_insns(code);
    struct block *block = calloc(1, sizeof *block + length * sizeof *block->words);
    block->next = blocks, block->length = length, blocks = block;
    for (size_t i = 0; i < length; ++i) {
        void *instruction = qemu_plugin_tb_get_insn(code, i);
        memcpy(&block->words[i], qemu_plugin_insn_data(instruction), sizeof *block->words);
        qemu_plugin_register_vcpu_mem_cb(instruction, accessed, 0, LOADS_AND_STORES, NULL);
    }
    qemu_plugin_register_vcpu_tb_exec_cb(code, executed, 0, block);
}

static void finished(uint64_t id, void *unused)
{
    (void)id, (void)unused;
    for (int at = 0; at < OPEN_LINES; ++at)
        close_line(open_lines[at]);
    fprintf(stderr, "%" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 " %" PRIu64 "\n",
            read_bytes, written_bytes, reread_bytes, stack_bytes, lines, partial_lines);
    for (const struct block *block = blocks; block; block = block->next) {
        for (size_t i = 0; block->runs && i < block->length; ++i)
            fprintf(stderr, "%" PRIu32 " %" PRIu64 "\n", block->words[i], block->runs);
    }
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
    (void)info, (void)argc, (void)argv;
    qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
    qemu_plugin_register_atexit_cb(id, finished, NULL);
    return 0;
}
