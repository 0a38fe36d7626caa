/* Cuts a tile's rows into parts that fit the line. Nothing here depends on the dtype. */
#include "pool/columns/columns.h"

enum { HALOS_A_LINE = 4 };
/* More rows than this keep enough reads under way by themselves. */
enum { MOST_PREFETCHED_ROWS = 4 };

typedef struct {
    char *line;
    bo_extent *windows, *heights;
    bo_line_run *runs;
    bo_line_part *parts;
    int64_t positions, bytes;
} buffers;

static buffers buffers_for(const bo_plan *plan, char *scratch)
{
    const bo_axis *axis = &plan->axes[2];
    const int64_t position = plan->inner * plan->real_bytes, width = plan->tile[BO_WIDTH],
                  extent = window_extent(axis);
    const int64_t halo = axis->adaptive ? 1 : bo_max(0, extent - axis->stride);
    buffers b = {.positions = bo_max(BO_COLUMNS_LINE_BYTES / position, extent + (HALOS_A_LINE - 1) * halo)};
    b.line = bo_carve(scratch, &b.bytes, b.positions * position + 2 * BO_CACHE_LINE);
    b.windows = bo_carve(scratch, &b.bytes, width * (int64_t)sizeof *b.windows);
    b.heights = bo_carve(scratch, &b.bytes, plan->tile[BO_HEIGHT] * (int64_t)sizeof *b.heights);
    b.runs = bo_carve(scratch, &b.bytes, width * (int64_t)sizeof *b.runs);
    b.parts = bo_carve(scratch, &b.bytes, width * (int64_t)sizeof *b.parts);
    return b;
}

int64_t bo_columns_scratch(const bo_plan *plan) { return buffers_for(plan, NULL).bytes; }

static const bo_line_part *cut_parts(const bo_plan *plan, const buffers *b, const bo_box *box,
                                     const bo_box *sources)
{
    const int64_t inner = plan->inner;
    const bo_row_of_results row = bo_list_axis(plan, 2, box, sources, inner, inner, b->windows);
    bo_line_part *part = b->parts;
    bo_line_run *run = b->runs;
    for (int64_t at = 0; at < row.count; part++) {
        const int64_t first = row.windows[at].first, start = at;
        *part = (bo_line_part){first * inner, .runs = run};
        for (; at < row.count && row.windows[at].first + row.windows[at].count <= first + b->positions;
             at++) {
            const bo_extent *window = &row.windows[at];
            part->length = (window->first + window->count - first) * inner;
            if (row.advance == 1 && bo_max(start, row.alike.begin) < at && at < row.alike.end)
                run[-1].length += (int32_t)inner;
            else
                *run++ = (bo_line_run){window->dst, (int32_t)((window->first - first) * inner),
                                       (int32_t)inner, window->count, window->divisor};
        }
        part->runs_end = run;
    }
    return part;
}

static void pool_slice(bo_column_row *row, void (*pool_row)(const bo_column_row *), const bo_box *box,
                       const bo_box *sources, const bo_extent *heights, int64_t outer, int64_t depth)
{
    const bo_plan *plan = row->pass->plan;
    const bo_extent slices = bo_extent_of(plan, 0, depth, 0);
    row->divisors[0] = slices.divisor;
    for (int64_t height = box->begin[BO_HEIGHT]; height < box->end[BO_HEIGHT]; height++, heights++) {
        row->divisors[1] = heights->divisor;
        row->row_count = 0;
        for (int64_t i = 0; i < slices.count; i++)
            for (int64_t j = 0; j < heights->count; j++)
                row->rows[row->row_count++] =
                    offset_of(plan->src_pitch, outer, slices.first + i * plan->axes[0].dilation,
                              sources->begin[BO_HEIGHT] + heights->first + j * plan->axes[1].dilation,
                              sources->begin[BO_WIDTH]);
        const int64_t new_rows =
            slices.count > 1 ? row->row_count : bo_min(row->row_count, usual_stride(&plan->axes[1]));
        row->first_prefetched =
            row->row_count - (plan->prefetches && new_rows <= MOST_PREFETCHED_ROWS ? new_rows : 0);
        row->dst = offset_of(plan->dst_pitch, outer, depth, height, box->begin[BO_WIDTH]);
        row->limit = bo_end_of_piece(plan, box, (int64_t[BO_INNER]){outer, depth, height});
        pool_row(row);
    }
}

void bo_walk_columns(const bo_pass *pass, void (*pool_row)(const bo_column_row *), int64_t begin, int64_t end,
                     void *scratch)
{
    const bo_plan *plan = pass->plan;
    const buffers b = buffers_for(plan, scratch);
    bo_column_row row = {pass, b.parts, .line = b.line};
    /* Vectors run past the end of a part, where stale subnormals would slow the arithmetic. */
    memset(b.line, 0, (size_t)((char *)b.windows - b.line));
    for (int64_t index = begin, listed = -1; index < end; index++) {
        const bo_box box = tile_at(plan, index), sources = bo_sources_of(plan, box);
        if (listed != box.begin[BO_WIDTH]) row.parts_end = cut_parts(plan, &b, &box, &sources);
        listed = box.begin[BO_WIDTH];
        bo_list_axis(plan, 1, &box, &sources, 1, 1, b.heights);
        for (int64_t outer = box.begin[BO_OUTER]; outer < box.end[BO_OUTER]; outer++)
            for (int64_t depth = box.begin[BO_DEPTH]; depth < box.end[BO_DEPTH]; depth++)
                pool_slice(&row, pool_row, &box, &sources, b.heights, outer, depth);
    }
}
