/* Whether the channels method beats the direct one. The two give the same bits, so this may go by the CPU. */
#include "pool/channels/channels.h"
#include "pool/direct/direct.h"
#include "pool/measures.h"

/* Nanoseconds, fitted to float32 on one AVX-512 core. */
static const struct {
    double slice, strip, strip_of_small_plane, gathering_factor, wide_factor; /* direct */
    double transposed_vector, stored_vector;
    double light_tap, heavy_tap; /* the second has an argmax to find or to follow */
} cost = {
    .slice = 25,
    .strip = 4,
    .strip_of_small_plane = 2,
    .gathering_factor = 3,
    .wide_factor = 1.6,
    .transposed_vector = 3.3,
    .stored_vector = 1.5,
    .light_tap = 0.4,
    .heavy_tap = 0.9,
};

enum {
    CHANNELS_OF_ANY_COUNT = 160, /* from here on, stepping back repeats little */
    CACHED_BYTES = 2 << 20,
};

static double tap_cost(const bo_plan *plan) { return plan->argmax_bytes ? cost.heavy_tap : cost.light_tap; }

/* Of a result, on average. */
static double taps_met(const bo_plan *plan)
{
    if (!plan->is_backward) return taps_read(plan);
    return positions(plan->src_shape) * (double)window_taps(plan) / positions(plan->dst_shape);
}

static double direct_plane_cost(const bo_plan *plan)
{
    const bo_axis *axis = &plan->axes[2];
    const int64_t *taps = plan->most_taps, width = bo_strip_width(plan, plan->lanes, true);
    const bool is_float32 = plan->dtype == BO_FLOAT32, is_volume = plan->axes[0].size > 1;
    const bool has_planes_first =
        is_float32 && plan->lanes == BO_MAX_LANES && !is_volume && bo_max(taps[1], taps[2]) <= BO_FEW_TAPS;
    const bool is_spread =
        !plan->is_backward && (width - 1) * axis->stride + window_extent(axis) > 2 * plan->lanes;
    /* In backward every lane of a strip takes as many taps as the lane with the most. */
    const double padding = plan->is_backward ? (double)(axis->stride * taps[2]) / (double)axis->kernel : 1;
    double a_strip = (has_planes_first ? cost.strip_of_small_plane : cost.strip) +
                     tap_cost(plan) * taps_met(plan) * padding;
    if (is_spread || !(plan->can_permute || (is_float32 && has_pairs(plan))))
        a_strip *= cost.gathering_factor;
    if (taps[2] > BO_FEW_TAPS && taps[1] + taps[2] > 5) a_strip *= cost.wide_factor;
    const double a_slice =
        (double)(plan->dst_shape[BO_HEIGHT] * bo_ceil_div(plan->dst_shape[BO_WIDTH], width)) * a_strip;
    return (double)plan->dst_shape[BO_DEPTH] * (a_slice + is_volume * cost.slice);
}

static double transposed_plane_cost(const bo_plan *plan)
{
    const int64_t *taps = plan->most_taps, vector_bytes = plan->lanes * plan->real_bytes;
    const int64_t moved = bo_round_up(plan->src_pitch[BO_OUTER], plan->lanes) +
                          bo_round_up(plan->dst_pitch[BO_OUTER], plan->lanes);
    const double folded =
        bo_has_two_stages(plan) ? (double)(taps[0] * taps[1] + taps[2] + 2) : taps_met(plan);
    const double a_line = (double)moved * cost.transposed_vector +
                          positions(plan->dst_shape) * (cost.stored_vector + tap_cost(plan) * folded);
    const double narrowness = vector_bytes >= 64 ? 1 : vector_bytes >= 32 ? 1.1 : 1.9;
    const double emptiness = (double)bo_round_up(plan->outer, BO_SQUARE) / (double)plan->outer;
    return a_line * narrowness * emptiness * (double)plan->real_bytes / BO_CACHE_LINE;
}

bool bo_transposing_pays(const bo_plan *plan)
{
    return transposed_plane_cost(plan) < direct_plane_cost(plan);
}

/* The direct method keeps to the order of memory, which matters more out of cache, and steps back by less
   than a block. But it is slow without a fixed loop. */
bool bo_blocks_pay(const bo_plan *plan)
{
    const int64_t taps = plan->most_taps[2];
    if (plan->dtype != BO_FLOAT32) return taps > BO_FEW_TAPS;
    if (taps > BO_MOST_FIXED_TAPS || taps == 6) return true;
    const double items =
        (double)plan->outer * (double)(plan->src_pitch[BO_OUTER] + plan->dst_pitch[BO_OUTER]);
    const bool fills_blocks = plan->inner % (2 * BO_SQUARE) == 0;
    if (items * (double)plan->itemsize <= CACHED_BYTES)
        return fills_blocks || plan->inner >= CHANNELS_OF_ANY_COUNT;
    return fills_blocks && plan->axes[0].kernel == 1 &&
           (plan->is_backward || (overlap_of(plan) <= 1 && !is_sequence(plan)));
}
