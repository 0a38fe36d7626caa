/* A plan takes the first method that accepts it and suits it.

   Each method adds floats in an order of its own, except that the march adds as the fold does. So a rule may
   look at the batch or the CPU only to choose between those two, or for a reducer that does not round. `make
   choices` shows what the rules lose. */
#include "pool/choose.h"
#include "pool/march/march.h"
#include "pool/reduce/accumulator.h"
#include "pool/tiles.h"

/* So many channels fill a vector well enough on every target. */
enum { MANY_CHANNELS = 8 };

static double overlap(const bo_plan *plan)
{
    return overlap_along(plan, 0) * overlap_along(plan, 1) * overlap_along(plan, 2);
}

/* One scalar addition a source beats comparing every tap in vectors, once windows are large. */
static bool suits_scatter(const bo_plan *plan)
{
    const int64_t taps = window_taps(plan->axes);
    if (taps_read(plan) > 1 && plan->axes[2].adaptive) return taps > 16 || plan->inner < MANY_CHANNELS;
    if (taps_read(plan) > 1) return taps > 16;
    return plan->inner < MANY_CHANNELS && taps > 32;
}

static bool suits_reduce(const bo_plan *plan)
{
    const int64_t row_taps = plan->most_taps[2];
    /* It reads every tap, so windows that overlap much are better scanned. */
    if (overlap(plan) >= 3) return false;
    /* It alone lets threads share a window, and stages one in pieces. */
    const double items = taps_read(plan) * (double)plan->inner;
    if (bo_parts_of(taps_read(plan), plan->inner) > 1 &&
        (plan->dst_size < 8 * plan->outer * plan->inner || has_one_axis(plan)))
        return true;
    if (plan->access.stages_src && taps_read(plan) >= 256 && items * (double)plan->itemsize > BO_STAGE_BYTES)
        return true;
    /* Otherwise it is for rows long enough to repay starting and finishing a window. */
    if (!has_one_axis(plan)) return row_taps > 256;
    return plan->inner == 1 ? row_taps >= 16 : row_taps >= 16 && items >= 2048;
}

/* Whether the window is best taken whole, by the march or the fold, and not one axis at a time. */
static bool is_narrow(const bo_plan *plan)
{
    if (!plan->traits.is_separable || bo_fetch_for(plan)) return true;
    /* One pass saves a buffer, unless it reads the sources many times over or from many places at once. */
    if (plan->inner < MANY_CHANNELS || has_one_axis(plan)) return false;
    return taps_read(plan) <= 4 || (taps_read(plan) <= 25 && overlap(plan) <= 4);
}

static bool suits_march(const bo_plan *plan)
{
    /* A row that leaves half a vector empty is better transposed, if there are images to fill the lanes. */
    const int64_t lanes = plan->reducer->lanes;
    return 2 * plan->dst_shape[BO_WIDTH] * plan->inner >= lanes || plan->outer < lanes;
}

static bool suits_separable(const bo_plan *plan) { return !is_narrow(plan); }
static bool always(const bo_plan *plan BO_UNUSED) { return true; }

static const struct {
    const bo_method *method;
    bool (*suits)(const bo_plan *plan);
} rules[] = {
    {&bo_scatter, suits_scatter}, {&bo_reduce, suits_reduce},
    {&bo_march, suits_march},     {&bo_separable, suits_separable},
    {&bo_fold, always},           {&bo_separable, always},
    {&bo_scatter, always}, /* for what the fold refuses */
};

enum { METHODS = 5 };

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
