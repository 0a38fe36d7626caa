#include "pool/reduce/accumulator.h"
#include "pool/fold/schedule.h"
#include "pool/windows.h"

enum {
    BLOCK_ROWS = 64,
    FULL_ROW = 64,         /* lanes that keep a CPU's adders busy */
    LONGEST_ROW = 32 * 16, /* lanes, of a row of several steps */
    PART_ITEMS = 64 << 10, /* repay a thread */
    PART_STEPS = 2 << 10,  /* repay a row of states */
};

int64_t bo_steps_per_row(int64_t steps, int64_t channels)
{
    int64_t count = 1;
    /* Whole vectors, and enough of them, as long as there are rows to repay combining the lanes at the end.
     */
    while (channels < 32 && (count * channels < FULL_ROW || count * channels % BO_MAX_LANES) &&
           8 * count <= steps)
        count *= 2;
    return count;
}

int64_t bo_parts_of(double steps, int64_t channels)
{
    const double for_items = steps * (double)channels / PART_ITEMS, for_steps = steps / PART_STEPS;
    const double parts = for_items < for_steps ? for_items : for_steps;
    return parts < 2 ? 1 : parts < BO_MOST_PARTS ? (int64_t)parts : BO_MOST_PARTS;
}

/* With a vector to spare. */
static int64_t word_bytes(int64_t lanes, int64_t lane_bytes)
{
    return (lanes * lane_bytes + 2 * BO_MOST_VECTOR_BYTES - 1) & -BO_CACHE_LINE;
}

int64_t bo_states_bytes(const bo_reducer *reducer, int64_t channels)
{
    const int64_t lane_bytes = reducer->traits->lane_bytes;
    return state_bytes(reducer) / lane_bytes * word_bytes(bo_max(channels, LONGEST_ROW), lane_bytes);
}

int64_t bo_accumulator_bytes(const bo_reducer *reducer, int64_t channels, double steps)
{
    const int64_t depth =
        reducer->traits->rounds ? 65 - __builtin_clzll((uint64_t)(steps / BLOCK_ROWS) + BO_MOST_PARTS) : 1;
    return depth * bo_states_bytes(reducer, channels);
}

static int64_t lanes_in_row(const bo_accumulator *a) { return a->channels * a->steps_per_row; }
static char *level(const bo_accumulator *a, int64_t index)
{
    return a->stack + index * a->reducer->traits->words * a->word;
}

static void open_block(bo_accumulator *a)
{
    a->rows_in_block = 0;
    /* Halving the row at the end reads a vector past it. */
    a->reducer->clear(level(a, a->top), a->word,
                      lanes_in_row(a) + (a->steps_per_row > 1) * (a->reducer->lanes - 1), a->first_label);
}

static void merge_into(const bo_accumulator *a, char *states, const char *later, int64_t lanes, int64_t label)
{
    a->reducer->accumulate(&(bo_rows){a->arithmetic, states, a->word, later, a->word, .rows = 1,
                                      .lanes = lanes, .label = label});
}

static void merge_top(bo_accumulator *a)
{
    a->top--;
    merge_into(a, level(a, a->top), level(a, a->top + 1), lanes_in_row(a), 0);
}

/* As in counting in binary, sums of equally many blocks are merged. */
static void next_block_if_full(bo_accumulator *a)
{
    if (a->rows_in_block < BLOCK_ROWS || !a->reducer->traits->rounds) return;
    for (int64_t carries = __builtin_ctzll((uint64_t)++a->blocks); carries > 0; carries--) merge_top(a);
    a->top++;
    open_block(a);
}

void bo_start_accumulator(bo_accumulator *a, char *memory)
{
    a->stack = memory;
    a->word = word_bytes(lanes_in_row(a), a->reducer->traits->lane_bytes);
    a->top = a->blocks = 0;
    a->needs_fallback = false;
    open_block(a);
}

void bo_add_steps(bo_accumulator *a, bo_stretch from, int64_t steps, int64_t pitch, int64_t first_label)
{
    const int64_t each = a->steps_per_row, size = bo_itemsize(a->arithmetic->dtype);
    bo_rows rows = {a->arithmetic, NULL, a->word,     from.src, 0,        from.room, 0,
                    pitch * each,  0,    first_label, each,     a->ahead, from.mask};
    for (; steps > 0; steps -= rows.rows * each) {
        next_block_if_full(a);
        rows.rows = bo_max(1, bo_div(steps, each));
        if (a->reducer->traits->rounds) rows.rows = bo_min(rows.rows, BLOCK_ROWS - a->rows_in_block);
        rows.lanes = bo_min(steps, each) * a->channels;
        rows.states = level(a, a->top);
        a->needs_fallback |= !a->reducer->accumulate(&rows);
        a->rows_in_block += rows.rows;
        rows.src = bo_shifted(rows.src, rows.rows * rows.pitch * size);
        rows.mask = bo_shifted(rows.mask, rows.rows * rows.pitch);
        rows.src_room -= rows.rows * rows.pitch;
        rows.label += rows.rows * each;
    }
}

const char *bo_close_part(bo_accumulator *a)
{
    while (a->top > 0) merge_top(a);
    return a->stack;
}

void bo_add_part(bo_accumulator *a, const char *states)
{
    next_block_if_full(a);
    merge_into(a, level(a, a->top), states, lanes_in_row(a), 0);
    a->rows_in_block = BLOCK_ROWS;
}

bool bo_store_accumulator(bo_accumulator *a, char *dst, char *argmax, double divisor, double inputs)
{
    if (a->needs_fallback) return false;
    bo_close_part(a);
    /* A lane's label so far is that of its row, and the second half of a row comes so many steps after the
     * first. */
    for (int64_t steps = a->steps_per_row / 2; steps > 0; steps /= 2)
        merge_into(a, a->stack, a->stack + steps * a->channels * a->reducer->traits->lane_bytes,
                   steps * a->channels, steps);
    bo_window_run one_tap = {.count = 1, .taps = 1, .divisor = 1, .inputs = 1, .phases = 1};
    const bo_windows windows = {&one_tap, 1, .tap_step = 1};
    const bo_line line = lone_line(divisor, inputs);
    const bo_tile tile = {a->arithmetic,
                          a->reducer,
                          {[BO_SRC] = a->stack, [BO_DST] = dst, [BO_ARGMAX] = argmax},
                          a->word,
                          .dst_shape = {1, 1, 1, 1, a->channels},
                          .src_room = a->channels,
                          .lines = &line,
                          .line_count = 1,
                          .windows = &windows};
    bo_schedule schedule;
    return bo_fold_tile(&tile, cleared_schedule(&schedule));
}
