/* The tally method: one window after another, with a few of its rows in memory at a time. */
#include "pool/windows.h"
#include "pool/tally/tally.h"
#include "runtime/shares.h"

/* Adds a box of the source, whose first tap is `tap`. */
static void add_box(const bo_pass *pass, bo_tally *tally, const bo_box *box, int64_t tap)
{
    const bo_plan *plan = pass->plan;
    const int64_t *pitch = plan->src_pitch, *at = box->begin, size = plan->itemsize;
    const char *src = pass->src, *array_end = src + pass->src_size * size;
    if (pass->fetch) src = pass->fetch(pass, box);
    else
        src +=
            (offset_of(pitch, at[BO_OUTER], at[BO_DEPTH], at[BO_HEIGHT], at[BO_WIDTH]) + at[BO_INNER]) * size;
    for (int64_t row = 0; row < box->end[BO_HEIGHT] - at[BO_HEIGHT]; row++)
        bo_add_steps(tally, src + row * pitch[BO_HEIGHT] * size, pitch[BO_WIDTH] * size,
                     box->end[BO_WIDTH] - at[BO_WIDTH], tap + row * plan->axes[2].kernel, array_end);
}

/* `box` has the window's image and channels. */
static void pool_window(const bo_pass *pass, bo_box box, const int64_t at[3], void *scratch)
{
    const bo_plan *plan = pass->plan;
    const bo_axis *axes = plan->axes;
    bo_whole_window window;
    bo_find_window(plan, at, &window);
    const bo_reach depth = window.reach[0], height = window.reach[1], width = window.reach[2];
    const int64_t skipped = window.skipped;
    const int64_t rows = plan->src_box[BO_HEIGHT], steps = plan->src_box[BO_WIDTH];
    bo_tally tally;
    bo_start_tally(&tally, plan, scratch, box.end[BO_INNER] - box.begin[BO_INNER],
                   bo_steps_a_row(plan->inner), skipped);
    for (int64_t d = 0; d < depth.count; d++)
        for (int64_t h = 0; h < height.count; h += rows)
            for (int64_t w = 0; w < width.count; w += steps) {
                if (bo_should_stop((double)(rows * steps * tally.channels * plan->real_bytes))) return;
                box.begin[BO_DEPTH] = depth.first + d * axes[0].dilation;
                box.end[BO_DEPTH] = box.begin[BO_DEPTH] + 1;
                box.begin[BO_HEIGHT] = height.first + h;
                box.end[BO_HEIGHT] = height.first + bo_min(h + rows, height.count);
                box.begin[BO_WIDTH] = width.first + w;
                box.end[BO_WIDTH] = width.first + bo_min(w + steps, width.count);
                add_box(pass, &tally, &box, skipped + (d * axes[1].kernel + h) * axes[2].kernel + w);
            }
    const int64_t to =
        offset_of(plan->dst_pitch, box.begin[BO_OUTER], at[0], at[1], at[2]) + box.begin[BO_INNER];
    bo_finish_tally(&tally, pass, to, window.divisor, window.inputs);
}

void bo_tally_windows(const bo_pass *pass, int64_t begin, int64_t end, void *scratch)
{
    for (int64_t index = begin; index < end; index++) {
        const bo_box tile = tile_at(pass->plan, index);
        int64_t at[3];
        for (bo_box image = tile; image.begin[BO_OUTER] < tile.end[BO_OUTER]; image.begin[BO_OUTER]++) {
            image.end[BO_OUTER] = image.begin[BO_OUTER] + 1;
            for (at[0] = tile.begin[BO_DEPTH]; at[0] < tile.end[BO_DEPTH]; at[0]++)
                for (at[1] = tile.begin[BO_HEIGHT]; at[1] < tile.end[BO_HEIGHT]; at[1]++)
                    for (at[2] = tile.begin[BO_WIDTH]; at[2] < tile.end[BO_WIDTH]; at[2]++)
                        pool_window(pass, image, at, scratch);
        }
    }
}
