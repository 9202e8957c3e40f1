#include "base/system.h"

#include <stdlib.h>
#include <time.h>
#ifdef __APPLE__
#include <sys/random.h>
#else
#include <unistd.h>
#endif

uint64_t tkd_random_bits(const void *address) {
    struct timespec now = {0};
#ifdef _WIN32
    unsigned high, low;
    if (rand_s(&high) == 0 && rand_s(&low) == 0) return (uint64_t)high << 32 | low;
    now.tv_sec = time(NULL);
    now.tv_nsec = clock();
#else
    uint64_t bits;
    if (getentropy(&bits, sizeof bits) == 0) return bits;
    clock_gettime(CLOCK_REALTIME, &now);
#endif
    const uint64_t odd = 0x9E3779B97F4A7C15; /* carries every bit into the high ones */
    return (((uintptr_t)address * odd + (uint64_t)now.tv_sec) * odd + (uint64_t)now.tv_nsec) * odd;
}
