/* One request for text: its prompts, its settings, and a choice for each completion wanted. */
#ifndef TOKDRAW_ENGINE_JOB_H
#define TOKDRAW_ENGINE_JOB_H

#include "engine/code_stop.h"
#include "engine/grammar.h"
#include "engine/prompt.h"
#include "engine/retries.h"

enum { JOB_MOST_CHOICES = 128, JOB_MOST_TOP_LOGPROBS = 20 };

/* The tokens that `banned_strings` may take back from a choice, and how many more for each that it
 * keeps. Retries alone would let a choice hold its slot for a vocabulary's worth at each place. */
enum { JOB_TAKE_BACK = 1024, JOB_TAKE_BACK_A_TOKEN = 8 };

/* What tokdraw's parameters do not cover. Zero is each field's default. */
typedef struct job_options {
    size_t n;             /* choices for each prompt: 1 */
    grammar_spec grammar; /* its source is read only during job_prepare */
    code_stop_rules code;
    double min_confidence; /* stop where the model's best token has less probability */
    bool regenerate;       /* a prompt's choices are retries, */
    size_t first_retry;    /* starting at this one; retry 0 is the plain greedy completion */
    bool score_prompt;     /* log-probabilities, if they are on, cover the prompt too */
    bool score_end;        /* and a final end token */
    bool no_cache;         /* decode the whole prompt, whatever the slots hold */
} job_options;

typedef enum choice_state {
    CHOICE_WAITING,
    CHOICE_RUNNING,
    CHOICE_PAUSED, /* it has lent its slot to another job */
    CHOICE_FINISHED
} choice_state;

/* One completion of one prompt. */
typedef struct choice {
    /* The output. Its text only grows, and a retry's or a beam's appears whole at the end. Tokens
     * and scores past the text may yet be taken back. */
    choice_state state;
    const char *finish_reason; /* static; NULL until then, and if the search found too few beams */
    const char *text;          /* valid UTF-8, not terminated */
    size_t text_length;
    size_t prompt_count; /* its prompt's tokens, less those that healing took off */
    size_t token_count;
    size_t score_count; /* for choice_score */
    size_t cached_tokens;

    struct job *job;
    const prompt *prompt;
    size_t rank; /* among its prompt's choices */
    retries *retries;
    tokdraw_sequence *sequence;
    grammar *grammar;
    bool is_late; /* a step has gone ahead without it, as its mask was not ready */
    bool has_row; /* it is a beam, and waits for the others */
    size_t taken_back;
    code_stop code;
    tokdraw_logprob *scores;
    size_t scores_kept, scores_room;
} choice;

typedef struct job {
    /* The owner fills these in a zeroed job, and calls job_prepare. job_clear frees them. */
    const language_model *model;
    grammar *grammar_host; /* borrowed, as is the model; needed only with a grammar */
    tokdraw_params *params;
    job_options options;
    prompt prompts[JOB_MOST_CHOICES];
    size_t prompt_count;

    tokdraw_sampler *sampler;
    int32_t top_logprobs; /* -1 if log-probabilities are off */
    size_t beam_count;
    bool may_take_back;
    uint64_t seed;
    uint32_t first_choice_index;
    tkd_buffer grammar;       /* translated, or empty */
    tokdraw_sequence *scorer; /* never advanced: it reads the model's own distribution */
    retries *retries;         /* one for each prompt, or NULL */
    struct search *search;    /* with more than one beam, or NULL */
    choice *choices;          /* prompt by prompt */
    size_t choice_count;

    bool done; /* the scheduler has let go: every choice has finished, or one has failed */
    bool failed;
    tokdraw_error error;
    tkd_span culprit; /* the option or parameter at fault after a failure, if that is known */

    /* The scheduler's. */
    struct job *next;
    size_t slots_held;
    uint64_t waiting_since;
} job;

#define JOB_ABILITIES (TOKDRAW_CAN_HEAL | TOKDRAW_CAN_BACKTRACK | TOKDRAW_CAN_SEARCH_BEAMS)

/* With those declared. NULL on failure. */
tokdraw_params *job_new_params(const char *dialect, tokdraw_error *error);

/* Settings that follow from the kind of request; they combine. */
enum {
    JOB_GREEDY = 1, /* for `suffix` and `regenerate` */
    JOB_FRESH = 2,  /* for a chat's reply, which starts a text of its own */
    JOB_EXACT = 4   /* overrides that: the text must be just what a grammar has matched */
};
bool job_add_defaults(tokdraw_params *params, unsigned which, tokdraw_error *error);

/* Sets the options that depend on the text after a gap. */
void job_set_suffix(job *work, tkd_span suffix);

bool job_prepare(job *work, tokdraw_error *error);

/* Sets the culprit, after the library has refused the params. Returns false. */
bool job_blame_params(job *work);

/* Frees all that the job holds, and zeroes it. */
void job_clear(job *work);

tokdraw_sequence_info choice_info(const choice *one);

/* A scored token: the prompt's if the job asked, then the output's. Entry 0
 * is the token itself, with NaN for a prompt's first. The job's `top_logprobs` best follow, padded
 * with token -1. */
const tokdraw_logprob *choice_score(const choice *one, size_t index);

/* The rest is for the scheduler. A call that changes the state from CHOICE_RUNNING ends the
 * attempt; CHOICE_WAITING then means that a retry has to start again. A failure fails the job. */

/* Whether it wants a slot now. It may do better to wait for an earlier choice of its prompt. */
bool choice_is_ready(const choice *one);
bool choice_start(choice *one, tokdraw_error *error);

/* Whether the token at this position is one of the prompt's that has yet to be scored. */
bool choice_wants_score(const choice *one, size_t position);

/* False if it has max_tokens 0, and runs only to score its prompt. */
bool choice_wants_token(const choice *one);
bool choice_fill_request(choice *one, tokdraw_request *request, tokdraw_error *error);

bool choice_add_score(choice *one, tokdraw_logprob scored, const tokdraw_logprob *best,
                      size_t best_count, tokdraw_error *error);

/* Afterwards the sequence may be shorter than it was, by a banned string. */
bool choice_accept(choice *one, const tokdraw_result *result, const tokdraw_logprob *best,
                   tokdraw_error *error);

/* Ends the attempt before its next token. */
bool choice_end(choice *one, tokdraw_error *error);

/* Finishes as a copy of a finished beam's sequence or, with NULL, as nothing. */
bool choice_become(choice *one, const tokdraw_sequence *finished, tokdraw_error *error);

#endif
