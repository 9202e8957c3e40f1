/* tokdraw: a language model's logits in, its next token out.
 *
 * A tokdraw_params collects settings. Compiled against a tokdraw_vocab it becomes a
 * tokdraw_sampler, which starts one tokdraw_sequence for each generation. A tokdraw_context holds
 * the scratch memory. Each step is tokdraw_sample, which reads the sequence, then tokdraw_accept,
 * which advances it.
 *
 * These hold for every call unless its comment says otherwise:
 *
 *   Threads    A const argument may be shared between threads. Any other is the call's alone.
 *              Logits or masks that change during a call are a data race: it may crash or hang.
 *   Ownership  Arguments are copied or only read during the call. What a _new or _clone call
 *              returns is the caller's to _free, in any order. Every _free takes NULL.
 *   NULL       A call that takes a tokdraw_error refuses a NULL object with TOKDRAW_BAD_INPUT. The
 *              others need valid objects. An array may be NULL when its count is 0.
 *   Errors     `error` may be NULL, and is written only on failure. A failed call leaves its
 *              arguments as they were. A constructor that fails returns NULL.
 *   Structs    Start from the _INIT macro, which records the struct's size, or from zero if there
 *              is none. Structs grow only at their end, and zero is every field's default.
 *
 * The library never aborts, prints, or starts a thread unasked. Its results do not depend on the
 * locale, the rounding mode or flush-to-zero. */
#ifndef TOKDRAW_H
#define TOKDRAW_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef TOKDRAW_API
#if defined(_WIN32) && defined(TOKDRAW_BUILD_DLL)
#define TOKDRAW_API __declspec(dllexport)
#elif defined(__GNUC__) && !defined(_WIN32)
#define TOKDRAW_API __attribute__((visibility("default")))
#else
#define TOKDRAW_API
#endif
#endif

#define TOKDRAW_VERSION "0.1.0"

/* Equal results versions give equal tokens for equal logits, parameters, history and seed. */
#define TOKDRAW_RESULTS_VERSION 1

/* The linked library's TOKDRAW_VERSION, a static string, and its TOKDRAW_RESULTS_VERSION. */
TOKDRAW_API const char *tokdraw_version(void);
TOKDRAW_API uint32_t tokdraw_results_version(void);

/* ---- Errors --------------------------------------------------------------------------------- */

typedef enum tokdraw_status {
    TOKDRAW_OK = 0,
    TOKDRAW_BAD_PARAMETER = 1,    /* a setting's name or value */
    TOKDRAW_BAD_INPUT = 2,        /* any other argument */
    TOKDRAW_NAN_LOGITS = 3,       /* the row holds a NaN, and `nan` is "error" */
    TOKDRAW_NO_TOKEN_ALLOWED = 4, /* every token of the row is banned */
    TOKDRAW_LIMIT = 5,            /* past a documented limit */
    TOKDRAW_NO_MEMORY = 6,
    TOKDRAW_FINISHED = 7,     /* the sequence has finished, so no token was drawn or accepted */
    TOKDRAW_STALE_RESULT = 8, /* the result was drawn for another state of the sequence */
    TOKDRAW_UNAVAILABLE = 9,  /* this machine lacks the instruction set, thread or device */
    /* The caller has not done what it declared with tokdraw_params_declare. */
    TOKDRAW_CALLER_MUST_ACT = 10
} tokdraw_status;

/* Needs no initialising and never grows. The message is terminated UTF-8. */
typedef struct tokdraw_error {
    tokdraw_status code;
    char message[508];
} tokdraw_error;

/* A static name such as "bad_parameter", or "unknown". */
TOKDRAW_API const char *tokdraw_status_name(tokdraw_status status);

/* ---- Parameters ----------------------------------------------------------------------------- */

/* A builder for settings. With nothing set, tokdraw samples the plain softmax. */
typedef struct tokdraw_params tokdraw_params;

/* `dialect` gives names and values the meaning that they have in another engine, such as "vllm".
 * NULL is tokdraw's own meaning, or that of the first preset loaded that implies a dialect. */
TOKDRAW_API tokdraw_params *tokdraw_params_new(const char *dialect, tokdraw_error *error);
TOKDRAW_API void tokdraw_params_free(tokdraw_params *params);

/* The setters take a parameter's name or a synonym, and check the name and the value's type.
 * Ranges and combinations are checked by tokdraw_sampler_new. Booleans are the integers 0 and 1. */
TOKDRAW_API tokdraw_status tokdraw_params_set_number(tokdraw_params *params, const char *name,
                                                     double value, tokdraw_error *error);
TOKDRAW_API tokdraw_status tokdraw_params_set_integer(tokdraw_params *params, const char *name,
                                                      int64_t value, tokdraw_error *error);
TOKDRAW_API tokdraw_status tokdraw_params_set_ids(tokdraw_params *params, const char *name,
                                                  const int32_t *ids, size_t count,
                                                  tokdraw_error *error);
TOKDRAW_API tokdraw_status tokdraw_params_set_strings(tokdraw_params *params, const char *name,
                                                      const char *const *strings, size_t count,
                                                      tokdraw_error *error);

/* Sets a value as a person types it: "0.9", "true", "1,2,3", "top_k,top_p", "5=-1.5,9=2", or JSON
 * for a nested one. For `stop` and `choices` the text is one string, taken as it is. */
TOKDRAW_API tokdraw_status tokdraw_params_set_text(tokdraw_params *params, const char *name,
                                                   const char *text, tokdraw_error *error);

/* Sets a value from `length` bytes of JSON, in which Infinity, -Infinity and NaN are numbers. With
 * a NULL name the JSON is an object, and each member is set. */
TOKDRAW_API tokdraw_status tokdraw_params_set_json(tokdraw_params *params, const char *name,
                                                   const char *json, size_t length,
                                                   tokdraw_error *error);

/* Some rules need an engine's help. Until the engine declares that it gives it, they are refused by
 * name, or in a preset skipped with a warning. */
enum {
    TOKDRAW_CAN_HEAL = 1,      /* token_healing: it calls tokdraw_sequence_heal */
    TOKDRAW_CAN_BACKTRACK = 2, /* banned_strings: it heeds tokdraw_sequence_info.must_backtrack */
    TOKDRAW_CAN_SEARCH_BEAMS = 4, /* num_beams: it heeds tokdraw_sampler_beams */
    /* It copies settings through the report's "params" and shows that to nobody. So a watermark's
     * keys stand there, where otherwise a word stands that is refused when it is loaded. */
    TOKDRAW_CAN_GUARD_KEYS = 8
};
TOKDRAW_API void tokdraw_params_declare(tokdraw_params *params, uint32_t abilities);

/* Starts a new source of settings, named `label` in reports. Two synonyms that disagree within one
 * source are an error; a later source overrides an earlier one. */
TOKDRAW_API tokdraw_status tokdraw_params_begin_source(tokdraw_params *params, const char *label,
                                                       tokdraw_error *error);

/* Loads a preset, JSON or an Ollama Modelfile, as a source of its own. Convert YAML to JSON first.
 * `file_name` (may be NULL) labels it and helps to tell its kind; no file is opened. Keys that
 * cannot be used become warnings. */
TOKDRAW_API tokdraw_status tokdraw_params_load_preset(tokdraw_params *params, const char *file_name,
                                                      const char *text, size_t length,
                                                      tokdraw_error *error);

/* Checks all that needs no vocabulary, and returns JSON that says what the settings became:
 *   {"dialect": name or null,
 *    "settings": [{"name", "value", "source", "given_as"}, ...],
 *    "order": [the stages that run], "warnings": [...],
 *    "params": {the same meaning as plain parameters, with no dialect}}
 * Any top_k above 0 counts as on here, though a sampler with a smaller vocabulary has it off.
 * The text belongs to `params` until the next call on it. NULL on failure. */
TOKDRAW_API const char *tokdraw_params_report(tokdraw_params *params, tokdraw_error *error);

/* One row of the parameter table. Every field is a static string, "" where it does not apply. */
typedef struct tokdraw_param_info {
    size_t size;
    const char *name;
    /* "number", "integer", "boolean", "keyword", "ids", "strings", "bias", "id_lists",
     * "sequence_bias", "breakers", "order", "key", "keys", "pair" or "object" */
    const char *type;
    const char *group;         /* a heading for help text */
    const char *default_value; /* JSON */
    const char *off_value;     /* JSON */
    const char *range;         /* in words, such as "0 to 1" */
    const char *synonyms;      /* separated by spaces */
    const char *help;
} tokdraw_param_info;

/* The table's rows and the dialects' names, from index 0; NULL past the last. Both are static. */
TOKDRAW_API const tokdraw_param_info *tokdraw_param_at(size_t index);
TOKDRAW_API const char *tokdraw_dialect_at(size_t index);

/* ---- Vocabulary ----------------------------------------------------------------------------- */

/* Immutable. A sampler keeps its vocabulary alive. */
typedef struct tokdraw_vocab tokdraw_vocab;

typedef struct tokdraw_vocab_spec {
    size_t size;
    size_t token_count;
    const int32_t *end_ids; /* tokens that finish a generation */
    size_t end_count;
    const int32_t *special_ids; /* tokens that the text hides */
    size_t special_count;
    /* Each token's bytes, or NULL. Text, `stop`, `choices` and string breakers need them. */
    const char *const *texts;
    const size_t *text_lengths; /* NULL if the texts are terminated */
    /* The decoder drops a space that starts a text, as SentencePiece's and WordPiece's do. So then
     * does a fresh text (see `fresh_text`), and each of `choices` may begin with a space. */
    bool drops_first_space;
} tokdraw_vocab_spec;
/* clang-format off */
#define TOKDRAW_VOCAB_SPEC_INIT {sizeof(tokdraw_vocab_spec), 0, NULL, 0, NULL, 0, NULL, NULL, false}
/* clang-format on */

TOKDRAW_API tokdraw_vocab *tokdraw_vocab_new(const tokdraw_vocab_spec *spec, tokdraw_error *error);
TOKDRAW_API void tokdraw_vocab_free(tokdraw_vocab *vocab);
TOKDRAW_API size_t tokdraw_vocab_size(const tokdraw_vocab *vocab);

/* A token's bytes, not terminated, owned by the vocabulary. NULL and a length of 0 if it has no
 * texts or no such token. */
TOKDRAW_API const char *tokdraw_vocab_text(const tokdraw_vocab *vocab, int32_t token,
                                           size_t *length);

/* ---- Sampler -------------------------------------------------------------------------------- */

/* Settings validated and compiled against a vocabulary. Immutable. A sequence keeps its sampler
 * alive. */
typedef struct tokdraw_sampler tokdraw_sampler;

TOKDRAW_API tokdraw_sampler *tokdraw_sampler_new(const tokdraw_params *params,
                                                 const tokdraw_vocab *vocab, tokdraw_error *error);
TOKDRAW_API void tokdraw_sampler_free(tokdraw_sampler *sampler);

/* Warnings to pass on to the user, from index 0; NULL past the last. Owned by the sampler. */
TOKDRAW_API const char *tokdraw_sampler_warning(const tokdraw_sampler *sampler, size_t index);

/* True if the seed cannot change the token. */
TOKDRAW_API bool tokdraw_sampler_is_greedy(const tokdraw_sampler *sampler);

/* `num_beams`, or 1. Above 1, tokens come from a tokdraw_beams and not from tokdraw_sample. */
TOKDRAW_API int32_t tokdraw_sampler_beams(const tokdraw_sampler *sampler);

/* The room that tokdraw_request.top_logprobs needs, or -1 if log-probabilities are off. */
TOKDRAW_API int32_t tokdraw_sampler_top_logprobs(const tokdraw_sampler *sampler);

/* ---- Sequence ------------------------------------------------------------------------------- */

/* One generation: its seed, history, text and stop state. */
typedef struct tokdraw_sequence tokdraw_sequence;

typedef enum tokdraw_finish_reason {
    TOKDRAW_FINISH_NONE = 0,
    TOKDRAW_FINISH_STOP = 1,      /* an end token, a stop id, a stop string or a whole choice */
    TOKDRAW_FINISH_LENGTH = 2,    /* max_tokens */
    TOKDRAW_FINISH_CALLER = 3,    /* tokdraw_finish */
    TOKDRAW_FINISH_REPETITION = 4 /* repetition_detection */
} tokdraw_finish_reason;

/* A prompt id outside the vocabulary counts as a position and takes part in no edit. */
TOKDRAW_API tokdraw_sequence *tokdraw_sequence_new(const tokdraw_sampler *sampler,
                                                   const int32_t *prompt, size_t count,
                                                   tokdraw_error *error);

/* A full copy. With another choice index it draws independently from here on. */
TOKDRAW_API tokdraw_sequence *tokdraw_sequence_clone(const tokdraw_sequence *sequence,
                                                     uint32_t choice_index, tokdraw_error *error);
TOKDRAW_API void tokdraw_sequence_free(tokdraw_sequence *sequence);

/* For a prompt that arrives in pieces. Refused once a token has been accepted in this turn. */
TOKDRAW_API tokdraw_status tokdraw_sequence_append_prompt(tokdraw_sequence *sequence,
                                                          const int32_t *tokens, size_t count,
                                                          tokdraw_error *error);

/* With `token_healing`, takes the last `*removed` tokens off the whole prompt, and has the output
 * begin with their bytes, which stay out of its text. Without it, or a second time, it removes
 * none. */
TOKDRAW_API tokdraw_status tokdraw_sequence_heal(tokdraw_sequence *sequence, size_t *removed,
                                                 tokdraw_error *error);

/* Starts a chat's next turn: the output joins the prompt, and these tokens follow it. The text, the
 * finish and the limits on length start afresh. The seed, position and adaptive state carry on. */
TOKDRAW_API tokdraw_status tokdraw_sequence_next_turn(tokdraw_sequence *sequence,
                                                      const int32_t *tokens, size_t count,
                                                      tokdraw_error *error);

/* Goes on as if the sequence had had this sampler all along, also after a rollback. But it keeps
 * its seed, and its adaptive state unless the kind of draw changes, and a `stop`, `choices` or
 * `banned_strings` that differs looks only at tokens from here on. The vocabulary must be equal.
 * Once there is output, so must `skip_special_tokens`, `fresh_text` and `position_offset`. A finish
 * by length is judged again; after any other this fails with TOKDRAW_FINISHED. */
TOKDRAW_API tokdraw_status tokdraw_sequence_set_sampler(tokdraw_sequence *sequence,
                                                        const tokdraw_sampler *sampler,
                                                        tokdraw_error *error);

/* Returns the size of the sequence as bytes, and writes them if `capacity` is enough. They hold the
 * tokens in the clear but not the sampler, and open on any machine and in any later release. */
TOKDRAW_API size_t tokdraw_sequence_save(const tokdraw_sequence *sequence, void *bytes,
                                         size_t capacity);

/* A sequence whose draws and rollbacks equal the saved one's. Bytes that are damaged, or were saved
 * with another vocabulary or other settings, are TOKDRAW_BAD_INPUT. The settings may differ in
 * `seed`, `choice_index`, a watermark's keys and the log-probabilities that they ask for. */
TOKDRAW_API tokdraw_sequence *tokdraw_sequence_restore(const tokdraw_sampler *sampler,
                                                       const void *bytes, size_t length,
                                                       tokdraw_error *error);

/* Replaces the sampler's `seed` and `choice_index`, so one sampler can serve many requests. It also
 * forgets the noise of every tokdraw_backtrack. */
TOKDRAW_API void tokdraw_sequence_set_seed(tokdraw_sequence *sequence, uint64_t seed,
                                           uint32_t choice_index);

/* Sets tokdraw_sequence_info.adaptive. */
TOKDRAW_API tokdraw_status tokdraw_sequence_set_adaptive(tokdraw_sequence *sequence,
                                                         const double adaptive[2],
                                                         tokdraw_error *error);

/* A view of a sequence. Its pointers hold until the sequence next changes. */
typedef struct tokdraw_sequence_info {
    size_t size;
    uint64_t seed; /* the one in use, also when the system chose it */
    uint32_t choice_index;
    uint64_t position; /* position_offset + prompt tokens + accepted tokens */
    const int32_t *prompt;
    size_t prompt_count;
    const int32_t *output; /* the accepted tokens */
    size_t output_count;
    /* The text that is safe to show: valid UTF-8, not terminated, never NULL. Accepting only adds
     * to it, so a delta is what lies past the length last seen. */
    const char *text;
    size_t text_length;
    tokdraw_finish_reason finish_reason;
    int32_t stop_token;      /* the one of stop_token_ids that finished it, or -1 */
    const char *stop_string; /* the stop or banned string that finished it, or NULL */
    size_t stop_string_length;
    double adaptive[2];    /* mirostat's mu and 0; adaptive-p's weighted sum and total weight */
    bool seed_from_system; /* no seed was given or set */
    /* If not 0, the output has completed one of `banned_strings`: call tokdraw_backtrack with this
     * count, and give the row of that position again. The text shows none of those tokens. */
    size_t must_backtrack;
} tokdraw_sequence_info;
/* clang-format off */
#define TOKDRAW_SEQUENCE_INFO_INIT \
    {sizeof(tokdraw_sequence_info), 0, 0, 0, NULL, 0, NULL, 0, NULL, 0, TOKDRAW_FINISH_NONE, 0, \
     NULL, 0, {0, 0}, false, 0}
/* clang-format on */

TOKDRAW_API void tokdraw_sequence_get_info(const tokdraw_sequence *sequence,
                                           tokdraw_sequence_info *info);

/* The byte of the info's text at which output token `index` starts; for a token that starts within
 * a character, that character's. The text's length if the token is held back, cut off or absent. */
TOKDRAW_API size_t tokdraw_sequence_text_offset(const tokdraw_sequence *sequence, size_t index);

/* ---- Context -------------------------------------------------------------------------------- */

/* Scratch memory and worker threads. It grows to the largest row and the longest list of edits
 * that it has seen, and then sampling does not allocate. Nothing about a context changes a token.
 * After a fork the child may use and free a context that was idle; it samples on one thread. */
typedef struct tokdraw_context tokdraw_context;

typedef struct tokdraw_context_spec {
    size_t size;
    /* "scalar", "avx2", "avx512", "neon" or "simd128". NULL takes the environment's TOKDRAW_ISA if
     * that is set, else the best that the CPU has. */
    const char *isa;
    uint32_t threads;  /* that share a batch's rows, the caller's included; 0 means 1 */
    bool no_shortcuts; /* work out every cut in full: slower, for testing */
} tokdraw_context_spec;
/* clang-format off */
#define TOKDRAW_CONTEXT_SPEC_INIT {sizeof(tokdraw_context_spec), NULL, 0, false}
/* clang-format on */

/* `spec` may be NULL. */
TOKDRAW_API tokdraw_context *tokdraw_context_new(const tokdraw_context_spec *spec,
                                                 tokdraw_error *error);
TOKDRAW_API void tokdraw_context_free(tokdraw_context *context);

/* The instruction set in use, a static string. */
TOKDRAW_API const char *tokdraw_context_isa(const tokdraw_context *context);

/* ---- Sampling ------------------------------------------------------------------------------- */

typedef enum tokdraw_dtype { TOKDRAW_F32 = 0, TOKDRAW_F16 = 1, TOKDRAW_BF16 = 2 } tokdraw_dtype;

/* Never grows. */
typedef struct tokdraw_logprob {
    int32_t token;
    float logprob;
} tokdraw_logprob;

/* Adds a finite bias to a token's logit, or with -INFINITY bans it. Never grows. */
typedef struct tokdraw_edit {
    int32_t token;
    float bias;
} tokdraw_edit;

typedef enum tokdraw_trace_kind {
    TOKDRAW_TRACE_INPUT = 0, /* the row as it was given */
    TOKDRAW_TRACE_EDIT = 1,
    TOKDRAW_TRACE_STAGE = 2 /* mirostat, adaptive-p and a watermark too */
} tokdraw_trace_kind;

/* The distribution after one edit or stage. Valid during the callback. */
typedef struct tokdraw_trace_step {
    size_t size;
    tokdraw_trace_kind kind;
    const char *name; /* "input", "edits", "mask", or the rule's, such as "top_p"; static */
    size_t changed;   /* tokens that an edit moved or banned, or that a stage removed */
    size_t survivors;
    double mass_kept;      /* the survivors' probability before this step */
    double entropy;        /* in nats */
    const float *logprobs; /* one for each token; -inf for the dead */
} tokdraw_trace_step;

/* Called in order, on whichever of the context's threads has the row. It must not use the context.
 */
typedef void tokdraw_trace_fn(const tokdraw_trace_step *step, void *data);

/* What to sample from one row. Only `sequence` is required. The outputs cost time, so ask only for
 * those that you need. */
typedef struct tokdraw_request {
    const tokdraw_sequence *sequence;
    size_t row; /* of the batch's logits */
    /* Token i is allowed if bit i % 32 of word i / 32 is set. Tokens past the mask are banned. */
    const uint32_t *mask;
    size_t mask_words;
    /* Outputs with one entry for each token of the vocabulary: the distribution drawn from, and its
     * logarithm, which is finite for exactly the survivors and serves as processed logits. */
    float *probs;
    float *logprobs;
    /* Output, best first, with room for tokdraw_sampler_top_logprobs entries. */
    tokdraw_logprob *top_logprobs;
    /* The caller sets each token, and gets its log-probability under `logprobs_mode`, even from a
     * sequence that has finished. */
    tokdraw_logprob *queries;
    size_t query_count;
    bool statistics; /* fill the result's survivors and entropy */
    tokdraw_trace_fn *trace;
    void *trace_data;
    /* For this step only. The token is the one that a row with these edits would give, but raw
     * log-probabilities stay those of the row as it is. */
    const tokdraw_edit *edits;
    size_t edit_count;
    /* Output, one for each query: the token's rank from 1, or 0 if it has no probability. */
    uint32_t *query_ranks;
    /* Output: the survivors, best first, with their log-probabilities in the distribution drawn
     * from. As many as fit are written, and the result's `survivors` says how many there are. */
    tokdraw_logprob *kept;
    size_t kept_capacity;
    /* Gives the outputs and a token of -1, also for a sequence that has finished. */
    bool no_draw;
} tokdraw_request;

/* Written whole by the library, so it needs no initialising. */
typedef struct tokdraw_result {
    size_t size;
    tokdraw_status status;
    int32_t token;      /* -1 if the row failed, or with `no_draw` */
    float logprob;      /* the token's, if the sampler has `top_logprobs` on; else NaN */
    uint32_t top_count; /* entries written to the request's top_logprobs */
    uint32_t survivors; /* 0 without `statistics` or `kept` */
    bool xtc_fired;     /* XTC removed a token */
    double entropy;     /* NaN without `statistics` */
    uint64_t position;  /* the sequence's when this was drawn */
    uint64_t stamp;     /* for tokdraw_accept: the state that this was drawn for, */
    double adaptive[2]; /* and the adaptive state that follows it */
} tokdraw_result;

typedef struct tokdraw_batch {
    size_t size;
    size_t request_stride;
    size_t result_stride;
    /* Read-only, at any alignment. Columns past the vocabulary's size are padding and never read.
     */
    const void *logits;
    tokdraw_dtype dtype;
    size_t rows;
    size_t columns;
    size_t row_stride; /* in bytes; 0 for packed rows */
    /* Requests may share a row or a sequence, and may differ in sampler and vocabulary. */
    size_t count;
    const tokdraw_request *requests;
    tokdraw_result *results;
} tokdraw_batch;
/* clang-format off */
#define TOKDRAW_BATCH_INIT \
    {sizeof(tokdraw_batch), sizeof(tokdraw_request), sizeof(tokdraw_result), NULL, TOKDRAW_F32, \
     0, 0, 0, 0, NULL, NULL}
/* clang-format on */

/* Draws a token for each request and changes no sequence. A row fails alone: each result has its
 * own status, and the call returns that of the first failure. If the batch itself is malformed,
 * every result that can be written says so. */
TOKDRAW_API tokdraw_status tokdraw_sample(tokdraw_context *context, const tokdraw_batch *batch,
                                          tokdraw_error *error);

/* Advances the sequence by any token of the vocabulary, drawn or not, and applies the stop rules.
 * `result` may be NULL. Mirostat and adaptive-p move only when it is given and holds this token. */
TOKDRAW_API tokdraw_status tokdraw_accept(tokdraw_sequence *sequence, int32_t token,
                                          const tokdraw_result *result, tokdraw_error *error);

/* Samples one row of `columns` f32 logits and accepts the token. Returns it, or -1 on failure,
 * which includes TOKDRAW_FINISHED. */
TOKDRAW_API int32_t tokdraw_next(tokdraw_context *context, tokdraw_sequence *sequence,
                                 const float *logits, size_t columns, tokdraw_error *error);

/* Takes back the last `count` accepted tokens and all that they did, a finish included. With a
 * count of 0 it takes back only a tokdraw_finish. */
TOKDRAW_API tokdraw_status tokdraw_rollback(tokdraw_sequence *sequence, size_t count,
                                            tokdraw_error *error);

/* The same, but the positions from there on get fresh noise. After a rollback the same logits give
 * the same tokens again, so use this to try again because of what was drawn. */
TOKDRAW_API tokdraw_status tokdraw_backtrack(tokdraw_sequence *sequence, size_t count,
                                             tokdraw_error *error);

/* Finishes the sequence for the caller's own reason and releases the text held back. Does nothing
 * if it has finished already. */
TOKDRAW_API void tokdraw_finish(tokdraw_sequence *sequence);

/* ---- Beam search ---------------------------------------------------------------------------- */

/* A search under a sequence's own settings: `num_beams`, and every edit, mask and stop rule. */
typedef struct tokdraw_beams tokdraw_beams;

/* Valid until the next step. Never grows. */
typedef struct tokdraw_beam {
    const tokdraw_sequence *sequence;
    uint32_t parent; /* its index among the live beams before its last token, for the KV cache */
    int32_t token;   /* its last; -1 before the first step */
    double logprob;  /* the sum over its tokens */
    /* What ranks it: that sum, under the length penalty once it has finished; with `sample_beams`,
     * its Gumbel value. */
    double score;
} tokdraw_beam;

/* Starts with one beam, a copy of `start`. */
TOKDRAW_API tokdraw_beams *tokdraw_beams_new(const tokdraw_sequence *start, tokdraw_error *error);
TOKDRAW_API void tokdraw_beams_free(tokdraw_beams *beams);

/* Adds a token to the beams. The batch has a request for each live beam, in order, of which only
 * the row, mask and edits are read; the results get only a status. A beam that has no token allowed
 * dies, and the call fails only if that leaves nothing at all. */
TOKDRAW_API tokdraw_status tokdraw_beams_step(tokdraw_context *context, tokdraw_beams *beams,
                                              const tokdraw_batch *batch, tokdraw_error *error);

/* Each is at most `num_beams`, best first. The search is over when none is live. */
TOKDRAW_API const tokdraw_beam *tokdraw_beams_live(const tokdraw_beams *beams, size_t *count);
TOKDRAW_API const tokdraw_beam *tokdraw_beams_finished(const tokdraw_beams *beams, size_t *count);

/* ---- Speculative decoding and guidance ------------------------------------------------------ */

typedef struct tokdraw_drafts {
    size_t size;
    const int32_t *tokens;
    size_t count;
    /* NULL verifies by matching, which gives exactly the tokens of plain decoding. Otherwise the
     * drafter's distributions, `count` packed rows of the vocabulary's size, for the ratio test
     * (rejection sampling), which keeps the distribution but not the tokens. */
    const float *probs;
    /* For the ratio test: the drafter's position at the first draft (tokdraw_result.position). It
     * must equal the sequence's, as a shared seed at another position would bias the output. */
    uint64_t position;
} tokdraw_drafts;
/* clang-format off */
#define TOKDRAW_DRAFTS_INIT {sizeof(tokdraw_drafts), NULL, 0, NULL, 0}
/* clang-format on */

/* Verifies drafts against a batch of drafts->count + 1 requests, whose `sequence` fields are not
 * read. Accepts the drafts that pass and then one drawn token, or fewer at a finish or a banned
 * string. The first
 * `*accepted` results hold them. On failure the sequence is as it was. */
TOKDRAW_API tokdraw_status tokdraw_verify(tokdraw_context *context, tokdraw_sequence *sequence,
                                          const tokdraw_batch *batch, const tokdraw_drafts *drafts,
                                          size_t *accepted, tokdraw_error *error);

/* Classifier-free guidance: writes uncond + scale * (cond - uncond) over the log-softmax of two
 * rows of `count` logits, and cond where either is infinite. A NaN stays a NaN, for the sampler's
 * `nan` policy. With f32 rows, `guided` may be one of them. */
TOKDRAW_API tokdraw_status tokdraw_guide(tokdraw_context *context, const void *cond,
                                         const void *uncond, tokdraw_dtype dtype, size_t count,
                                         double scale, float *guided, tokdraw_error *error);

/* ---- Watermarks ----------------------------------------------------------------------------- */

typedef struct tokdraw_detection {
    size_t size;
    size_t scored_count; /* tokens that count as evidence; a repeat does not */
    double score;        /* the green list's z-score, SynthID's mean g-value, or Gumbel's sum */
    double p_value;      /* the chance that text written without the key scores as high */
} tokdraw_detection;
/* clang-format off */
#define TOKDRAW_DETECTION_INIT {sizeof(tokdraw_detection), 0, 0, 0}
/* clang-format on */

/* Tests an output, without its prompt, for the sampler's watermark; no other setting matters. See
 * docs/watermarks.md for what that can show. Fails if the sampler has no watermark. */
TOKDRAW_API tokdraw_status tokdraw_detect(const tokdraw_sampler *sampler, const int32_t *tokens,
                                          size_t count, tokdraw_detection *detection,
                                          tokdraw_error *error);

#ifdef __cplusplus
}
#endif
#endif
