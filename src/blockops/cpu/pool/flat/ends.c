/* Gives the flat method's loop the middle of an array as it lies, and its ends by way of padded copies. */
#include "base/tensor.h"
#include "pool/flat/limits.h"
#include "pool/windows.h"

enum {
    MOST_REACH = BO_FLAT_MOST_WIDTH + 2 * BO_MAX_LANES,
    MOST_END = 2 * MOST_REACH + 2 * BO_MAX_LANES,
    NO_TAP = 0xff
};

static int64_t reach_of_loop(const bo_plan *plan) { return plan->axes[2].size + 2 * BO_MAX_LANES; }

static void pool_middle(const bo_pass *pass, bo_flat_loop loop, int64_t first, int64_t end)
{
    const bo_plan *plan = pass->plan;
    bo_pass moved = *pass;
    moved.src = bo_shifted(pass->src, first * plan->itemsize);
    moved.extras = bo_shifted(pass->extras, first);
    moved.dst = bo_shifted(pass->dst, first * bo_itemsize(plan->result_dtype));
    moved.argmax = bo_shifted(pass->argmax, first);
    loop(&moved, first, end - first);
}

static void pool_end(const bo_pass *pass, bo_flat_loop loop, int64_t first, int64_t end)
{
    if (first == end) return;
    const bo_plan *plan = pass->plan;
    const int64_t reach = reach_of_loop(plan), size = plan->itemsize,
                  result_size = bo_itemsize(plan->result_dtype);
    const int64_t count = bo_round_up(end - first, BO_MAX_LANES);
    const int64_t from = bo_max(0, first - reach), held = bo_min(pass->src_size, end + reach) - from,
                  lead = from - (first - reach);
    double sources[MOST_END + 2 * MOST_REACH], results[MOST_END];
    uint8_t routes[MOST_END + 2 * MOST_REACH], winners[MOST_END];
    BO_ASSERT(count <= MOST_END);
    memset(sources, 0, (size_t)((count + 2 * reach) * size));
    memcpy((char *)sources + lead * size, (const char *)pass->src + from * size, (size_t)(held * size));
    if (plan->traits.labels == BO_ROUTES) {
        memset(routes, NO_TAP, (size_t)(count + 2 * reach));
        memcpy(routes + lead, (const uint8_t *)pass->extras + from, (size_t)held);
    }
    loop(&(bo_pass){plan, (char *)sources + reach * size, routes + reach, .dst = results, .argmax = winners},
         first, count);
    memcpy((char *)pass->dst + first * result_size, results, (size_t)((end - first) * result_size));
    if (plan->traits.has_argmax) memcpy((uint8_t *)pass->argmax + first, winners, (size_t)(end - first));
}

static int64_t tile_start(const bo_plan *plan, int64_t index)
{
    if (index == plan->tiles) return plan->src_size;
    const bo_box box = tile_at(plan, index);
    return offset_of(plan->dst_pitch, box.begin[BO_OUTER], 0, box.begin[BO_HEIGHT], 0);
}

/* Tiles have whole rows, so those in a range lie end to end. */
void bo_flat_tiles(const bo_pass *pass, bo_flat_loop loop, int64_t begin, int64_t end)
{
    if (begin >= end) return;
    const int64_t first = tile_start(pass->plan, begin), last = tile_start(pass->plan, end),
                  reach = reach_of_loop(pass->plan);
    const int64_t middle = bo_round_up(bo_max(first, reach), BO_MAX_LANES);
    const int64_t middle_end = bo_min(last, pass->src_size - reach) & -BO_MAX_LANES;
    if (middle >= middle_end) {
        for (int64_t at = first; at < last; at += MOST_END)
            pool_end(pass, loop, at, bo_min(last, at + MOST_END));
        return;
    }
    pool_end(pass, loop, first, middle);
    pool_middle(pass, loop, middle, middle_end);
    pool_end(pass, loop, middle_end, last);
}
