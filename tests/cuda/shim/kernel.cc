/* The very kernel that nvcc compiles, with its work counted. */
#include "shim.h"

#include "rules/dtype.h"
#include "rules/score.h"

/* Every way from a logit to a double. What these call in turn is not counted again. */
static void shim_count_double() { shim.doubles++; }
#define TKD_COUNT_DOUBLE() shim_count_double()
#define tkd_depth(...) (TKD_COUNT_DOUBLE(), tkd_depth(__VA_ARGS__))
#define tkd_score(...) (TKD_COUNT_DOUBLE(), tkd_score(__VA_ARGS__))
#define tkd_exponent(...) (TKD_COUNT_DOUBLE(), tkd_exponent(__VA_ARGS__))
#define tkd_weight(...) (TKD_COUNT_DOUBLE(), tkd_weight(__VA_ARGS__))
#define tkd_raw_weight(...) (TKD_COUNT_DOUBLE(), tkd_raw_weight(__VA_ARGS__))
#define tkd_log_probability(...) (TKD_COUNT_DOUBLE(), tkd_log_probability(__VA_ARGS__))
#define tkd_add_to_totals(...) (TKD_COUNT_DOUBLE(), tkd_add_to_totals(__VA_ARGS__))
#define tkd_add_to_spread(...) (TKD_COUNT_DOUBLE(), tkd_add_to_spread(__VA_ARGS__))

#include "rules/penalty.h"
#define tkd_frequency_bias(...) (TKD_COUNT_DOUBLE(), tkd_frequency_bias(__VA_ARGS__))
#define tkd_dry_bias(...) (TKD_COUNT_DOUBLE(), tkd_dry_bias(__VA_ARGS__))

/* All other reads of the logits are by __ldg. */
#define tkd_read_logit(row, dtype, token)                                                          \
    (shim_note_read(row, tkd_dtype_size(dtype)), tkd_read_logit(row, dtype, token))

#include "cuda/kernel.cu"
