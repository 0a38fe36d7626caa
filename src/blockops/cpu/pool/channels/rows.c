/* The rows method, for the extrema of wide windows in large planes. It has the channels method's scans, with
   other lanes: rows are transposed into lanes to scan across, and then columns are the lanes to scan down. */
#include "base/tensor.h"
#include "pool/channels/channels.h"
#include "runtime/kernels.h"

enum { CELL = BO_ROWS_AT_ONCE };

/* A share's scratch. `across` and `scanned` hold CELL rows as lanes, and `ring` holds results of those. */
typedef struct {
    char *across, *scanned, *scanned_tags, *ring, *ring_tags, *suffixes;
    bo_extent *windows, *lines;
    bo_source_row *rows;
    int64_t ring_rows, ring_pitch, bytes;
} buffers;

static int64_t band_of(const bo_plan *plan)
{
    return bo_ceil_div(plan->axes[1].kernel, plan->axes[1].stride);
}

static buffers buffers_for(const bo_plan *plan, char *scratch)
{
    const int64_t size = plan->real_bytes, tag_size = size * plan->traits.has_argmax,
                  width = plan->tile[BO_WIDTH];
    const int64_t sources = sources_for(plan, BO_WIDTH, width) + BO_SQUARE;
    /* An odd number of cache lines a row spreads a column over the cache. */
    buffers b = {.ring_rows = bo_round_up(sources_for(plan, BO_HEIGHT, band_of(plan)) + CELL - 1, CELL),
                 .ring_pitch = bo_round_up(width, BO_SQUARE) | BO_SQUARE};
    b.across = bo_carve(scratch, &b.bytes, sources * CELL * size);
    b.scanned = bo_carve(scratch, &b.bytes, width * CELL * size);
    b.scanned_tags = bo_carve(scratch, &b.bytes, width * CELL * tag_size);
    b.ring = bo_carve(scratch, &b.bytes, b.ring_rows * b.ring_pitch * size);
    b.ring_tags = bo_carve(scratch, &b.bytes, b.ring_rows * b.ring_pitch * tag_size);
    b.suffixes = bo_carve(scratch, &b.bytes,
                          bo_max(plan->most_taps[1], plan->most_taps[2]) * 2 * BO_MOST_BLOCK * size);
    b.windows = bo_carve(scratch, &b.bytes, width * (int64_t)sizeof(bo_extent));
    b.lines = bo_carve(scratch, &b.bytes, plan->tile[BO_HEIGHT] * (int64_t)sizeof(bo_extent));
    b.rows = bo_carve(scratch, &b.bytes,
                      sources_for(plan, BO_HEIGHT, plan->tile[BO_HEIGHT]) * (int64_t)sizeof(bo_source_row));
    return b;
}

int64_t bo_rows_scratch(const bo_plan *plan) { return buffers_for(plan, NULL).bytes; }

typedef struct {
    const bo_pass *pass;
    const bo_channel_loop *across,
        *down; /* lists of loops. The second stores, so it is for the array's type. */
    const bo_channel_kernels *stored, *computed; /* for the arrays' type, and for the buffers' */
    buffers b;
    bo_box results, sources;
    int32_t places[BO_SQUARE];
} scanner;

static const bo_channel_loop *scan_for(const bo_channel_loop *loop, bo_stage stage, int64_t lanes)
{
    while (loop->kind != BO_SCAN || loop->stage != stage || loop->block > lanes) BO_ASSERT((++loop)->run);
    return loop;
}

static bool run_scan(const scanner *s, const bo_channel_loop *loop, bo_fold fold, int64_t lanes,
                     const bo_extent *lines, const bo_extent *end)
{
    static const bo_extent start = {0};
    bo_stroke strokes[2];
    fold.plan = s->pass->plan;
    fold.suffixes = s->b.suffixes;
    fold.strokes = strokes;
    fold.strokes_end =
        bo_cut_strokes(&(bo_row_of_results){.windows = &start, .count = 1}, lanes, loop->block, strokes);
    return loop->run(&fold, lines, end);
}

static void send_to_ring(const scanner *s, char *ring, char *scanned, int64_t row)
{
    const int64_t width = box_length(&s->results, BO_WIDTH), size = s->pass->plan->real_bytes;
    bo_planes rows = {ring + row % s->b.ring_rows * s->b.ring_pitch * size, .planes = CELL,
                      .pitch = s->b.ring_pitch};
    for (int64_t next = 0; next < width; next += BO_SQUARE) {
        const int64_t at = bo_min(next, width - BO_SQUARE);
        rows.ring = scanned + at * CELL * size;
        s->computed->values_out(&rows, at, s->places, BO_SQUARE);
    }
}

/* Scans CELL rows from `row` of the tile, whose sources start at `from`. */
static bool scan_across(const scanner *s, int64_t from, int64_t row)
{
    static const bo_source_row only_row = {0};
    static const bo_extent only_line = {.count = 1};
    const bo_plan *plan = s->pass->plan;
    const buffers *b = &s->b;
    const int64_t pitch = plan->src_pitch[BO_HEIGHT], width = box_length(&s->sources, BO_WIDTH);
    from += row * pitch;
    bo_planes rows = {bo_shifted(s->pass->src, from * plan->itemsize),
                      NULL,
                      bo_min(CELL, box_length(&s->sources, BO_HEIGHT) - row),
                      pitch,
                      s->pass->src_size - from,
                      plan->prefetches ? CELL * pitch : 0};
    const int64_t lanes = bo_round_up(rows.planes, BO_SQUARE);
    for (int64_t at = 0; at < width; at += BO_SQUARE) {
        rows.ring = b->across + at * CELL * plan->real_bytes;
        s->stored->values_in(&rows, at, s->places, bo_min(BO_SQUARE, width - at));
    }
    const bo_fold fold = {.src = b->across,
                          .dst = b->scanned,
                          .dst_tags = b->scanned_tags,
                          .windows = b->windows,
                          .windows_end = b->windows + box_length(&s->results, BO_WIDTH),
                          .rows = &only_row,
                          .src_step = CELL};
    if (!run_scan(s, scan_for(s->across, BO_FIRST, lanes), fold, lanes, &only_line, &only_line + 1))
        return false;
    send_to_ring(s, b->ring, b->scanned, row);
    if (plan->traits.has_argmax) send_to_ring(s, b->ring_tags, b->scanned_tags, row);
    return true;
}

static bool scan_plane(const scanner *s, int64_t outer)
{
    const bo_pass *pass = s->pass;
    const bo_plan *plan = pass->plan;
    const int64_t from =
        offset_of(plan->src_pitch, outer, 0, s->sources.begin[BO_HEIGHT], s->sources.begin[BO_WIDTH]);
    const int64_t to =
        offset_of(plan->dst_pitch, outer, 0, s->results.begin[BO_HEIGHT], s->results.begin[BO_WIDTH]);
    const int64_t height = box_length(&s->results, BO_HEIGHT), width = box_length(&s->results, BO_WIDTH);
    const bo_fold fold = {.src = s->b.ring,
                          .src_tags = s->b.ring_tags,
                          .dst = bo_shifted(pass->dst, to * plan->itemsize),
                          .dst_tags = bo_shifted(pass->argmax, to * plan->argmax_bytes),
                          .rows = s->b.rows};
    const bo_channel_loop *down = scan_for(s->down, BO_LAST, width);
    for (int64_t line = 0, rows = 0, end; line < height; line = end) {
        end = bo_min(height, line + band_of(plan));
        for (const bo_extent *last = s->b.lines + end - 1; rows < last->first + last->count; rows += CELL)
            if (!scan_across(s, from, rows)) return false;
        run_scan(s, down, fold, width, s->b.lines + line, s->b.lines + end);
    }
    return true;
}

void bo_scan_rows(const bo_pass *pass, int64_t begin, int64_t end, void *scratch)
{
    const bo_plan *plan = pass->plan;
    const bo_typed_kernels *const *typed = bo_current_kernels()->typed;
    scanner s = {pass,
                 plan->channel_loops->first_choice,
                 plan->storing_loops->first_choice,
                 typed[plan->dtype]->channels,
                 typed[bo_compute_dtype(plan->dtype)]->channels,
                 .b = buffers_for(plan, scratch)};
    for (int i = 0; i < BO_SQUARE; i++) s.places[i] = i * CELL;
    for (int64_t index = begin; index < end; index++) {
        s.results = tile_at(plan, index);
        s.sources = bo_sources_of(plan, s.results);
        bo_list_axis(plan, 1, &s.results, &s.sources, 1, plan->dst_pitch[BO_HEIGHT], s.b.lines);
        bo_list_axis(plan, 2, &s.results, &s.sources, CELL, CELL, s.b.windows);
        for (int64_t row = 0; row < box_length(&s.sources, BO_HEIGHT); row++)
            s.b.rows[row].src = row % s.b.ring_rows * s.b.ring_pitch;
        for (int64_t outer = s.results.begin[BO_OUTER]; outer < s.results.end[BO_OUTER]; outer++)
            while (!scan_plane(&s, outer)) {
                s.across = plan->channel_loops->careful;
                if (plan->storing_loops->careful) s.down = plan->storing_loops->careful;
            }
    }
}
