#include "pool/tally/tally.h"
#include "base/tensor.h"
#include "pool/long_window/limits.h"

int64_t bo_steps_a_row(int64_t channels) { return channels <= BO_LONG_WINDOW_MOST_INNER ? BO_MAX_LANES : 1; }

static int64_t array_bytes(int64_t lanes)
{
    return (((lanes - 1) | (BO_MAX_LANES - 1)) + 1 + BO_MAX_LANES) * 8;
}
int64_t bo_tally_bytes(int64_t channels)
{
    return 3 * array_bytes(bo_max(channels, BO_MAX_LANES * BO_LONG_WINDOW_MOST_INNER));
}

static bool rounds(const bo_tally *tally)
{
    return tally->plan->traits.is_sum && bo_is_float(tally->plan->dtype);
}

void bo_start_tally(bo_tally *tally, const bo_plan *plan, void *memory, int64_t channels, int64_t steps_a_row,
                    int64_t first_tap)
{
    char *const values = memory;
    const int64_t lanes = channels * steps_a_row, bytes = array_bytes(lanes);
    *tally = (bo_tally){plan,     {values, values + bytes, (double *)(values + 2 * bytes), lanes},
                        channels, steps_a_row,
                        0,        false};
    plan->tally->clear(&tally->lanes, first_tap);
}

static void flush(bo_tally *tally, bool is_last)
{
    if (!tally->has_totals) memset(tally->lanes.totals, 0, (size_t)array_bytes(tally->lanes.count));
    tally->has_totals = true;
    tally->rows_in_block = 0;
    tally->plan->tally->flush(&tally->lanes, is_last);
}

static void take_rows(bo_tally *tally, bo_rows *rows, int64_t count)
{
    for (; count > 0; count -= rows->count) {
        if (rounds(tally) && tally->rows_in_block == BO_SUM_BLOCK) flush(tally, false);
        rows->count = rounds(tally) ? bo_min(count, BO_SUM_BLOCK - tally->rows_in_block) : count;
        tally->plan->tally->take(tally->plan, &tally->lanes, rows);
        tally->rows_in_block += rows->count;
        rows->src += rows->count * rows->pitch;
        rows->tap += rows->count * rows->taps_a_row;
    }
}

void bo_add_steps(bo_tally *tally, const void *src, int64_t pitch_bytes, int64_t steps, int64_t first_tap,
                  const void *array_end)
{
    const int64_t each = tally->steps_a_row, whole = bo_div(steps, each);
    bo_rows rows = {src, array_end, 0, pitch_bytes * each, tally->lanes.count, first_tap, each};
    take_rows(tally, &rows, whole);
    rows.lanes = (steps - whole * each) * tally->channels;
    take_rows(tally, &rows, rows.lanes > 0);
}

void bo_join_tallies(bo_tally *tally, bo_tally *later)
{
    if (rounds(tally)) {
        flush(tally, false);
        flush(later, false);
        for (int64_t i = 0; i < tally->lanes.count; i++) tally->lanes.totals[i] += later->lanes.totals[i];
    }
    tally->plan->tally->merge(&tally->lanes, &later->lanes);
}

/* A lane's tag so far counts whole rows. */
static void add_places_in_row(const bo_tally *tally)
{
    for (int64_t step = 0, lane = 0; step < tally->steps_a_row; step++)
        for (const int64_t end = lane + tally->channels; lane < end; lane++) {
            if (tally->plan->real_bytes == 4) ((uint32_t *)tally->lanes.tags)[lane] += (uint32_t)step;
            else ((uint64_t *)tally->lanes.tags)[lane] += (uint64_t)step;
        }
}

void bo_finish_tally(bo_tally *tally, const bo_pass *pass, int64_t at, double divisor, double inputs)
{
    const bo_plan *plan = tally->plan;
    if (tally->has_totals) flush(tally, true);
    if (plan->traits.has_argmax && tally->steps_a_row > 1) add_places_in_row(tally);
    bo_tally_lanes front = tally->lanes;
    while (front.count > tally->channels) {
        const int64_t bytes = (front.count /= 2) * plan->real_bytes;
        plan->tally->merge(&front,
                           &(bo_tally_lanes){front.values + bytes, front.tags + bytes, NULL, front.count});
    }
    plan->tally->store(pass, &front, at, plan->divisor ? plan->divisor : divisor, inputs);
}
