/* Turns tiles into sweeps. Nothing here depends on the dtype or the instruction set. */
#include "segments.h"

enum { MAX_STRIPS = 32, MAX_LABELS = 1024, MAX_ITEMS = 256, LANE_OFFSET_LIMIT = 1 << 30 };

typedef struct {
    const bo_pool *job;
    const bo_sweeper *sweeper;
    segmenter segmenters[3];
    int64_t tap_steps[3]; /* in positions */
    double *row_labels[2];
    bo_sweep sweep;
    int64_t src_items[MAX_ITEMS + BO_ITEMS], dst_items[MAX_ITEMS + BO_ITEMS];
} director;

typedef struct {
    int64_t count, src_step, dst_step;
} loop;

static bool has_labels(const bo_pool *job)
{
    return job->op == BO_MAX_GRAD || (job->op == BO_AVERAGE_GRAD && job->divisor == 0);
}

static int64_t strip_capacity(const bo_pool *job)
{
    return has_labels(job) ? bo_max(1, bo_min(MAX_STRIPS, MAX_LABELS / job->most_taps[2])) : MAX_STRIPS;
}

int64_t bo_direct_scratch(const bo_pool *job)
{
    int64_t labels = strip_capacity(job) * job->most_taps[2] * (int64_t)sizeof(bo_lanes) +
                     (job->most_taps[0] + job->most_taps[1]) * (int64_t)sizeof(double);
    return MAX_STRIPS * (int64_t)sizeof(bo_strip) + (has_labels(job) ? labels : 0);
}

/* What tells backward how much of window `output` belongs to `input`, along one axis. */
static double label_of(const bo_pool *job, int index, int64_t input, int64_t output)
{
    const bo_axis *axis = &job->axes[index];
    if (job->op == BO_AVERAGE_GRAD) return 1 / (double)window_divisor(axis, output, job->counts_padding);
    int64_t tap = bo_div(input - window_start(axis, output), axis->dilation);
    for (int later = index + 1; later < 3; later++) tap *= job->axes[later].kernel;
    return (double)tap;
}

BO_INLINE void set_int(bo_lanes *lanes, const bo_pool *job, int64_t lane, int64_t value)
{
    if (job->real_bytes == 4) lanes->i32[lane] = (int32_t)value;
    else lanes->i64[lane] = value;
}

BO_INLINE void set_real(bo_lanes *lanes, const bo_pool *job, int64_t lane, double value)
{
    if (job->real_bytes == 4) lanes->f32[lane] = (float)value;
    else lanes->f64[lane] = value;
}

/* How many positions of the last axis share a vector. One means vectors across `inner`. */
static int64_t strip_width(const bo_pool *job, const bo_sweeper *sweeper)
{
    const bo_axis *axis = &job->axes[2];
    int64_t fitting = bo_div(sweeper->lanes, job->inner);
    /* Lane offsets are 32 bits, and the blocks of a long sum must be the same in every lane. */
    int64_t stride = axis->adaptive ? bo_ceil_div(axis->size, axis->outputs) : axis->stride;
    if (fitting < 2 || job->most_taps[2] > BO_SUM_BLOCK || stride + window_extent(axis) > LANE_OFFSET_LIMIT / BO_MAX_LANES)
        return 1;
    if (bo_is_backward(job)) return sweeper->run[BO_PERMUTED] || job->inner == 1 ? fitting : 1;
    int64_t spare = bo_div(2 * sweeper->lanes, job->inner) - window_extent(axis);
    int64_t permuted = sweeper->run[BO_PERMUTED] && spare >= 0 ? bo_min(fitting, bo_div(spare, stride) + 1) : 0;
    if (stride == 1 && 2 * permuted < fitting) return fitting;
    /* A gather costs about a cycle a lane, and a permutation or a plain load two a vector. */
    return permuted >= 2 ? permuted : job->inner == 1 ? fitting : 1;
}

static void fill_strip(const director *d, bo_strip *strip)
{
    const bo_pool *job = d->job;
    const bo_axis *axis = &job->axes[2];
    bo_segment *segment = &strip->segment;
    const int64_t group = segment->width == 1 ? bo_min(job->inner, d->sweeper->lanes) : job->inner;
    bo_reach reaches[BO_MAX_LANES];
    int64_t last = segment->taps = 0;
    segment->src = INT64_MAX;
    for (int64_t i = 0; i < segment->width; i++) {
        bo_reach reach = reaches[i] = reach_of(axis, bo_is_backward(job), segment->dst + i);
        if (reach.count == 0) continue;
        segment->src = bo_min(segment->src, reach.first);
        segment->taps = bo_max(segment->taps, reach.count);
        last = bo_max(last, reach.first + (reach.count - 1) * d->tap_steps[2]);
    }
    if (segment->taps == 0) segment->src = segment->src_step = 0;
    strip->span = (last - segment->src) * job->inner + group;
    strip->is_ragged = false;
    memset(strip, 0, offsetof(bo_strip, labels));
    if (has_labels(job)) memset(strip->labels, 0, (size_t)segment->taps * sizeof(bo_lanes));

    bool is_adjacent = true;
    for (int64_t i = 0; i < segment->width; i++) {
        bo_reach reach = reaches[i];
        int64_t first = reach.count ? (reach.first - segment->src) * job->inner : 0;
        double divisor = job->op != BO_AVERAGE || job->divisor != 0
                             ? job->divisor
                             : (double)window_divisor(axis, segment->dst + i, job->counts_padding);
        strip->is_ragged |= reach.count != segment->taps;
        is_adjacent &= first == i * group;
        for (int64_t channel = 0, lane = i * group; channel < group; channel++, lane++) {
            set_int(&strip->first, job, lane, first + channel);
            set_int(&strip->count, job, lane, bo_min(reach.count, INT32_MAX));
            set_int(&strip->skipped, job, lane, reach.skipped);
            set_real(&strip->divisors, job, lane, divisor);
        }
        for (int64_t tap = 0; has_labels(job) && tap < reach.count; tap++) {
            double label = label_of(job, 2, segment->dst + i, reach.first + tap * d->tap_steps[2]);
            for (int64_t lane = i * group; lane < (i + 1) * group; lane++)
                if (job->op == BO_MAX_GRAD) set_int(&strip->labels[tap], job, lane, (int64_t)label);
                else set_real(&strip->labels[tap], job, lane, label);
        }
    }
    if (is_adjacent && !strip->is_ragged) strip->fetch = BO_ADJACENT;
    else strip->fetch = d->sweeper->run[BO_PERMUTED] && strip->span <= 2 * d->sweeper->lanes ? BO_PERMUTED : BO_GATHERED;
}

/* The last group is filled up with its last item, whose result is then written again. */
static void run_part(director *d, bo_fetch fetch, int64_t begin, int64_t end)
{
    int64_t following[2][BO_ITEMS];
    for (int i = 0; i < BO_ITEMS - 1; i++) {
        following[0][i] = d->src_items[end + i];
        following[1][i] = d->dst_items[end + i];
        d->src_items[end + i] = d->src_items[end - 1];
        d->dst_items[end + i] = d->dst_items[end - 1];
    }
    d->sweep.src_items = d->src_items + begin;
    d->sweep.dst_items = d->dst_items + begin;
    d->sweeper->run[fetch](d->job, &d->sweep, end - begin);
    memcpy(d->src_items + end, following[0], (BO_ITEMS - 1) * sizeof(int64_t));
    memcpy(d->dst_items + end, following[1], (BO_ITEMS - 1) * sizeof(int64_t));
}

/* Whole vectors are loaded wherever the array goes on, and only taps at its very end. */
static void run_items(director *d, int64_t count, int64_t furthest)
{
    const bo_sweep *sweep = &d->sweep;
    const bo_strip *strip = sweep->strip;
    const int64_t lanes = d->sweeper->lanes;
    int64_t row_reach = lanes + (strip->fetch == BO_ADJACENT ? (strip->segment.taps - 1) * sweep->steps[2]
                                                             : strip->span > lanes ? lanes : 0);
    int64_t room = d->job->src_size - sweep->src - row_reach - (sweep->taps[0] - 1) * sweep->steps[0] -
                   (sweep->taps[1] - 1) * sweep->steps[1];
    int64_t safe = count;
    if (furthest > room)
        for (safe = 0; safe < count && d->src_items[safe] <= room;) safe++;
    if (safe > 0) run_part(d, strip->fetch, 0, safe);
    if (safe < count) run_part(d, BO_GATHERED, safe, count);
}

/* Lists the items of as many inner loops as fit, and runs that list for each step of the rest. */
static void run_loops(director *d, const loop loops[BO_POOL_DIMS], int64_t src, int64_t dst)
{
    int64_t listed = 1, furthest = 0, unit = 1, repeats = 1;
    int dim = BO_POOL_DIMS;
    d->src_items[0] = d->dst_items[0] = 0;
    do {
        const loop *l = &loops[--dim];
        unit = listed;
        repeats = l->count * unit <= MAX_ITEMS ? l->count : bo_div(MAX_ITEMS, unit);
        if (repeats < l->count && repeats > 4) repeats &= ~3;
        int64_t src_offset = 0, dst_offset = 0;
        for (int64_t i = 1; i < repeats; i++) {
            src_offset += l->src_step;
            dst_offset += l->dst_step;
            for (int64_t item = 0; item < unit; item++, listed++) {
                d->src_items[listed] = d->src_items[item] + src_offset;
                d->dst_items[listed] = d->dst_items[item] + dst_offset;
            }
        }
        furthest += src_offset;
    } while (dim > 0 && repeats == loops[dim].count);

    int64_t at[BO_POOL_DIMS] = {0};
    for (int carry = dim; carry >= 0;) {
        d->sweep.src = src;
        d->sweep.dst = dst;
        for (int i = 0; i <= dim; i++) {
            d->sweep.src += at[i] * loops[i].src_step;
            d->sweep.dst += at[i] * loops[i].dst_step;
        }
        run_items(d, unit * bo_min(repeats, loops[dim].count - at[dim]), furthest);
        for (carry = dim; carry >= 0 && (at[carry] += carry == dim ? repeats : 1) >= loops[carry].count; carry--)
            at[carry] = 0;
    }
}

static loop loop_over(const bo_pool *job, int dim, const bo_segment *segment)
{
    return (loop){segment->count, segment->src_step * job->src_pitch[dim], segment->dst_step * job->dst_pitch[dim]};
}

static void run_strip(director *d, const bo_box *box, const bo_segment rows[2], const bo_strip *strip)
{
    const bo_pool *job = d->job;
    const bo_segment *columns = &strip->segment;
    const int64_t lanes = d->sweeper->lanes, outer = box->begin[BO_OUTER];
    int64_t channel = box->begin[BO_INNER], channels = box->end[BO_INNER] - channel;
    int64_t src = offset_of(job->src_pitch, outer, rows[0].src, rows[1].src, columns->src) + channel;
    int64_t dst = offset_of(job->dst_pitch, outer, rows[0].dst, rows[1].dst, columns->dst) + channel;
    loop loops[BO_POOL_DIMS] = {
        {box->end[BO_OUTER] - outer, job->src_pitch[BO_OUTER], job->dst_pitch[BO_OUTER]},
        loop_over(job, BO_DEPTH, &rows[0]),
        loop_over(job, BO_HEIGHT, &rows[1]),
        loop_over(job, BO_WIDTH, columns),
        {bo_max(1, bo_div(channels, lanes)), lanes, lanes},
    };
    d->sweep.strip = strip;
    d->sweep.lanes = bo_min(lanes, channels * columns->width);
    run_loops(d, loops, src, dst);
    /* A last vector that would be partial steps back instead, and repeats some results. */
    if (channels > lanes && channels != loops[BO_INNER].count * lanes) {
        loops[BO_INNER].count = 1;
        run_loops(d, loops, src + channels - lanes, dst + channels - lanes);
    }
}

/* Advances along depth (0) or height (1), and returns that axis's reach. */
static bool next_rows(director *d, int index, bo_segment *segment, bo_reach *reach)
{
    const bo_pool *job = d->job;
    if (!next_segment(&d->segmenters[index], segment)) return false;
    *reach = reach_of(&job->axes[index], bo_is_backward(job), segment->dst);
    segment->src = reach->count ? reach->first : 0;
    d->sweep.taps[index] = reach->count;
    for (int64_t tap = 0; has_labels(job) && tap < reach->count; tap++)
        d->row_labels[index][tap] = label_of(job, index, segment->dst, reach->first + tap * d->tap_steps[index]);
    return true;
}

static void restart(director *d, int index, const bo_box *box)
{
    d->segmenters[index].at = box->begin[BO_DEPTH + index];
    d->segmenters[index].end = box->end[BO_DEPTH + index];
}

static void run_tile(director *d, const bo_box *box, const bo_strip *strips, int64_t count)
{
    const bo_pool *job = d->job;
    const bo_axis *axes = job->axes;
    bo_segment rows[2];
    bo_reach depth, height;
    for (restart(d, 0, box); next_rows(d, 0, &rows[0], &depth);)
        for (restart(d, 1, box); next_rows(d, 1, &rows[1], &height);) {
            d->sweep.skipped = (depth.skipped * axes[1].kernel + height.skipped) * axes[2].kernel;
            if (job->op == BO_AVERAGE && job->divisor == 0)
                d->sweep.divisor = (double)(window_divisor(&axes[0], rows[0].dst, job->counts_padding) *
                                            window_divisor(&axes[1], rows[1].dst, job->counts_padding));
            for (int64_t i = 0; i < count; i++) run_strip(d, box, rows, &strips[i]);
        }
}

/* A tile is read out of order, so each access fetches its counterpart in the next tile. */
static void aim_prefetch(director *d)
{
    const bo_pool *job = d->job;
    int dim = BO_INNER;
    while (dim > BO_OUTER && job->tile[dim] == job->dst_shape[dim]) dim--;
    double share = (double)job->tile[dim] / (double)job->dst_shape[dim];
    d->sweep.src_ahead = (int64_t)(share * (double)job->src_shape[dim] + 0.5) * job->src_pitch[dim];
    d->sweep.dst_ahead = job->tile[dim] * job->dst_pitch[dim];
    const int64_t furthest = (256 << 10) / job->itemsize;
    int64_t window_rows = job->most_taps[0] * job->most_taps[1] * job->most_taps[2];
    if (d->sweep.src_ahead > furthest || window_rows * job->tile[BO_INNER] > furthest)
        d->sweep.src_ahead = bo_max(8 * job->inner, 2048 / job->itemsize);
    if (d->sweep.dst_ahead > furthest) d->sweep.dst_ahead = 2048 / job->itemsize;
}

void bo_pool_direct(const bo_pool *job, const bo_sweeper *sweeper, int64_t begin, int64_t end, void *scratch)
{
    director d;
    d.job = job;
    d.sweeper = sweeper;
    d.sweep = (bo_sweep){.divisor = 1};
    for (int i = 0; i < 3; i++) {
        d.segmenters[i] = segmenter_for(job, i, i == 2 ? strip_width(job, sweeper) : 1);
        d.tap_steps[i] = bo_is_backward(job) ? cover_step(&job->axes[i]) : job->axes[i].dilation;
        d.sweep.steps[i] = d.tap_steps[i] * job->src_pitch[BO_DEPTH + i];
    }
    aim_prefetch(&d);

    const int64_t capacity = strip_capacity(job), tiles_a_range = bo_div(job->tiles, job->tile_counts[BO_WIDTH]);
    bo_strip *strips = scratch;
    if (has_labels(job)) {
        bo_lanes *labels = (bo_lanes *)(strips + MAX_STRIPS);
        for (int64_t i = 0; i < capacity; i++, labels += job->most_taps[2]) strips[i].labels = labels;
        d.sweep.labels[0] = d.row_labels[0] = (double *)labels;
        d.sweep.labels[1] = d.row_labels[1] = d.row_labels[0] + job->most_taps[0];
    }
    for (int64_t range_end; begin < end; begin = range_end) {
        range_end = bo_min(end, bo_round_up(begin + 1, tiles_a_range));
        bo_box box = tile_at(job, begin);
        restart(&d, 2, &box);
        for (int64_t count = capacity; count == capacity;) {
            for (count = 0; count < capacity && next_segment(&d.segmenters[2], &strips[count].segment); count++)
                fill_strip(&d, &strips[count]);
            for (int64_t index = begin; count && index < range_end; index++) {
                box = tile_at(job, index);
                run_tile(&d, &box, strips, count);
            }
        }
    }
}
