/* What the library asks of the system, besides memory and cpu/pool.c's threads. */
#ifndef TKD_BASE_SYSTEM_H
#define TKD_BASE_SYSTEM_H

#include "base/compat.h"

#include <stdint.h>

/* Unpredictable bits. If a sandbox refuses them, they come from the time and this address. */
uint64_t tkd_random_bits(const void *address);

/* Calls `function` the first time that any thread gets here, and returns only after it has run. */
#ifdef TOKDRAW_NO_THREADS
#include <stdatomic.h>
/* The host may still have threads of its own. */
#define TKD_ONCE(function)                                                                         \
    do {                                                                                           \
        static atomic_bool begun, ended;                                                           \
        if (!ended && !atomic_exchange(&begun, 1)) function(), ended = 1;                          \
        while (!ended) continue;                                                                   \
    } while (0)
#else
#include <pthread.h>
#define TKD_ONCE(function)                                                                         \
    do {                                                                                           \
        static pthread_once_t once = PTHREAD_ONCE_INIT;                                            \
        pthread_once(&once, function);                                                             \
    } while (0)
#endif

#endif
