#include "pool/sources.h"
#include "pool/tiled/tiled.h"

/* In backward a tile takes the windows that start in it, and the last one also the inputs that are in none.
 */
static bo_span windows_of_tile(const bo_plan *plan, const bo_box *box)
{
    const bo_axis *axis = &plan->axes[2];
    const int64_t each = plan->is_backward ? axis->kernel : 1;
    return (bo_span){bo_min(axis->outputs, bo_ceil_div(box->begin[BO_WIDTH], each)),
                     bo_min(axis->outputs, bo_ceil_div(box->end[BO_WIDTH], each))};
}

void bo_walk_tiled(const bo_pass *pass, bo_tiled_loop loop, int64_t begin, int64_t end)
{
    const bo_plan *plan = pass->plan;
    const bo_axis *axis = &plan->axes[2];
    const bool is_backward = plan->is_backward;
    const int64_t *input_pitch = is_backward ? plan->dst_pitch : plan->src_pitch,
                  *output_pitch = is_backward ? plan->src_pitch : plan->dst_pitch;
    for (int64_t index = begin; index < end; index++) {
        const bo_box box = tile_at(plan, index);
        const bo_span windows = windows_of_tile(plan, &box);
        const int64_t input = offset_of(input_pitch, box.begin[BO_OUTER], 0, 0, windows.begin * axis->kernel),
                      output = offset_of(output_pitch, box.begin[BO_OUTER], 0, 0, windows.begin);
        const bool is_last = box.end[BO_WIDTH] == plan->dst_shape[BO_WIDTH];
        loop(&(bo_tiled_rows){
            bo_shifted(is_backward ? pass->dst : pass->src, input * plan->itemsize),
            bo_shifted(is_backward ? pass->src : pass->dst, output * plan->itemsize),
            plan->argmax_bytes ? bo_shifted(is_backward ? pass->extras : pass->argmax, output) : NULL,
            windows.end - windows.begin, plan->inner, axis->kernel, box_length(&box, BO_OUTER),
            input_pitch[BO_OUTER], output_pitch[BO_OUTER],
            is_last * (axis->size - axis->outputs * axis->kernel) * plan->inner, is_backward,
            plan->prefetches, plan});
    }
}
