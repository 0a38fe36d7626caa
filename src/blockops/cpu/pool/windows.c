#include "pool/windows.h"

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
