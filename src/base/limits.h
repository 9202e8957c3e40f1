/* The documented limits. Past one, a call fails at once with TOKDRAW_LIMIT. */
#ifndef TKD_BASE_LIMITS_H
#define TKD_BASE_LIMITS_H

enum {
    TKD_MAX_VOCAB = 1 << 22, /* so that a sum of 2^40 weights fits in 63 bits */
    TKD_MAX_HISTORY = 1 << 24,
    TKD_MAX_BATCH = 1 << 16,
    TKD_MAX_LIST_BYTES = 1 << 20, /* each of: stop strings, choices, breakers, bad words */
    TKD_MAX_PHRASE_BYTES = 1024,  /* one banned string, since each step reads what is held back */
    TKD_MAX_MARK_CONTEXT = 1024,
    TKD_MAX_PRESET_BYTES = 1 << 24,
    TKD_MAX_NESTING = 64,
    TKD_MAX_THREADS = 256
};

#endif
