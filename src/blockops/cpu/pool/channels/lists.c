/* Lists where the taps of one tile lie, in the arrays or in the rings. */
#include "pool/channels/channels.h"

enum { DEPTH, HEIGHT, WIDTH };

int64_t bo_place_lists(const bo_plan *plan, char *memory, bo_channel_lists *lists)
{
    const int64_t *tile = plan->tile, lines = tile[BO_DEPTH] * tile[BO_HEIGHT];
    const int64_t src_width = tile_sources(plan, BO_WIDTH);
    const int64_t rows = bo_max(lines, tile_sources(plan, BO_DEPTH) * tile_sources(plan, BO_HEIGHT));
    int64_t used = 0;
    lists->heights = bo_carve(memory, &used, tile[BO_HEIGHT] * (int64_t)sizeof(bo_extent));
    lists->windows = bo_carve(memory, &used, tile[BO_WIDTH] * (int64_t)sizeof(bo_extent));
    for (int i = 0; i < 2; i++)
        lists->strokes[i] =
            bo_carve(memory, &used, 2 * bo_max(src_width, tile[BO_WIDTH]) * (int64_t)sizeof(bo_stroke));
    lists->down_lines = bo_carve(memory, &used, lines * (int64_t)sizeof(bo_extent));
    lists->across_lines = bo_carve(memory, &used, rows * (int64_t)sizeof(bo_extent));
    lists->down_rows = bo_carve(memory, &used,
                                bo_max(rows, lines * plan->most_taps[0] * plan->most_taps[1]) *
                                    (int64_t)sizeof(bo_source_row));
    lists->across_rows = bo_carve(memory, &used, rows * (int64_t)sizeof(bo_source_row));
    lists->needs = bo_carve(memory, &used, lines * (int64_t)sizeof(int32_t));
    lists->weights = bo_carve(memory, &used, src_width * (int64_t)sizeof(double));
    return used;
}

static bo_real product(const bo_plan *plan, bo_real a, bo_real b)
{
    return plan->real_bytes == 4 ? (bo_real){.f32 = a.f32 * b.f32} : (bo_real){.f64 = a.f64 * b.f64};
}

/* Where the rows of a box lie: in an array, or if it has rows, in a ring. */
typedef struct {
    int64_t height, ring_rows, pitch[3];
} row_places;

static row_places places_of(const bo_box *box, const int64_t *pitch, const bo_ring *ring, int64_t cell)
{
    const int64_t height = box_length(box, BO_HEIGHT), width = box_length(box, BO_WIDTH);
    if (!ring->rows) return (row_places){height, 0, {pitch[BO_DEPTH], pitch[BO_HEIGHT], pitch[BO_WIDTH]}};
    return (row_places){height, ring_rows(ring, width), {0, width * cell, cell}};
}

static int64_t row_place(const row_places *places, int64_t depth, int64_t height)
{
    if (!places->ring_rows) return depth * places->pitch[DEPTH] + height * places->pitch[HEIGHT];
    const int64_t row = depth * places->height + height;
    return (row < places->ring_rows ? row : row - bo_div(row, places->ring_rows) * places->ring_rows) *
           places->pitch[HEIGHT];
}

static double weight_of(const bo_plan *plan, const bo_channel_lists *lists, int index, int64_t source)
{
    if (plan->traits.labels != BO_WEIGHTS) return 1;
    return 1 / (double)window_divisor(&plan->axes[index], lists->sources.begin[BO_DEPTH + index] + source,
                                      plan->counts_padding);
}

/* A line for each row of results, with all the rows that it reads. Lines that are scanned share theirs. */
static void list_down(const bo_plan *plan, bool scans, const row_places *from, const row_places *to,
                      bo_channel_lists *lists)
{
    const int64_t depth_step = tap_step(plan, DEPTH), height_step = tap_step(plan, HEIGHT);
    bo_extent *line = lists->down_lines;
    bo_source_row *row = lists->down_rows;
    int64_t needed = 0;
    for (int64_t h = 0; scans && h < from->height; h++)
        *row++ = (bo_source_row){.src = row_place(from, 0, h)};
    for (int64_t d = 0; d < box_length(&lists->results, BO_DEPTH); d++) {
        const bo_extent depth =
            bo_extent_of(plan, DEPTH, lists->results.begin[BO_DEPTH] + d, lists->sources.begin[BO_DEPTH]);
        for (int64_t h = 0; h < to->height; h++, line++) {
            const bo_extent *height = &lists->heights[h];
            *line = (bo_extent){row_place(to, d, h),
                                scans ? height->first : (int32_t)(row - lists->down_rows),
                                depth.count * height->count,
                                depth.label + height->label,
                                height->label_step,
                                product(plan, depth.divisor, height->divisor),
                                product(plan, depth.inputs, height->inputs)};
            for (int32_t i = 0; !scans && i < depth.count; i++)
                for (int32_t j = 0; j < height->count; j++) {
                    const int64_t slice = depth.first + i * depth_step,
                                  source = height->first + j * height_step;
                    *row++ = (bo_source_row){
                        row_place(from, slice, source),
                        depth.label + i * depth.label_step + height->label + j * height->label_step,
                        weight_of(plan, lists, DEPTH, slice) * weight_of(plan, lists, HEIGHT, source)};
                }
            if (line->count)
                needed = bo_max(needed, (depth.first + (depth.count - 1) * depth_step) * from->height +
                                            height->first + (height->count - 1) * height_step + 1);
            lists->needs[line - lists->down_lines] = (int32_t)needed;
        }
    }
    lists->line_count = line - lists->down_lines;
}

/* A line for each row of `box`, which reads that row alone. */
static void list_across(const bo_box *box, const row_places *from, const row_places *to, bool is_last,
                        bo_channel_lists *lists)
{
    for (int64_t d = 0, row = 0; d < box_length(box, BO_DEPTH); d++)
        for (int64_t h = 0; h < box_length(box, BO_HEIGHT); h++, row++) {
            lists->across_rows[row] = (bo_source_row){.src = row_place(from, d, h)};
            lists->across_lines[row] =
                (bo_extent){.dst = row_place(to, d, h), .first = (int32_t)row, .count = 1};
            if (!is_last) continue;
            lists->across_lines[row].divisor = lists->down_lines[row].divisor;
            lists->across_lines[row].inputs = lists->down_lines[row].inputs;
        }
}

/* All the columns are alike, so only the first is listed. */
static void list_columns(int64_t width, const row_places *from, const row_places *to, bo_channel_lists *lists)
{
    static const bo_extent column = {.count = 1};
    lists->down = (bo_row_of_results){&column, width, from->pitch[WIDTH], to->pitch[WIDTH], {0, width}, 1, 1};
}

void bo_list_channels(const bo_plan *plan, const bo_channel_shape *shape, const bo_box *box, int64_t cell,
                      bo_channel_lists *lists)
{
    lists->results = *box;
    lists->sources = bo_sources_of(plan, *box);
    if (takes_whole_rows(plan)) {
        lists->sources.begin[BO_WIDTH] = 0;
        lists->sources.end[BO_WIDTH] = plan->src_shape[BO_WIDTH];
    }
    lists->cell = cell;
    const int64_t src_width = box_length(&lists->sources, BO_WIDTH), width = box_length(box, BO_WIDTH);
    const row_places from = places_of(&lists->sources, plan->src_pitch, &shape->sources, cell),
                     to = places_of(box, plan->dst_pitch, &shape->results, cell);
    const bool goes_across_first = shape->has_two_stages && !shape->goes_down_first;
    bo_list_axis(plan, HEIGHT, box, &lists->sources, 1, 1, lists->heights);
    lists->across =
        bo_list_axis(plan, WIDTH, box, &lists->sources, shape->goes_down_first ? cell : from.pitch[WIDTH],
                     goes_across_first ? cell : to.pitch[WIDTH], lists->windows);
    for (int64_t i = 0; plan->traits.labels == BO_WEIGHTS && i < src_width; i++)
        lists->weights[i] = weight_of(plan, lists, WIDTH, i);
    if (!shape->has_two_stages) {
        list_down(plan, false, &from, &to, lists);
    } else if (shape->goes_down_first) {
        const row_places middle = {to.height, shape->middle.rows, {0, src_width * cell, cell}};
        list_down(plan, shape->scans_down, &from, &middle, lists);
        list_columns(src_width, &from, &middle, lists);
        list_across(box, &middle, &to, true, lists);
    } else {
        const row_places middle = {from.height, shape->middle.rows, {0, width * cell, cell}};
        list_across(&lists->sources, &from, &middle, false, lists);
        list_down(plan, shape->scans_down, &middle, &to, lists);
        list_columns(width, &middle, &to, lists);
    }
}
