/* Blocks and moving windows, along any number of axes. Where a plan's three are too few, an axis is split
   into its windows and their taps: the first is not pooled, and the second merges with another pooled axis. A
   median or a mode has every axis split so. */
#include "pool/axis.h"
#include "pool/checks.h"
#include "pool/layout.h"
#include "pool/run.h"
#include "select/select.h"

/* Splitting an axis of moving windows reads each input again for each window over it. */
enum { MOST_REREADS = 4096 };

typedef struct {
    bo_axis windows;
    int64_t strides[BO_ARRAYS];
} region_axis;

/* Part of the input and its results, without axes of size 1, in the input's memory order. */
typedef struct {
    char *data[BO_ARRAYS];
    int32_t ndim;
    region_axis axes[BO_MAX_DIMS];
} region;

typedef struct {
    bo_problem problem;
    const bo_tensor *tensors[BO_ARRAYS];
    const bo_executor *executor;
} reduction;

static void add_axis(region *r, region_axis axis)
{
    if (axis.windows.size > 1) r->axes[r->ndim++] = axis;
}

static bool is_one_window(const bo_axis *axis) { return axis->outputs == 1; }
static bool can_split(const bo_axis *axis) { return !is_unpooled(axis) && !is_one_window(axis); }
static bool selects(const reduction *job)
{
    return job->problem.pooling.reduction == BO_MEDIAN || job->problem.pooling.reduction == BO_MODE;
}

/* The outermost of those whose windows overlap least, or -1. */
static int32_t axis_to_split(const region *r)
{
    int32_t best = -1;
    for (int64_t axis = 0, least = INT64_MAX; axis < r->ndim; axis++) {
        const bo_axis *windows = &r->axes[axis].windows;
        if (!can_split(windows) || windows->kernel / windows->stride >= least) continue;
        least = windows->kernel / windows->stride;
        best = (int32_t)axis;
    }
    return best;
}

/* Part of the region: some windows along one axis, which have equally many taps. */
static void split_region(const region *r, int32_t split, bo_span outputs, region *part)
{
    const region_axis *own = &r->axes[split];
    const bo_taps first = window_of(&own->windows, outputs.begin);
    region_axis windows = {.windows = abutting_axis(outputs.end - outputs.begin, 1)},
                taps = {.windows = abutting_axis(1, first.count)};
    for (int array = 0; array < BO_ARRAYS; array++) {
        const bool is_source = array < BO_INPUT;
        part->data[array] =
            bo_shifted(r->data[array], (is_source ? first.first : outputs.begin) * own->strides[array]);
        windows.strides[array] = own->strides[array] * (is_source ? own->windows.stride : 1);
        taps.strides[array] = own->strides[array];
    }
    /* Taps merge with the pooled axis before them. So they follow the first that stays, with any before it.
     */
    int32_t host = 0;
    while (host < r->ndim && (host == split || !can_split(&r->axes[host].windows))) host++;
    if (host == r->ndim) host = split;
    part->ndim = 0;
    for (int32_t axis = 0; axis < r->ndim; axis++) {
        if (axis >= host || !is_one_window(&r->axes[axis].windows))
            add_axis(part, axis == split ? windows : r->axes[axis]);
        if (axis != host) continue;
        for (int32_t earlier = 0; earlier < host; earlier++)
            if (is_one_window(&r->axes[earlier].windows)) add_axis(part, r->axes[earlier]);
        add_axis(part, taps);
    }
}

/* Sets `fits`, and does nothing more if the region's axes do not. */
BO_NOINLINE bo_status try_region(const reduction *job, const region *r, bool *fits)
{
    bo_problem problem = job->problem;
    bo_axis axes[BO_MAX_DIMS];
    int64_t sizes[BO_MAX_DIMS], outputs[BO_MAX_DIMS], strides[BO_ARRAYS][BO_MAX_DIMS];
    bo_order order;
    for (int32_t axis = 0; axis < r->ndim; axis++) {
        axes[axis] = r->axes[axis].windows;
        sizes[axis] = axes[axis].size;
        outputs[axis] = axes[axis].outputs;
        for (int array = 0; array < BO_ARRAYS; array++) strides[array][axis] = r->axes[axis].strides[array];
        order.axes[axis] = (uint8_t)axis;
    }
    *fits = selects(job) ? axis_to_split(r) < 0 : bo_fit_axes(r->ndim, axes, &order, &problem);
    if (!*fits) return BO_OK;
    bo_tensor parts[BO_ARRAYS];
    bo_pool_call call = {.order = &order, .executor = job->executor};
    for (int array = 0; array < BO_ARRAYS; array++) {
        const bo_tensor *whole = job->tensors[array];
        if (!whole) continue;
        parts[array] =
            (bo_tensor){r->data[array], whole->dtype,     r->ndim, array < BO_INPUT ? sizes : outputs,
                        strides[array], whole->is_swapped};
        call.tensors[array] = &parts[array];
    }
    if (selects(job))
        return bo_select(&problem.pooling, (bo_masked){call.tensors[BO_SRC], call.tensors[BO_SAVED]},
                         (bo_masked){call.tensors[BO_DST], call.tensors[BO_ARGMAX]}, job->executor);
    if (is_variance(problem.pooling.reduction)) bo_widen_long_variance(&problem);
    return bo_run_problem(&problem, call);
}

static bo_status reduce_region(const reduction *job, const region *r)
{
    bool fits;
    BO_TRY(try_region(job, r, &fits));
    if (fits) return BO_OK;
    const int32_t split = axis_to_split(r);
    BO_ASSERT(split >= 0);
    const bo_axis *axis = &r->axes[split].windows;
    const bo_span whole = whole_windows(axis);
    for (bo_span outputs = {0}; (outputs.begin = outputs.end) < axis->outputs;) {
        region part;
        outputs.end = outputs.begin == whole.begin ? bo_max(whole.end, whole.begin + 1) : outputs.begin + 1;
        split_region(r, split, outputs, &part);
        BO_TRY(reduce_region(job, &part));
    }
    return BO_OK;
}

/* A result that overlaps a source goes by way of a temporary, as later regions may still read that. */
static bo_status reduce_tensors(reduction *job, const bo_axis *axes)
{
    const bo_tensor *const *tensors = job->tensors;
    bo_order order;
    bo_memory_order(tensors[BO_SRC], &order);
    for (int array = BO_DST; array < BO_ARRAYS; array++)
        for (int read = 0; tensors[array] && read < BO_INPUT; read++) {
            const bo_tensor *result = tensors[array];
            if (!tensors[read] || !bo_may_overlap(tensors[read], result)) continue;
            bo_temporary temporary;
            BO_TRY(bo_open_temporary(&temporary, result->dtype, result, &order,
                                     "a result that overlaps its input"));
            job->tensors[array] = &temporary.tensor;
            return bo_close_temporary(reduce_tensors(job, axes), &temporary, result, &order, job->executor);
        }
    region all;
    all.ndim = 0;
    for (int array = 0; array < BO_ARRAYS; array++)
        all.data[array] = tensors[array] ? tensors[array]->data : NULL;
    for (int32_t place = 0; place < tensors[BO_SRC]->ndim; place++) {
        region_axis axis = {.windows = axes[order.axes[place]]};
        for (int array = 0; array < BO_ARRAYS; array++)
            if (tensors[array]) axis.strides[array] = tensors[array]->strides[order.axes[place]];
        add_axis(&all, axis);
    }
    return reduce_region(job, &all);
}

static bo_status reduce_along(const bo_axis *axes, const bo_pooling *pooling, bo_masked x, bo_masked y,
                              const bo_executor *executor)
{
    const int32_t ndim = x.values->ndim;
    int64_t outputs[BO_MAX_DIMS];
    for (int32_t axis = 0; axis < ndim; axis++) outputs[axis] = axes[axis].outputs;
    BO_REQUIRE(pooling->reduction != BO_LP && pooling->reduction <= BO_MODE,
               "this reduction is not for blocks or windows");
    BO_TRY(bo_check_result("out", y.values, y.values->dtype, ndim, outputs));
    if (x.mask) BO_TRY(bo_check_tensor("the mask", x.mask, BO_BOOL, ndim, x.values->shape));
    if (y.mask) BO_TRY(bo_check_result("the mask of out", y.mask, BO_BOOL, ndim, outputs));
    reduction job = {
        .tensors = {[BO_SRC] = x.values, [BO_SAVED] = x.mask, [BO_DST] = y.values, [BO_ARGMAX] = y.mask},
        executor};
    BO_TRY(bo_start_problem(&job.problem, pooling, x, y, NULL));
    return bo_size(x.values) ? reduce_tensors(&job, axes) : BO_OK;
}

bo_status bo_block_reduce(const int64_t *block_size, const bo_pooling *pooling, bo_masked x, bo_masked y,
                          const bo_executor *executor)
{
    bo_axis axes[BO_MAX_DIMS];
    BO_TRY(bo_check_shape("x", x.values->ndim, x.values->shape));
    for (int32_t axis = 0; axis < x.values->ndim; axis++) {
        BO_REQUIRE(block_size[axis] > 0, "block_size must be at least 1, got %lld",
                   BO_LONG(block_size[axis]));
        const int64_t size = x.values->shape[axis], kernel = bo_min(block_size[axis], bo_max(1, size));
        axes[axis] = abutting_axis(bo_ceil_div(size, kernel), kernel);
        axes[axis].size = size;
    }
    return reduce_along(axes, pooling, x, y, executor);
}

static bo_status check_rereads(int32_t ndim, const bo_axis *axes, int64_t size)
{
    int64_t longest[BO_MAX_POOLED_AXES] = {1, 1, 1};
    double rereads = 1;
    for (int32_t axis = 0; axis < ndim; axis++) {
        int64_t shorter = axes[axis].kernel;
        for (int i = 0; i < BO_MAX_POOLED_AXES; i++) {
            const int64_t longer = bo_max(longest[i], shorter);
            shorter = bo_min(longest[i], shorter);
            longest[i] = longer;
        }
        rereads *= (double)shorter;
    }
    BO_REQUIRE(rereads <= MOST_REREADS && rereads * (double)size <= (double)BO_MAX_ELEMENTS,
               "apart from its three longest sides, window may have %d elements, got %.0f", MOST_REREADS,
               rereads);
    return BO_OK;
}

bo_status bo_moving_reduce(const int64_t *before, const int64_t *after, const bo_pooling *pooling,
                           bo_masked x, bo_masked y, const bo_executor *executor)
{
    bo_axis axes[BO_MAX_DIMS];
    BO_REQUIRE(pooling->reduction <= BO_COUNT, "this reduction is not for moving windows");
    BO_TRY(bo_check_shape("x", x.values->ndim, x.values->shape));
    for (int32_t axis = 0; axis < x.values->ndim; axis++) {
        BO_REQUIRE(before[axis] >= 0 && after[axis] >= 0, "window must be at least 1");
        const int64_t size = x.values->shape[axis], reach = bo_max(0, size - 1);
        const int64_t back = bo_min(before[axis], reach), ahead = bo_min(after[axis], reach);
        axes[axis] = (bo_axis){size, size, back + 1 + ahead, 1, 1, back, ahead, false};
    }
    BO_TRY(check_rereads(x.values->ndim, axes, bo_size(x.values)));
    return reduce_along(axes, pooling, x, y, executor);
}
