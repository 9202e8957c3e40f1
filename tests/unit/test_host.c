/* What a host may do around the library: set another float mode, end a row at a page's edge, or
 * fork. */
#include "rules/dtype.h"
#include "support/check.h"
#include "support/sampling.h"
#include "support/trial.h"

#include <fcntl.h>
#include <fenv.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
enum { FLUSH_BITS = 0x8040 };
static uint64_t get_control(void) { return _mm_getcsr() & ~0x3Fu; }
static void set_control(uint64_t bits) { _mm_setcsr((unsigned)bits); }
#elif defined(__aarch64__)
enum { FLUSH_BITS = 1 << 24 };
static uint64_t get_control(void) {
    uint64_t bits;
    __asm__ volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
}
static void set_control(uint64_t bits) { __asm__ volatile("msr fpcr, %0" : : "r"(bits)); }
#else
enum { FLUSH_BITS = 0 };
static uint64_t get_control(void) { return (uint64_t)fegetround(); }
static void set_control(uint64_t bits) { fesetround((int)bits); }
#endif

static int rounding;

static tokdraw_status sample_in_odd_mode(tokdraw_context *context, const tokdraw_batch *batch,
                                         tokdraw_error *error) {
    uint64_t usual = get_control();
    fesetround(rounding);
    set_control(get_control() | FLUSH_BITS);
    uint64_t odd = get_control();
    tokdraw_status status = tokdraw_sample(context, batch, error);
    uint64_t after = get_control();
    fesetround(FE_TONEAREST);
    set_control(usual);
    assert_int_equal(after, odd);
    return status;
}

TEST(rounding_and_flush_to_zero_change_nothing) {
    tokdraw_context *context = context_on(NULL, 1, true);
    for (uint64_t number = 0; number < 1500; number++) {
        rounding = (int[]){FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO}[number % 3];
        trial made;
        trial_begin(&made, number, 200);
        trial_check(&made, sample_in_odd_mode, context, number % 2);
        trial_end(&made);
    }
    tokdraw_context_free(context);
}

enum { ROOM = 1 << 16 }; /* a multiple of any page size */

/* Returns the end of ROOM usable bytes, at which reading faults. */
static unsigned char *map_guarded(void) {
    int zeros = open("/dev/zero", O_RDWR);
    unsigned char *start =
        mmap(NULL, 2 * (size_t)ROOM, PROT_READ | PROT_WRITE, MAP_PRIVATE, zeros, 0);
    assert_true(start != MAP_FAILED && close(zeros) == 0);
    assert_false(mprotect(start + ROOM, ROOM, PROT_NONE));
    return start + ROOM;
}

TEST(nothing_reads_past_a_row_or_a_mask) {
    unsigned char *row_end = map_guarded(), *mask_end = map_guarded();
    const char *tiers[MOST_TIERS];
    size_t tier_count = available_tiers(tiers);
    for (uint64_t number = 0; number < 1500; number++) {
        trial made;
        trial_begin(&made, number, 1100);
        trial guarded = made;
        size_t row_bytes = made.size * tkd_dtype_size(made.dtype), mask_bytes = 4 * made.mask_words;
        guarded.row = memcpy(row_end - row_bytes, made.row, row_bytes);
        if (made.mask) guarded.mask = memcpy(mask_end - mask_bytes, made.mask, mask_bytes);
        tokdraw_context *context = context_on(tiers[number % tier_count], 1, true);
        trial_check(&guarded, tokdraw_sample, context, true);
        trial_check(&guarded, tokdraw_sample, context, false);
        tokdraw_context_free(context);
        trial_end(&made);
    }
    assert_false(munmap(row_end - ROOM, 2 * (size_t)ROOM) ||
                 munmap(mask_end - ROOM, 2 * (size_t)ROOM));
}

enum { ROWS = 16, COLUMNS = 1000 };

/* Whether the context draws the wanted tokens and can be freed in a child, and in the child's child
 * for as many generations. */
static bool works_in_child(tokdraw_context *context, const tokdraw_batch *batch,
                           const tokdraw_result wanted[ROWS], int generations) {
    pid_t child = fork();
    if (child == 0) {
        alarm(60); /* a hang fails the test */
        memset(batch->results, 0, ROWS * sizeof *batch->results);
        bool right = tokdraw_sample(context, batch, NULL) == TOKDRAW_OK;
        for (size_t i = 0; i < ROWS; i++) right &= batch->results[i].token == wanted[i].token;
        if (generations > 1) right &= works_in_child(context, batch, wanted, generations - 1);
        tokdraw_context_free(context);
        _exit(!right);
    }
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

TEST(a_context_with_threads_survives_fork) {
    static float logits[ROWS][COLUMNS];
    tokdraw_sequence *sequence = sequence_with("{\"seed\": 1}", COLUMNS, NULL, 0);
    tokdraw_request requests[ROWS];
    for (size_t row = 0; row < ROWS; row++) {
        logits[row][row + 1] = 20;
        requests[row] = (tokdraw_request){.sequence = sequence, .row = row};
    }
    tokdraw_result results[ROWS], wanted[ROWS];
    tokdraw_batch batch = batch_of(logits, TOKDRAW_F32, ROWS, COLUMNS, requests, results, ROWS);
    tokdraw_context *context = context_on(NULL, 4, true);
    /* Straight after a batch, a worker that woke late may still hold the lock. */
    for (int round = 0; round < 10; round++) {
        assert_int_equal(tokdraw_sample(context, &batch, NULL), TOKDRAW_OK);
        assert_int_equal(results[ROWS - 1].token, ROWS);
        memcpy(wanted, results, sizeof wanted);
        assert_true(works_in_child(context, &batch, wanted, 2));
    }
    tokdraw_context_free(context);
    tokdraw_sequence_free(sequence);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rounding_and_flush_to_zero_change_nothing),
        cmocka_unit_test(nothing_reads_past_a_row_or_a_mask),
        cmocka_unit_test(a_context_with_threads_survives_fork),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
