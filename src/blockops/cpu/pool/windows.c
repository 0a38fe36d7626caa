#include "pool/sources.h"

void bo_find_window(const bo_plan *plan, const int64_t at[3], bo_whole_window *window)
{
    const bool has_own_divisor = plan->traits.divides && plan->divisor == 0;
    window->skipped = 0;
    window->inputs = 1;
    window->divisor = has_own_divisor ? 1 : plan->divisor;
    for (int i = 0; i < 3; i++) {
        const bo_axis *axis = &plan->axes[i];
        const bo_reach reach = window->reach[i] = window_of(axis, at[i]);
        window->skipped = window->skipped * axis->kernel + reach.skipped;
        window->inputs *= (double)reach.count;
        if (has_own_divisor) window->divisor *= (double)window_divisor(axis, at[i], plan->counts_padding);
    }
}

bo_box bo_sources_of(const bo_plan *plan, bo_box box)
{
    for (int dim = BO_DEPTH; dim <= BO_WIDTH; dim++) {
        const bo_axis *axis = &plan->axes[dim - BO_DEPTH];
        const int64_t first = box.begin[dim], last = box.end[dim] - 1;
        if (!plan->is_backward) {
            box.begin[dim] = bo_max(0, window_start(axis, first));
            box.end[dim] = bo_min(axis->size, window_end(axis, last));
            continue;
        }
        /* An input between windows has no taps, but the window before it may still be loaded. */
        const bo_reach over = windows_over(axis, first, last);
        const int64_t nearest = axis->adaptive ? over.first : bo_div(first + axis->before, axis->stride);
        box.begin[dim] = bo_min(bo_min(over.first, nearest), axis->outputs - 1);
        box.end[dim] = bo_max(box.begin[dim] + 1, bo_min(axis->outputs, over.first + over.count));
    }
    return box;
}

int64_t bo_end_of_piece(const bo_plan *plan, const bo_box *box, const int64_t at[BO_INNER])
{
    int64_t end = plan->inner;
    bool runs_on = true;
    for (int dim = BO_WIDTH; dim >= BO_OUTER; dim--) {
        end += (runs_on ? box->end[dim] - 1 : at[dim]) * plan->dst_pitch[dim];
        runs_on &= box_length(box, dim) == plan->dst_shape[dim];
    }
    return end;
}
