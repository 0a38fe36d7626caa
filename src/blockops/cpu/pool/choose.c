/* A plan takes the first method that accepts it and suits it. The thresholds were set by hand, from
   `make choices`, which times every method beside the chosen one, and from `make versus`.

   Each method adds floats in an order of its own, except that the march and the broadcast add as the fold
   does. So a rule may look at the batch or the CPU only to choose among those three. */
#include "pool/choose.h"
#include "pool/broadcast/pattern.h"
#include "pool/march/march.h"
#include "pool/reduce/accumulator.h"
#include "pool/tiles.h"

/* So many channels fill a vector well enough on every target. */
enum { MANY_CHANNELS = 8 };

static double overlap(const bo_plan *plan)
{
    return overlap_along(plan, 0) * overlap_along(plan, 1) * overlap_along(plan, 2);
}

static int64_t results_per_row(const bo_plan *plan) { return plan->dst_shape[BO_WIDTH] * plan->inner; }

/* Whether rows are so short that images are better transposed into the lanes, and there are images to fill
 * them. */
static bool is_better_transposed(const bo_plan *plan, double least_vectors)
{
    const int64_t lanes = plan->reducer->lanes;
    return (double)results_per_row(plan) < least_vectors * (double)lanes && plan->outer >= lanes;
}

/* One scalar addition a source beats comparing every tap in vectors, once windows are large. */
static bool suits_scatter(const bo_plan *plan)
{
    const int64_t taps = window_taps(plan->axes), row = results_per_row(plan);
    /* So it does if windows are uneven or have gaps, and there are no channels to fill the vectors. */
    if (plan->inner < MANY_CHANNELS &&
        (plan->axes[2].dilation > 1 || (plan->axes[2].adaptive && taps_read(plan) > 1)))
        return true;
    if (taps_read(plan) > 1) return taps > 16;
    /* Without overlap the vectors only store, so windows must be larger, unless short rows leave lanes empty.
     */
    if (plan->inner >= MANY_CHANNELS) return taps > 100;
    return pools_only_width(plan) ? taps > 64 : taps > (row >= 32 ? 16 : bo_min(row, 8) * 3 / 2);
}

static bool suits_broadcast(const bo_plan *plan)
{
    return bo_repeat_of(plan).results || !is_better_transposed(plan, 0.6);
}

static bool suits_reduce(const bo_plan *plan)
{
    const int64_t row_taps = plan->most_taps[2];
    /* It reads every tap, so windows that overlap much are better scanned. */
    if (overlap(plan) >= 3) return false;
    /* It alone lets threads share a window, and stages one in pieces. */
    const double items = taps_read(plan) * (double)plan->inner;
    if (bo_parts_of(taps_read(plan), plan->inner) > 1 &&
        (plan->dst_size < 8 * plan->outer * plan->inner || pools_only_width(plan)))
        return true;
    if (plan->access.stages_src && taps_read(plan) >= 256 && items * (double)plan->itemsize > BO_STAGE_BYTES)
        return true;
    /* Otherwise it is for rows long enough to repay starting and finishing a window. */
    if (!pools_only_width(plan)) return row_taps > 256;
    if (plan->inner == 1) return row_taps >= 32;
    /* It reads a few taps at a time, where the fold would read from too many distant places at once. */
    return row_taps >= (plan->inner >= 256 ? 16 : 64) && (items >= 2048 || plan->axes[2].adaptive);
}

static bool suits_march(const bo_plan *plan)
{
    if (has_abutting_windows(plan) && plan->reducer->broadcast) return false;
    /* With many channels it hops between distant rows, which only a cache makes cheap. */
    if (plan->inner >= MANY_CHANNELS && (plan->src_size + plan->dst_size) * plan->itemsize > (16 << 20))
        return false;
    if (bo_fetch_for(plan) == BO_PERMUTED)
        return 2 * results_per_row(plan) >= in_compute_lanes(plan->reducer)->lanes ||
               plan->outer < plan->reducer->lanes;
    /* A loop that keeps no rows does more for each strip, so its vectors must be fuller. */
    const bool is_cheap =
        bo_march_keeps_rows(plan) || (!plan->is_backward && plan->most_taps[0] * plan->most_taps[1] <= 4);
    return !is_better_transposed(plan, is_cheap ? 0.2 : plan->traits.labels == BO_ROUTE ? 1 : 2);
}

/* Going one axis at a time reads fewer taps, but needs a buffer. */
static bool suits_separable(const bo_plan *plan)
{
    const bo_axis *width = &plan->axes[2];
    const double taps = taps_read(plan);
    /* If these were passed over, it was for the batch or the CPU, so the fold must stand in for them. */
    if (has_abutting_windows(plan) || bo_fetch_for(plan)) return false;
    if (pools_only_width(plan)) return true;
    /* The rows of an adaptive gradient are dear to make, and many are alike, so it makes each only once. */
    if (plan->is_backward && width->adaptive) return true;
    /* An argmax is dear to keep in a buffer, and to merge out of order, if the fold can fill its vectors. */
    if (plan->traits.labels == BO_TAP_NUMBER &&
        (plan->inner >= MANY_CHANNELS || plan->outer * plan->inner >= 16) && overlap(plan) <= 2 && taps <= 64)
        return false;
    if (plan->inner >= MANY_CHANNELS) {
        if (overlap(plan) <= 1)
            return plan->most_taps[0] * plan->most_taps[1] > 25; /* places to read from at once */
        return taps > (overlap(plan) <= 4 ? 27 : 9);
    }
    /* With few channels, the fold fills its vectors in planes so small that they are transposed whole, and at
       a stride of 1 without padding. */
    const bool may_have_planes = plan->traits.rounds || plan->outer > 2;
    if (may_have_planes && plan->src_shape[BO_WIDTH] * plan->inner <= 12 &&
        overlap(plan) * plan->traits.cost <= 5)
        return false;
    return taps > 8 || width->stride > 1 || width->before || width->adaptive;
}

static bool always(const bo_plan *plan BO_UNUSED) { return true; }

static const struct {
    const bo_method *method;
    bool (*suits)(const bo_plan *plan);
} rules[] = {
    {&bo_scatter, suits_scatter},
    {&bo_broadcast, suits_broadcast},
    {&bo_reduce, suits_reduce},
    {&bo_march, suits_march},
    {&bo_separable, suits_separable},
    {&bo_fold, always},
    /* For what the fold refuses. */
    {&bo_separable, always},
    {&bo_scatter, always},
};

enum { METHODS = 6 };

const char *bo_method_name(int32_t index)
{
    return 0 <= index && index < METHODS ? rules[index].method->name : NULL;
}

const bo_method *bo_choose_method(const bo_plan *plan)
{
    const int64_t forced = bo_get_setting(BO_FORCED_METHOD);
    if (0 <= forced && forced < METHODS && rules[forced].method->accepts(plan)) return rules[forced].method;
    for (size_t i = 0;; i++) {
        BO_ASSERT(i < sizeof rules / sizeof *rules);
        if (rules[i].method->accepts(plan) && rules[i].suits(plan)) return rules[i].method;
    }
}
