/* Cuts a row of results into strokes, as long as they can be, for a loop spends much of a short one starting.
 */
#include "pool/channels/channels.h"

typedef struct {
    bo_stroke *next;
    int64_t lanes, block;
} cutter;

/* A last block that would be partial steps back. */
static void along_lanes(cutter *c, bo_stroke first, int64_t lanes)
{
    first.src_step = first.dst_step = c->block;
    first.blocks = bo_div(lanes, c->block);
    *c->next++ = first;
    if (first.blocks * c->block == lanes) return;
    first.src += lanes - c->block;
    first.dst += lanes - c->block;
    first.blocks = 1;
    *c->next++ = first;
}

/* `run` has one block for each of its positions. */
static void cut_run(cutter *c, bo_stroke run)
{
    if (run.src_step == c->lanes && run.dst_step == c->lanes) {
        along_lanes(c, run, run.blocks * c->lanes);
    } else if (c->lanes < BO_LONG_STROKE * c->block && run.blocks * c->block >= c->lanes) {
        for (int64_t next = 0; next < c->lanes; next += c->block, c->next++) {
            *c->next = run;
            c->next->src += bo_min(next, c->lanes - c->block);
            c->next->dst += bo_min(next, c->lanes - c->block);
        }
    } else {
        for (int64_t left = run.blocks; left > 0; left--, run.src += run.src_step, run.dst += run.dst_step)
            along_lanes(c, run, c->lanes);
    }
}

bo_stroke *bo_cut_strokes(const bo_row_of_results *row, int64_t lanes, int64_t block, bo_stroke *strokes)
{
    cutter c = {strokes, lanes, block};
    /* With many channels, taking every position in turn keeps to the order of memory. */
    const bool has_runs = row->period == 1 || lanes < BO_LONG_STROKE * block;
    for (int64_t at = 0; at < row->count; at++) {
        const bo_extent *window = row->windows + at;
        bo_stroke run = {window->first * row->src_step, window->dst, row->advance * row->src_step,
                         row->period * row->dst_step,   1,           window};
        if (has_runs && row->alike.begin <= at && at < row->alike.end) {
            run.blocks = bo_ceil_div(row->alike.end - at, row->period);
            if (at + 1 == row->alike.begin + row->period) at = row->alike.end - 1;
        }
        cut_run(&c, run);
    }
    return c.next;
}
