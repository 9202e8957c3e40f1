/* The part of llguidance's C API that the engine uses. Its wheel has no header, so the two structs
 * are laid out here as in LLGUIDANCE_SERIES, and the engine refuses a library of any other. */
#ifndef TOKDRAW_ENGINE_LLGUIDANCE_H
#define TOKDRAW_ENGINE_LLGUIDANCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define LLGUIDANCE_SERIES "llguidance@1.9."

typedef struct llg_tokenizer llg_tokenizer;
typedef struct llg_matcher llg_matcher;

typedef struct llg_tokenizer_spec {
    size_t size;
    uint32_t token_count, end_id;
    const uint32_t *lengths;
    const char *bytes; /* of every token; 0xff starts one that is not text */
    const char *tokenizer_json;
    bool tokenizer_needs_utf8;
    void (*tokenize)(void);
    bool has_no_tokenizer;
    const void *tokenize_data;
    const char *const *slices;
    const uint32_t *more_end_ids;
    uint32_t more_end_count;
} llg_tokenizer_spec;

typedef struct llg_matcher_spec {
    const llg_tokenizer *tokenizer;
    uint32_t buffer_log_level, stderr_log_level;
    bool may_fast_forward, may_backtrack;
    struct {
        size_t items_in_row;
        uint64_t initial_lexer_fuel, step_lexer_fuel;
        size_t step_items, lexer_states, symbols;
        bool precompute_large_lexemes, verbose_errors;
    } limits;
} llg_matcher_spec;

const char *llg_get_version(void);
llg_tokenizer *llg_new_tokenizer_v2(const llg_tokenizer_spec *spec, char *message, size_t room);

/* A matcher is never NULL. Once it has an error, it keeps it. The calls return 0 or -1. */
llg_matcher *llg_new_matcher(const llg_matcher_spec *spec, const char *kind, const char *text);
const char *llg_matcher_get_error(llg_matcher *matcher);
int32_t llg_matcher_compute_mask(llg_matcher *matcher);
const uint32_t *llg_matcher_get_mask(llg_matcher *matcher);
size_t llg_matcher_get_mask_byte_size(const llg_matcher *matcher);
int32_t llg_matcher_consume_token(llg_matcher *matcher, uint32_t token);
int32_t llg_matcher_rollback(llg_matcher *matcher, size_t count);

#endif
