/* A logits file together with what NAME.json beside it says about its rows:
 *   {"prompts": [{"text", "ids"}, ...], "eos": [ids], "tokens": {"id": "text"}} */
#ifndef TOKDRAW_FORMATS_RECORDING_H
#define TOKDRAW_FORMATS_RECORDING_H

#include "formats/logits.h"
#include "formats/value.h"

typedef struct recorded_prompt {
    tkd_span text; /* NULL if unknown */
    const int32_t *ids;
    size_t id_count;
} recorded_prompt;

typedef struct recording {
    logits_table logits;
    recorded_prompt *prompts; /* one for each row, empty if unknown */
    tokdraw_vocab *vocab;     /* a token whose text is unknown has an empty one */
    tkd_arena arena;
} recording;

/* `vocab_size` is for padded rows; 0 takes the rows' length. Free it also after a failure. */
bool recording_read(const char *path, const char *tensor, size_t vocab_size, recording *out,
                    tokdraw_error *error);
void recording_free(recording *recorded);

/* `texts` is null, a list by id or an object {"id": text}, where a text is a string or a list of
 * byte values. `about` may have eos, special and drops_first_space. NULL on failure. */
tokdraw_vocab *vocab_from_json(size_t size, const tkd_value *texts, const tkd_value *about,
                               tkd_arena *arena, tokdraw_error *error);

#endif
