/* Runs a kernel: its blocks one at a time, and a fibre for each of a block's threads. A thread runs
 * until it must wait, and then a random one that can go on takes over. */
#include "base/float_mode.h"
#include "fibre.h"
#include "shim.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_THREADS = 1024, WARP = 32 };

#if defined(__aarch64__)
enum { FLUSH_TO_ZERO = 1 << 24 };
#else
enum { FLUSH_TO_ZERO = 0x9FC0 };
#endif

/* Threads that wait for each other: a block or a warp. */
typedef struct meeting {
    uint32_t arrived, round;
    const char *site;
    /* Two rounds' worth, as a thread may arrive again before another has read its answer. */
    uint64_t values[2][WARP];
} meeting;

shim_index threadIdx, blockIdx;
extern char __start_shim_shared[], __stop_shim_shared[];

static const shim_kernel *running;
static fibre host, fibres[MOST_THREADS];
static uint32_t runnable[MOST_THREADS], runnable_count, finished_count;
static meeting block, warps[MOST_THREADS / WARP];
static uint64_t random_state;

static uint32_t random_below(uint32_t limit) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)((random_state >> 32) * limit >> 32);
}

static void abort_at(const char *fault, const char *site, const char *other_site) {
    fprintf(stderr, "CUDA shim: %s: %s %s\n", fault, site ? site : "",
            other_site ? other_site : "");
    abort();
}

/* A fibre may bring back the floating-point mode that it last had. */
static void set_float_mode(void) {
    tkd_float_mode_enter();
    if (shim.flush_to_zero) tkd_float_mode_leave(FLUSH_TO_ZERO);
}

static void give_way(fibre *self) {
    if (runnable_count == 0) {
        if (finished_count < running->threads) abort_at("threads wait for ever", block.site, NULL);
        fibre_switch(self, &host);
        return;
    }
    uint32_t choice = random_below(runnable_count);
    threadIdx.x = runnable[choice];
    runnable[choice] = runnable[--runnable_count];
    fibre_switch(self, &fibres[threadIdx.x]);
}

static void make_runnable(uint32_t first, uint32_t count) {
    for (uint32_t i = 0; i < count; i++) runnable[runnable_count++] = first + i;
}

/* Since the running thread last waited. */
static bool has_fenced, owes_fence;

void shim_fence(void) {
    has_fenced = true;
    owes_fence = false;
}

void shim_note_count(const void *address) {
    uintptr_t at = (uintptr_t)address;
    if (at >= (uintptr_t)__start_shim_shared && at < (uintptr_t)__stop_shim_shared) return;
    if (!has_fenced) abort_at("a count between blocks has no fence before it", NULL, NULL);
    owes_fence = true;
}

static void meet(meeting *group, uint32_t first, uint32_t count, const char *site) {
    if (owes_fence) abort_at("a count between blocks has no fence after it", site, NULL);
    has_fenced = false;
    if (group->arrived && group->site != site && strcmp(group->site, site) != 0) {
        abort_at("threads wait in different places", group->site, site);
    }
    group->site = site;
    if (++group->arrived == count) {
        group->arrived = 0;
        group->round ^= 1;
        make_runnable(first, count);
    }
    give_way(&fibres[threadIdx.x]);
}

int shim_barrier(int predicate, const char *site) {
    uint64_t *any = block.values[block.round];
    *any = (block.arrived && *any) || predicate;
    meet(&block, 0, running->threads, site);
    return (int)*any;
}

uint64_t shim_shuffle(uint32_t mask, uint64_t value, uint32_t from_lane, const char *site) {
    if (mask != UINT32_MAX) abort_at("only whole warps can shuffle", site, NULL);
    meeting *warp = &warps[threadIdx.x / WARP];
    uint64_t *values = warp->values[warp->round];
    values[threadIdx.x % WARP] = value;
    meet(warp, threadIdx.x / WARP * WARP, WARP, site);
    return values[from_lane];
}

static void run_threads(void) {
    for (;;) {
        set_float_mode();
        running->run(running);
        finished_count++;
        give_way(&fibres[threadIdx.x]);
    }
}

static void run_block(uint32_t index) {
    size_t shared_size = (uintptr_t)__stop_shim_shared - (uintptr_t)__start_shim_shared;
    memset(__start_shim_shared, (int)random_below(256), shared_size);
    blockIdx.x = index;
    finished_count = 0;
    make_runnable(0, running->threads);
    give_way(&host);
}

static uint32_t common_divisor(uint32_t a, uint32_t b) { return b ? common_divisor(b, a % b) : a; }

void shim_run_grid(const shim_kernel *kernel) {
    if (!running) {
        const char *seed = getenv("SHIM_SEED");
        random_state = seed ? strtoull(seed, NULL, 10) : 0;
    }
    running = kernel;
    for (uint32_t i = 0; i < kernel->threads; i++) {
        if (!fibres[i].stack) fibre_create(&fibres[i], run_threads);
    }
    /* A stride that shares no factor with the count reaches every block once. */
    uint32_t index = random_below(kernel->blocks), stride = 1 + random_below(kernel->blocks);
    while (common_divisor(stride, kernel->blocks) != 1) stride++;

    tkd_float_mode mode = tkd_float_mode_enter();
    for (uint32_t i = 0; i < kernel->blocks; i++) {
        index = (index + stride) % kernel->blocks;
        run_block(index);
    }
    tkd_float_mode_enter();
    tkd_float_mode_leave(mode);
}
