#include "settings.h"

#include "support.h"

#define TOP_K "\"top_k\": 40, \"top_p\": 0.95, \"min_p\": 0.05"
#define PENALTIES "\"repeat_penalty\": 1.1, \"frequency_penalty\": 0.1, \"presence_penalty\": 0.1"
#define WHOLE_HISTORY                                                                              \
    "{" TOP_K ", " PENALTIES ", \"frequency_scope\": \"all\", \"dry_multiplier\": 0.8, "           \
    "\"no_repeat_ngram_size\": 4}"
#define GUMBEL "\"watermark_key\": 42"
#define SYNTHID                                                                                    \
    "\"watermark_keys\": [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, " \
    "21, 22, 23, 24, 25, 26, 27, 28, 29, 30]"
#define EVERYWHERE .in_llama = true, .in_transformers = true, .in_mix = true

const setting settings[] = {
    {"greedy", "main", "{\"temperature\": 0}", EVERYWHERE},
    {"min-p", "main", "{\"min_p\": 0.05}", EVERYWHERE},
    {"top-k", "main", "{" TOP_K "}", EVERYWHERE},
    {"temperature", "main", "{\"temperature\": 0.8}", EVERYWHERE},
    {"top-p", "main", "{\"top_p\": 0.9}", EVERYWHERE},
    {"typical", "main", "{\"typical_p\": 0.9}", EVERYWHERE},
    {"penalties", "main",
     "{" TOP_K ", " PENALTIES ", \"frequency_scope\": \"all\", \"repeat_last_n\": 1024}",
     .history = 1024, EVERYWHERE},
    {"dry", "main",
     "{\"min_p\": 0.05, \"dry_multiplier\": 0.8, \"dry_penalty_last_n\": 8000, "
     "\"xtc_probability\": 0.5, \"xtc_threshold\": 0.1}",
     .history = 8000, .in_llama = true, .in_mix = true},
    {"mask", "main", "{" TOP_K "}", .mask = MASK_HALF},
    {"logprobs", "main", "{" TOP_K ", \"top_logprobs\": 20}", .mask = MASK_NONE},

    {"top-n-sigma", "other", "{\"top_n_sigma\": 1}", .in_llama = true},
    {"xtc", "other", "{\"xtc_probability\": 1, \"xtc_threshold\": 0.1}", .in_llama = true},
    {"dynatemp", "other", "{\"temperature\": 1, \"dynatemp_range\": 0.5}", .in_llama = true},
    {"mirostat-1", "other", "{\"mirostat\": 1}", .in_llama = true},
    {"mirostat-2", "other", "{\"mirostat\": 2}", .in_llama = true},
    {"adaptive-p", "other", "{\"min_p\": 0.05, \"adaptive_target\": 0.5}", .in_llama = true},
    {"eta", "other", "{\"eta_cutoff\": 0.0009}", .in_transformers = true},
    {"top-h", "other", "{\"top_h\": 0.4}", .in_transformers = true},

    {"gumbel", "marks", "{\"min_p\": 0.05, " GUMBEL "}", .mask = MASK_NONE},
    {"synthid", "marks", "{\"min_p\": 0.05, " SYNTHID "}", .mask = MASK_NONE},
    {"lefthash", "marks", "{\"min_p\": 0.05, \"watermarking_config\": {}}", .history = 8},
    {"selfhash", "marks", "{\"min_p\": 0.05, \"watermark_seeding_scheme\": \"selfhash\"}",
     .history = 8},
    {"gumbel-uncut", "marks", "{" GUMBEL "}", .mask = MASK_NONE},
    {"synthid-uncut", "marks", "{" SYNTHID "}", .mask = MASK_NONE},

    {"top-k-50000", "cliff", "{\"top_k\": 50000}", .in_llama = true},
    {"top-p-0.9999", "cliff", "{\"top_p\": 0.9999}", .in_llama = true},
    {"temperature-5", "cliff", "{\"temperature\": 5}", .in_llama = true},
    {"mask-one", "cliff", "{" TOP_K "}", .mask = MASK_ONE},

    {"text-history", "history", WHOLE_HISTORY, .history = 100000},
    {"equal-history", "history", WHOLE_HISTORY, .history = 1000000, .equal_history = true},
};

const size_t setting_count = COUNT_OF(settings);
