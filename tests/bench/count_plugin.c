/* A qemu plugin that counts executed AArch64 instructions, and those of them that use the vector unit. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Debian ships no header for qemu's plugin interface. */
extern void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t, void (*)(uint64_t, void *));
extern void qemu_plugin_register_vcpu_tb_exec_cb(void *, void (*)(unsigned, void *), int, void *);
extern void qemu_plugin_register_atexit_cb(uint64_t, void (*)(uint64_t, void *), void *);
extern size_t qemu_plugin_tb_n_insns(const void *);
extern void *qemu_plugin_tb_get_insn(const void *, size_t);
extern const void *qemu_plugin_insn_data(const void *);

int qemu_plugin_version = 1;
static uint64_t total, vector;

static void executed(unsigned cpu, void *counts)
{
    (void)cpu;
    total += (uintptr_t)counts & 0xFFFF;
    vector += (uintptr_t)counts >> 16;
}

static void translated(uint64_t id, void *block)
{
    (void)id;
    uintptr_t counts = qemu_plugin_tb_n_insns(block);
    for (size_t i = 0; i < qemu_plugin_tb_n_insns(block); ++i) {
        uint32_t word;
        memcpy(&word, qemu_plugin_insn_data(qemu_plugin_tb_get_insn(block, i)), sizeof word);
        /* Bits 27 and 26 are both set in SIMD and floating-point instructions, loads and stores included. */
        counts += (word >> 26 & 3) == 3 ? 1 << 16 : 0;
    }
    qemu_plugin_register_vcpu_tb_exec_cb(block, executed, 0, (void *)counts);
}

static void finished(uint64_t id, void *unused)
{
    (void)id, (void)unused;
    fprintf(stderr, "counted %" PRIu64 " %" PRIu64 "\n", total, vector);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
    (void)info, (void)argc, (void)argv;
    qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
    qemu_plugin_register_atexit_cb(id, finished, NULL);
    return 0;
}
