/* The tally method: one window after another, with a few of its rows in memory at a time. A very long
   window is tallied in parts, which threads may share, and which are joined in order whoever made them. */
#include "pool/windows.h"
#include "pool/tally/tally.h"
#include "runtime/shares.h"

#include <stdatomic.h>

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

/* A part has some of a window's rows, or if those are few, some of its columns. */
static void tally_part(const bo_pass *pass, bo_box box, const bo_whole_window *window, int64_t part,
                       bo_tally *tally, void *memory)
{
    const bo_plan *plan = pass->plan;
    const bo_axis *axes = plan->axes;
    const bo_reach depth = window->reach[0], height = window->reach[1], width = window->reach[2];
    const int64_t most_rows = plan->src_box[BO_HEIGHT], steps = plan->src_box[BO_WIDTH];
    bo_span rows = {0, depth.count * height.count}, columns = {0, width.count};
    bo_span *const cut = rows.end >= plan->parts ? &rows : &columns;
    const int64_t length = bo_round_up(bo_ceil_div(cut->end, plan->parts), cut == &rows ? 1 : BO_MAX_LANES);
    *cut = (bo_span){part * length, bo_min(cut->end, (part + 1) * length)};
    bo_start_tally(tally, plan, memory, box.end[BO_INNER] - box.begin[BO_INNER], bo_steps_a_row(plan->inner),
                   window->skipped);
    for (int64_t row = rows.begin, count; row < rows.end; row += count) {
        const int64_t d = bo_div(row, height.count), h = row - d * height.count;
        count = bo_min(most_rows, bo_min(height.count - h, rows.end - row));
        for (int64_t w = columns.begin; w < columns.end; w += steps) {
            if (bo_should_stop((double)(count * steps * tally->channels * plan->real_bytes))) return;
            box.begin[BO_DEPTH] = depth.first + d * axes[0].dilation;
            box.end[BO_DEPTH] = box.begin[BO_DEPTH] + 1;
            box.begin[BO_HEIGHT] = height.first + h;
            box.end[BO_HEIGHT] = height.first + h + count;
            box.begin[BO_WIDTH] = width.first + w;
            box.end[BO_WIDTH] = width.first + bo_min(w + steps, columns.end);
            add_box(pass, tally, &box, window->skipped + (d * axes[1].kernel + h) * axes[2].kernel + w);
        }
    }
}

static void finish_window(const bo_pass *pass, bo_tally *tally, const bo_box *box, const int64_t at[3],
                          const bo_whole_window *window)
{
    const int64_t to = offset_of(pass->plan->dst_pitch, box->begin[BO_OUTER], at[0], at[1], at[2]);
    bo_finish_tally(tally, pass, to + box->begin[BO_INNER], window->divisor, window->inputs);
}

/* `box` has the window's image and channels. */
static void pool_window(const bo_pass *pass, const bo_box *box, const int64_t at[3], char *scratch)
{
    const bo_plan *plan = pass->plan;
    bo_whole_window window;
    bo_find_window(plan, at, &window);
    bo_tally tally, later;
    tally_part(pass, *box, &window, 0, &tally, scratch);
    for (int64_t part = 1; part < plan->parts; part++) {
        tally_part(pass, *box, &window, part, &later, scratch + bo_tally_bytes(plan->tile[BO_INNER]));
        bo_join_tallies(&tally, &later);
    }
    finish_window(pass, &tally, box, at, &window);
}

/* The parts of one window, in the memory that all shares see. That starts as zeros. */
typedef struct {
    _Atomic int64_t done;
    bo_tally tallies[BO_MOST_PARTS];
    _Alignas(BO_CACHE_LINE) char memory[];
} shared_window;

int64_t bo_shared_window_bytes(const bo_plan *plan)
{
    return (int64_t)sizeof(shared_window) + plan->parts * bo_tally_bytes(plan->tile[BO_INNER]);
}

/* A tile is one window, and comes once for each part. The share that ends the last one joins them all. */
static void pool_shared_part(const bo_pass *pass, int64_t index)
{
    const bo_plan *plan = pass->plan;
    const int64_t part = index % plan->parts;
    const bo_box box = tile_at(plan, index / plan->parts);
    shared_window *shared =
        (shared_window *)(pass->shared + index / plan->parts * bo_shared_window_bytes(plan));
    bo_whole_window window;
    bo_find_window(plan, box.begin + BO_DEPTH, &window);
    bo_tally tally;
    tally_part(pass, box, &window, part, &tally,
               shared->memory + part * bo_tally_bytes(plan->tile[BO_INNER]));
    shared->tallies[part] = tally;
    if (++shared->done < plan->parts) return;
    for (int64_t later = 1; later < plan->parts; later++)
        bo_join_tallies(shared->tallies, shared->tallies + later);
    finish_window(pass, shared->tallies, &box, box.begin + BO_DEPTH, &window);
}

void bo_tally_windows(const bo_pass *pass, int64_t begin, int64_t end, void *scratch)
{
    for (int64_t index = begin; index < end; index++) {
        if (pass->plan->shared_bytes) {
            pool_shared_part(pass, index);
            continue;
        }
        const bo_box tile = tile_at(pass->plan, index);
        int64_t at[3];
        for (bo_box image = tile; image.begin[BO_OUTER] < tile.end[BO_OUTER]; image.begin[BO_OUTER]++) {
            image.end[BO_OUTER] = image.begin[BO_OUTER] + 1;
            for (at[0] = tile.begin[BO_DEPTH]; at[0] < tile.end[BO_DEPTH]; at[0]++)
                for (at[1] = tile.begin[BO_HEIGHT]; at[1] < tile.end[BO_HEIGHT]; at[1]++)
                    for (at[2] = tile.begin[BO_WIDTH]; at[2] < tile.end[BO_WIDTH]; at[2]++)
                        pool_window(pass, &image, at, scratch);
        }
    }
}
