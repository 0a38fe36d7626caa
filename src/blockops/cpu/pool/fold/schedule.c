#include "pool/fold/schedule.h"

enum {
    SHORT_LINE = 64,       /* vectors. A shorter line shares its steps with those of the next images. */
    MOST_SHARED_RUNS = 32, /* so that such a line always fits the list */
    MANY_VECTORS = 12,     /* A window with more channels has a ring of its own. */
};

typedef struct {
    const bo_tile *tile;
    bo_schedule *schedule;
    int64_t lanes, abreast, channels;
    int64_t packed_step, packed_windows; /* the step between windows that may be packed, and how many fit */
    int64_t vectors;                     /* of the step that is being filled */
    int64_t images;
    bool is_adjacent, is_in_ring, is_complete, is_right;
} builder;

/* Windows of one run, with offsets in items. */
typedef struct {
    const bo_window_run *run;
    int64_t src, dst, src_step, dst_step;
    int64_t count, channels;
    int64_t windows_per_vector, vectors_per_window; /* one of these is 1 */
} stretch;

static stretch stretch_of(const builder *b, const bo_window_run *run)
{
    const int64_t src_pitch = b->tile->src_pitch[BO_WIDTH], dst_pitch = b->tile->dst_pitch[BO_WIDTH];
    stretch s = {run,
                 run->source * src_pitch,
                 run->result * dst_pitch,
                 run->source_step * src_pitch,
                 run->result_step * dst_pitch,
                 run->count,
                 b->channels,
                 .windows_per_vector = 1};
    if (s.count > 1 && s.dst_step == s.channels && (b->schedule->adjacent || s.channels >= b->lanes)) {
        /* Windows that lie one position apart are one window of many channels. */
        if (s.src_step == s.channels && !b->tile->lane_divisors) s.channels *= s.count, s.count = 1;
        else if (s.src_step == b->packed_step) s.windows_per_vector = b->packed_windows;
    }
    s.vectors_per_window = (s.channels + b->lanes - 1) >> __builtin_ctzll((uint64_t)b->lanes);
    if (b->is_adjacent) s.vectors_per_window = bo_round_up(s.vectors_per_window, b->abreast);
    return s;
}

/* ---- Steps and loops ---- */

static bool run_kernel(const bo_tile *tile, const bo_schedule *schedule)
{
    return (schedule->first_adjacent == 0 || tile->reducer->fold(tile, schedule)) &&
           (schedule->first_adjacent >= schedule->loop_count || tile->reducer->fold_adjacent(tile, schedule));
}

static void run_schedule(builder *b) { b->is_right = b->is_right && run_kernel(b->tile, b->schedule); }

static void start_loop(bo_schedule *schedule)
{
    if (schedule->loop_count && schedule->loops[schedule->loop_count - 1].count == 0) return;
    schedule->loops[schedule->loop_count++] = (bo_fold_loop){schedule->steps + schedule->step_count, 0};
}

/* A list that is full is run on all lines, and then starts again with the rest of the line. */
static void make_room(builder *b, int64_t steps)
{
    bo_schedule *schedule = b->schedule;
    if (schedule->step_count + steps < BO_MOST_STEPS) return;
    b->is_complete = false;
    if (schedule->spans_lines && schedule->adjacent)
        schedule->adjacent = b->tile->dst_shape[BO_WIDTH] * b->channels;
    schedule->spans_lines = false;
    run_schedule(b);
    schedule->step_count = schedule->loop_count = 0;
    if (b->is_adjacent) schedule->first_adjacent = 0;
    start_loop(schedule);
}

/* A step that is not full takes its last vector again. */
static void end_step(builder *b, const stretch *s)
{
    if (!b->vectors) return;
    bo_schedule *schedule = b->schedule;
    bo_fold_step *step = schedule->steps + schedule->step_count++;
    for (int64_t i = b->vectors; i < b->abreast; i++)
        step->src[i] = step->src[i - 1], step->dst[i] = step->dst[i - 1],
        step->channel[i] = step->channel[i - 1];
    step->last_load = step->src[b->abreast - 1] + (s->run->taps - 1) * schedule->tap_pitch;
    step->src_advance = step->dst_advance = 0;
    step->next = step + 1;
    step->windows = s->run;
    step->is_packed = s->windows_per_vector > 1;
    schedule->loops[schedule->loop_count - 1].count++;
    b->vectors = 0;
}

static void add_vector(builder *b, const stretch *s, int64_t image, int64_t window, int64_t channel)
{
    if (!b->vectors && !b->is_in_ring) make_room(b, 1);
    bo_fold_step *step = b->schedule->steps + b->schedule->step_count;
    step->src[b->vectors] = image * b->tile->src_pitch[BO_OUTER] + s->src + window * s->src_step + channel;
    step->dst[b->vectors] = image * b->tile->dst_pitch[BO_OUTER] + s->dst + window * s->dst_step + channel;
    step->channel[b->vectors] = channel;
    if (++b->vectors == b->abreast) end_step(b, s);
}

static void start_ring(builder *b, int64_t steps)
{
    make_room(b, steps);
    start_loop(b->schedule);
    b->is_in_ring = true;
}

static void end_ring(builder *b, int64_t turns, int64_t src_advance, int64_t dst_advance)
{
    bo_schedule *schedule = b->schedule;
    bo_fold_loop *loop = schedule->loops + schedule->loop_count - 1;
    bo_fold_step *last = schedule->steps + schedule->step_count - 1;
    loop->count *= turns;
    last->next = loop->first;
    last->src_advance = src_advance;
    last->dst_advance = dst_advance;
    b->is_in_ring = false;
    start_loop(schedule);
}

/* ---- Windows ---- */

/* A last vector that would be partial steps back, and repeats some channels. */
static void add_windows(builder *b, const stretch *s, int64_t first, int64_t end)
{
    const int64_t lanes = b->lanes, last_channel = bo_max(0, s->channels - lanes);
    for (int64_t image = 0; image < b->images; image++)
        for (int64_t window = first; window < bo_min(end, s->count); window += s->windows_per_vector) {
            int64_t channel = 0;
            if (s->vectors_per_window >= MANY_VECTORS && !b->is_in_ring && !b->tile->lane_divisors) {
                const int64_t span = b->abreast * lanes, turns = bo_div(s->channels, span);
                end_step(b, s);
                start_ring(b, 1);
                for (; channel < span; channel += lanes) add_vector(b, s, image, window, channel);
                end_ring(b, turns, span, span);
                channel = turns * span;
            }
            for (; channel < s->channels; channel += lanes) {
                if (b->is_adjacent && !b->vectors)
                    channel = bo_min(channel, s->channels - b->abreast * lanes);
                add_vector(b, s, image, window, bo_min(channel, last_channel));
            }
        }
    end_step(b, s);
}

/* Runs whose results interleave take turns, so that the results are written nearly in order. A turn has as
   many windows as fill whole steps. */
static void add_phases(builder *b, const bo_window_run *runs, int64_t phases)
{
    stretch s = stretch_of(b, runs);
    const int64_t count = s.count, vectors = s.vectors_per_window;
    const int64_t windows = vectors >= MANY_VECTORS
                                ? 1
                                : s.windows_per_vector * b->abreast / bo_min(b->abreast, vectors & -vectors);
    const int64_t steps = phases * bo_ceil_div(bo_div(windows, s.windows_per_vector) * vectors, b->abreast);
    const int64_t turns = bo_div(bo_min(count, runs[phases - 1].count), windows);
    int64_t first = 0;
    if (turns > 1 && steps < BO_MOST_STEPS / 2 && b->images == 1) {
        int64_t src_step = 0; /* a phase without taps has none */
        start_ring(b, steps);
        for (int64_t phase = 0; phase < phases; phase++) {
            s = stretch_of(b, runs + phase);
            src_step = bo_max(src_step, s.src_step);
            add_windows(b, &s, 0, windows);
        }
        end_ring(b, turns, windows * src_step, windows * s.dst_step);
        first = turns * windows;
    }
    for (const int64_t each = b->images > 1 ? count : windows; first < count; first += each)
        for (int64_t phase = 0; phase < phases; phase++) {
            if (phases > 1) s = stretch_of(b, runs + phase);
            add_windows(b, &s, first, first + each);
        }
}

/* ---- The tile ---- */

/* How many results lie end to end from the start of a line: none, the line's own, or the whole tile's. */
static int64_t adjacent_results(const bo_tile *tile, bool *is_whole_tile)
{
    int64_t size = tile->dst_shape[BO_INNER], line = 0;
    *is_whole_tile = false;
    if (!tile->windows->is_in_order) return 0;
    for (int dim = BO_WIDTH; dim >= 0; dim--) {
        if (tile->dst_shape[dim] > 1 && tile->dst_pitch[dim] != size) return line;
        size *= tile->dst_shape[dim];
        if (dim == BO_WIDTH) line = size;
    }
    *is_whole_tile = true;
    return size;
}

static void set_packing(builder *b)
{
    const bo_tile *tile = b->tile;
    const int64_t size = tile->reducer->traits->lane_bytes;
    bo_lanes *packing = &b->schedule->packing;
    b->packed_step = tile->windows->stride * tile->src_pitch[BO_WIDTH];
    b->packed_windows = windows_per_vector(tile->reducer, b->channels, b->packed_step);
    BO_ASSERT(b->packed_windows == 1 || b->packed_windows * b->channels <= b->lanes);
    *packing = (bo_lanes){0};
    for (int64_t window = 0, lane = 0; b->packed_windows > 1 && window < b->packed_windows; window++)
        for (int64_t from = window * b->packed_step, end = from + b->channels; from < end; from++, lane++) {
            /* Narrow lanes are moved byte by byte. */
            for (int64_t i = 0; size < 4 && i < size; i++)
                packing->bytes[lane * size + i] = (uint8_t)(from * size + i);
            if (size >= 4) set_integer(packing, lane, size, from);
        }
}

/* The run that is one window of a vector or more, if there is one. It writes nothing but its own results. */
static int64_t exact_run(const builder *b)
{
    const bo_windows *windows = b->tile->windows;
    for (int64_t i = 0; i < windows->run_count; i++) {
        if (windows->runs[i].count == 1) continue;
        const stretch s = stretch_of(b, windows->runs + i);
        if (s.count == 1 && s.channels >= b->lanes) return i;
    }
    return -1;
}

/* Steps that are shared between images take one run of them all before the next run. With spare lanes, that
   is safe for a lone run. It is also safe if the runs after an exact one go first, as they reach only into
   the next image. */
static bool can_share_steps(const builder *b, int64_t exact, bool takes_exact)
{
    const bo_windows *windows = b->tile->windows;
    const int64_t results = b->tile->dst_shape[BO_WIDTH] - (takes_exact ? 0 : windows->runs[exact].count);
    if (windows->run_count > MOST_SHARED_RUNS ||
        results * bo_max(b->channels, b->lanes) > SHORT_LINE * b->lanes * b->packed_windows)
        return false;
    return b->channels >= b->lanes || (b->schedule->spans_lines && (windows->run_count == 1 || exact >= 0));
}

static void add_runs(builder *b, int64_t first, int64_t end)
{
    const bo_window_run *runs = b->tile->windows->runs;
    for (int64_t i = first; i < end; i += runs[i].phases) add_phases(b, runs + i, runs[i].phases);
}

/* The loops from here on are for the kernel of adjacent vectors, which runs after the other. */
static void start_adjacent_loops(builder *b)
{
    start_loop(b->schedule);
    b->schedule->first_adjacent = b->schedule->loop_count - 1;
    b->is_adjacent = true;
    b->images = 1;
}

static void add_line(builder *b)
{
    const bo_windows *windows = b->tile->windows;
    const int64_t count = windows->run_count;
    start_loop(b->schedule);
    if (bo_suits_adjacent_kernels(b->tile, b->channels)) {
        start_adjacent_loops(b);
        add_runs(b, 0, count);
        return;
    }
    const int64_t exact = exact_run(b);
    const bool is_adjacent =
        exact >= 0 && bo_suits_adjacent_kernels(b->tile, windows->runs[exact].count * b->channels);
    if (can_share_steps(b, exact, !is_adjacent))
        b->schedule->images = b->images = b->schedule->key.most_images;
    if (exact < 0 || (b->images == 1 && !is_adjacent)) {
        add_runs(b, 0, count);
        return;
    }
    if (b->images > 1) add_runs(b, exact + 1, count);
    add_runs(b, 0, exact);
    if (b->images == 1) add_runs(b, exact + 1, count);
    if (is_adjacent) start_adjacent_loops(b);
    add_runs(b, exact, exact + 1);
}

bool bo_suits_adjacent_kernels(const bo_tile *tile, int64_t channels)
{
    const bo_reducer *reducer = tile->reducer;
    const int64_t span = vectors_abreast(reducer->traits) * reducer->lanes;
    if (tile->lane_divisors) return false;
    /* The last vectors step back together, which must not repeat too much. */
    return reducer->fold_adjacent && channels >= span && 2 * (-channels & (span - 1)) < channels;
}

bool bo_fold_tile(const bo_tile *tile, bo_schedule *schedule)
{
    const bo_reducer *reducer = tile->reducer;
    const bo_windows *windows = tile->windows;
    const int64_t images = tile->dst_shape[BO_OUTER], abreast = vectors_abreast(reducer->traits);
    const bool shares_steps = tile->line_count == 1 && (images % abreast == 0 || images > 4 * abreast);
    bool spans_lines;
    const bo_schedule_key key = {reducer,
                                 windows->listed,
                                 tile->dst_shape[BO_INNER],
                                 tile->src_pitch[BO_WIDTH],
                                 tile->dst_pitch[BO_WIDTH],
                                 tile->src_pitch[BO_OUTER],
                                 tile->dst_pitch[BO_OUTER],
                                 shares_steps ? abreast : 1,
                                 adjacent_results(tile, &spans_lines),
                                 tile->lane_divisors != NULL};
    if (schedule->key.reducer && !memcmp(&key, &schedule->key, sizeof key) &&
        spans_lines == schedule->spans_lines)
        return run_kernel(tile, schedule);

    builder b = {
        tile, schedule, reducer->lanes, abreast, key.channels, .is_complete = true, .is_right = true};
    schedule->key = key;
    schedule->tap_pitch = windows->tap_step * key.src_pitch;
    schedule->images = b.images = 1;
    schedule->first_adjacent = INT64_MAX;
    schedule->adjacent = key.adjacent;
    schedule->spans_lines = spans_lines;
    schedule->step_count = schedule->loop_count = 0;
    set_packing(&b);
    add_line(&b);
    run_schedule(&b);
    if (!b.is_complete) cleared_schedule(schedule);
    return b.is_right;
}
