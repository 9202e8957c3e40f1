/* A request's settings, as the arguments of the llama_sampler_init_* calls that build its chain. */
#ifndef TOKDRAW_PRELOAD_REQUEST_H
#define TOKDRAW_PRELOAD_REQUEST_H

#include "host.h"

enum { MAX_SAMPLERS = 32 };

/* What tokdraw would need to stand for a part of the chain. */
typedef struct translation {
    tokdraw_params *params;
    const char *stages[MAX_SAMPLERS];
    size_t stage_count;
    const char *obstacle; /* why it cannot, or NULL */
    tokdraw_error error;
} translation;

#define REFUSED_VALUE "a value outside tokdraw's range"

/* The order in which tokdraw runs the parts of a step. */
typedef enum step_part { NOTHING, LOGIT_BIAS, PENALTIES, DRY, STAGES, DRAW } step_part;

typedef struct request {
    translation whole, draw; /* all of the chain, and only its last sampler */
    const struct llama_sampler *samplers[MAX_SAMPLERS];
    size_t count;
    const struct llama_sampler *draw_sampler;
    char unknown_sampler[80]; /* room for an obstacle that names one */
    step_part reached;
    bool has_one_left;    /* a stage has made the rest idle */
    bool has_top_n_sigma; /* which marks tokens as dead and leaves them in llama.cpp's array */
    bool has_min_keep;
    /* llama.cpp searches the vocabulary for DRY's breakers, and every slot waits. So they are kept
     * from it unless its own samplers are to stay. */
    bool withholds_breakers, lacks_breakers;
} request;

/* Between these calls, this thread's llama_sampler_init_* calls are noted in `noted`. */
void request_begin(request *noted, bool withholds_breakers);
void request_end(void);

void request_free(request *noted);

#endif
