#include "pool/scatter/scatter.h"
#include "pool/tiles.h"

enum {
    SMALL_TILE_BYTES = 16 << 10,
    MOST_TILE_ITEMS = 128 << 10,
    IMAGES_AT_ONCE = 8, /* if there is one channel, so that additions do not wait for one another */
    LEAST_RUN = 4,      /* windows along an axis that may share a winner */
    LEAST_SLICE = 16,
    MOST_SLICE = 64 << 10,
};

static bool sums_doubles(const bo_plan *plan)
{
    return plan->itemsize < 8 && taps_read(plan) > BO_SHORT_COVER;
}
static int64_t sum_bytes(const bo_plan *plan) { return sums_doubles(plan) ? 8 : bo_max(4, plan->itemsize); }

/* The first pooled axis, if its neighbours often share a winner and a slice across it fills vectors. Else -1.
   It decides the order of the sums, so it goes by one image alone. */
static int run_axis(const bo_plan *plan)
{
    int axis = 0;
    while (axis < 2 && plan->axes[axis].size == 1 && is_unpooled(&plan->axes[axis])) axis++;
    int64_t slice = plan->inner, results = plan->inner;
    for (int later = axis; later < 3; later++) {
        const bo_axis *along = &plan->axes[later];
        if (along->adaptive || along->dilation > 1 || along->kernel > MOST_SLICE / 4) return -1;
        if (later > axis) slice *= along->outputs, results *= along->size + along->before;
    }
    return plan->arithmetic.argmax_bytes <= 2 && plan->most_taps[axis] >= LEAST_RUN && LEAST_SLICE <= slice &&
                   bo_max(slice, results) <= MOST_SLICE
               ? axis
               : -1;
}

static int64_t carve(bo_scattering *job, const bo_plan *plan, char *memory)
{
    int64_t used = 0;
    job->run_axis = run_axis(plan);
    job->sums =
        taps_read(plan) > 1 && plan->itemsize < sum_bytes(plan)
            ? bo_carve(memory, &used, (bo_count(BO_POOL_DIMS, plan->tile) + BO_MAX_LANES) * sum_bytes(plan))
            : NULL;
    job->starts = NULL;
    if (job->run_axis < 0) return used;
    job->slice = bo_count(3 - job->run_axis, plan->src_shape + BO_HEIGHT + job->run_axis);
    const int64_t bytes = (job->slice + BO_MAX_LANES) * plan->traits.lane_bytes;
    job->starts = bo_carve(memory, &used, bytes);
    job->open_places = bo_carve(memory, &used, bytes);
    job->open_sums = bo_carve(memory, &used, bytes);
    return used;
}

static void list_starts(const bo_scattering *job, const bo_plan *plan)
{
    const int axis = job->run_axis;
    const int64_t size = plan->traits.lane_bytes, inner = plan->inner;
    char *next = job->starts;
    for (int64_t h = 0; h < (axis < 1 ? plan->axes[1].outputs : 1); h++)
        for (int64_t w = 0; w < (axis < 2 ? plan->axes[2].outputs : 1); w++, next += inner * size) {
            const int64_t start =
                (axis < 1 ? window_start(&plan->axes[1], h) * plan->dst_pitch[BO_HEIGHT] : 0) +
                (axis < 2 ? window_start(&plan->axes[2], w) * inner : 0);
            for (int64_t i = 0; size == 4 && i < inner; i++) ((uint32_t *)next)[i] = (uint32_t)(start + i);
            for (int64_t i = 0; size == 8 && i < inner; i++) ((uint64_t *)next)[i] = (uint32_t)(start + i);
        }
    memset(next, 0, (size_t)(BO_MAX_LANES * size));
}

static void run(const bo_pass *pass, int64_t begin, int64_t end, char *scratch)
{
    const bo_plan *plan = pass->plan;
    bo_scattering job;
    carve(&job, plan, scratch);
    if (job.starts) list_starts(&job, plan);
    char *const buffer = job.sums;
    job.plan = plan;
    job.src = pass->arrays[BO_SRC];
    job.src_end = pass->readable.end;
    job.sums_doubles = sums_doubles(plan);
    start_decoder(&job.decoder, plan->axes, pass->arrays[BO_SAVED], plan->arithmetic.argmax_bytes,
                  plan->dst_pitch + BO_DEPTH);
    for (int64_t index = begin; index < end; index++) {
        const bo_box results = bo_tile_at(plan, index);
        job.sources = bo_sources_of(plan, &results);
        job.first = offset_at(plan->dst_pitch, results.begin);
        job.size = 1;
        for (int dim = 0; dim < BO_POOL_DIMS; dim++) job.size *= box_length(&results, dim);
        job.dst = bo_shifted(pass->arrays[BO_DST], job.first * plan->itemsize);
        job.sums = buffer ? buffer : taps_read(plan) > 1 ? job.dst : NULL;
        memset(buffer ? buffer : job.dst, 0,
               (size_t)(job.size * (buffer ? sum_bytes(plan) : plan->itemsize)));
        plan->reducer->scatter(&job);
    }
}

static bool accepts(const bo_plan *plan) { return plan->reducer->scatter; }
static int64_t longest_sum(const bo_plan *plan BO_UNUSED) { return BO_SHORT_COVER; }

static void prepare(bo_plan *plan)
{
    const int axis = run_axis(plan);
    const int64_t wanted = plan->dst_pitch[BO_OUTER] * (plan->inner > 1 || axis >= 0 ? 1 : IMAGES_AT_ONCE);
    bo_tile_limits limits = {bo_max(SMALL_TILE_BYTES, bo_min(wanted, MOST_TILE_ITEMS) * plan->itemsize),
                             .is_contiguous = true};
    for (int dim = BO_HEIGHT + axis; axis >= 0 && dim < BO_POOL_DIMS; dim++)
        limits.unit[dim] = plan->dst_shape[dim];
    /* The windows over a tile's edge are read twice. */
    for (int i = 0; i < 3; i++)
        if (plan->most_taps[i] > 1 || plan->axes[i].outputs == 1)
            limits.least[BO_DEPTH + i] =
                bo_min(2 * window_extent(&plan->axes[i]), MOST_TILE_ITEMS / plan->dst_pitch[BO_DEPTH + i]);
    bo_cut_tiles(plan, &limits);
    bo_scattering job;
    plan->scratch_bytes = carve(&job, plan, NULL);
}

const bo_method bo_scatter = {"scatter", accepts, longest_sum, prepare, run, false, NULL};
