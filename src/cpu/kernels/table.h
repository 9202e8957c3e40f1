/* Builds one instruction set's table of kernels. The file that includes this has defined:
 *
 *   TIER                   its name
 *   vf, vi                 LANES floats and uint32s, on which C's operators work
 *   vd, vq                 WIDE_LANES doubles and uint64s, likewise
 *   vf_max, vf_min, vd_max
 *   vf_fma, vd_fma         a * b + c, fused
 *   vf_at_least, vf_within, vf_unordered    one bit for each lane
 *   vf_if_at_least         a >= b ? then : otherwise
 *   vf_zero_below          a >= b ? x : 0
 *   vf_allow               -inf in each lane whose bit, counted from `bit`, is clear
 *   vf_pack                the chosen lanes first, in order; then anything
 *   vf_fold_maxima         in lane i, the maximum of vector i
 *   vf_from_integers, vf_load_f16, vf_load_bf16, vd_load_floats, vd_store_floats
 *   vf_load_some           fewer than LANES floats, reading no more; then `fill`
 *   vq_multiply_low        each lane's low 32 bits times b
 *   vi_dot_bytes           in each lane, its 16 bytes of four vectors, all below 32, times the 16
 *                          signed bytes of four words. Eight such products fit in 16 bits
 *
 * It defines SLOW_FMA if the kernels should fuse only where the bits depend on it.
 * To save load.h work it may also define MAX_KEEPS_NAN, or HAS_HALVES and these:
 *
 *   halves_max, halves_max_unsigned, halves_min_unsigned    on a vf's bits as 16-bit integers
 *   halves_allow           with 16 LANES; see halves.h
 *   halves_excess          a > b ? a - b : 0, unsigned
 *   fold_with              vf_fold_maxima by the given maximum; see fold.h
 */
#include "cpu/kernels/vector.h"

#include "cpu/kernels/estimate.h"
#include "cpu/kernels/filter.h"
#include "cpu/kernels/load.h"
#include "cpu/kernels/product.h"
#include "cpu/kernels/weigh.h"

#define JOIN(a, b) a##b
#define QUOTE(a) #a
#define TABLE_NAME(tier) JOIN(tkd_kernels_, tier)
#define TIER_NAME(tier) QUOTE(tier)

const tkd_kernels TABLE_NAME(TIER) = {
    .name = TIER_NAME(TIER),
    .scan = scan,
    .widen = widen,
    .maximum = maximum,
    .fold = fold,
    .minimum = minimum,
    .count = count_within,
    .match = match,
    .find = find,
    .inside = pack_inside,
    .outside = pack_outside,
    .weigh = weigh,
    .weigh_raw = weigh_raw,
    .spread = spread,
    .adapt = adapt,
    .normalise = normalise,
    .estimate_moment = estimate_moment,
    .estimate_roughly = estimate_roughly,
    .estimate_depths = estimate_depths,
    .estimate_split = estimate_split,
    .estimate_within = estimate_within,
    .bound_race = bound_race,
    .multiply = multiply,
#if LANES > 1
    .bound_logits = bound_logits,
#endif
};
