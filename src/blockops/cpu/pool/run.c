#include "pool/run.h"
#include "pool/overflow.h"
#include "pool/planner.h"
#include "pool/staged.h"
#include "runtime/shares.h"

#include <stdlib.h>

/* A call of a kernel for less than this costs more than staging does. */
enum { LEAST_SLICE_BYTES = 32 << 10 };

/* ---- Without staging ---- */

typedef struct {
    bo_pass pass;
    const bo_steps *slices; /* where each starts in the source; NULL if there is one */
    char *scratch;
    _Atomic bool *has_overflowed;
} tile_job;

static void run_kernel(const tile_job *job, int64_t begin, int64_t end, int32_t share)
{
    const bo_plan *plan = job->pass.plan;
    char *const scratch = job->scratch + share * plan->scratch_bytes;
    if (!job->slices) {
        plan->method->run(&job->pass, begin, end, scratch);
        return;
    }
    for (int64_t slice = begin / plan->tiles; slice * plan->tiles < end; slice++) {
        bo_pass pass = job->pass;
        for (int64_t axis = job->slices->ndim - 1, rest = slice; axis >= 0;
             rest /= job->slices->shape[axis--])
            pass.arrays[BO_SRC] += rest % job->slices->shape[axis] * job->slices->strides[axis];
        for (int array = BO_INPUT; array < BO_ARRAYS; array++)
            if (pass.arrays[array])
                pass.arrays[array] +=
                    slice * plan->dst_size * item_bytes(&plan->arithmetic, &plan->traits, array);
        const int64_t first = slice * plan->tiles;
        plan->method->run(&pass, bo_max(0, begin - first), bo_min(plan->tiles, end - first), scratch);
    }
}

static void run_tiles(void *untyped, int64_t begin, int64_t end, int32_t share)
{
    const tile_job *job = untyped;
    if (job->has_overflowed) bo_take_overflow();
    run_kernel(job, begin, end, share);
    if (job->has_overflowed && bo_take_overflow()) *job->has_overflowed = true;
}

static bo_status run_unstaged(const bo_plan *plan, const bo_pool_call *call, const bo_steps *slices)
{
    tile_job job = {{plan, .readable = {0, 1}}, slices, .has_overflowed = call->has_overflowed};
    for (int array = 0; array < BO_ARRAYS; array++)
        job.pass.arrays[array] = call->tensors[array] ? call->tensors[array]->data : NULL;
    for (int dim = 0; dim < BO_POOL_DIMS; dim++)
        job.pass.readable.end += (plan->src_shape[dim] - 1) * plan->src_pitch[dim];
    const int64_t units = plan->access.slices * plan->tiles;
    const int32_t shares = bo_shares_for(plan->threads, plan->work, units);
    job.scratch = bo_allocate_scratch(plan, plan->scratch_bytes, shares, &job.pass.shared);
    if (!job.scratch) return BO_NO_MEMORY;
    bo_run_slices(call->executor, shares, plan->work, units, run_tiles, &job);
    bo_release(job.scratch);
    return BO_OK;
}

/* Kernels can read a source whose rows are contiguous and follow one another, as a crop's do. Whatever
   else `outer` steps through makes slices. */
static bool find_pitches(const bo_view *view, int64_t pitch[BO_POOL_DIMS], int64_t *outer, bo_steps *slices)
{
    const bo_steps *steps = &view->steps;
    const int64_t size = view->itemsize;
    if (view->is_swapped || (uintptr_t)view->data % (uintptr_t)size) return false;
    for (int32_t step = 0; step < steps->ndim; step++)
        if (steps->strides[step] % size) return false;
    int64_t extent = 1, count = 1;
    *slices = *steps;
    slices->ndim = view->starts[BO_DEPTH];
    *outer = 1;
    for (int dim = BO_INNER; dim >= 0; dim--) {
        const int32_t last = view->starts[dim + 1] - 1;
        pitch[dim] = extent;
        if (last < view->starts[dim]) continue;
        const int64_t own = steps->strides[last] / size;
        if (dim == BO_OUTER && own < extent) break;
        if (dim != BO_OUTER && last > view->starts[dim]) return false;
        if (own < extent || (dim >= BO_WIDTH && own != extent)) return false;
        if (dim == BO_OUTER) *outer = steps->shape[--slices->ndim];
        pitch[dim] = own;
        extent += (steps->shape[last] - 1) * own;
        count *= steps->shape[last];
    }
    return slices->ndim == 0 || count * size >= LEAST_SLICE_BYTES;
}

/* ---- The choice ---- */

static unsigned fast_dim_of(const bo_view *view)
{
    int fastest = BO_INNER;
    for (int64_t dim = 0, least = INT64_MAX; dim < BO_POOL_DIMS; dim++)
        for (int32_t step = view->starts[dim]; step < view->starts[dim + 1]; step++) {
            const int64_t stride = llabs(view->steps.strides[step]);
            if (stride == 0 || stride > least) continue;
            least = stride;
            fastest = (int)dim;
        }
    return 1u << fastest;
}

/* An extremum of bools is true or false whichever bytes stand for true, so with no argmax it is enough to
   normalize the results. Otherwise bools are normalized as they are staged. */
static bool normalizes_results(const bo_problem *problem, const bo_pool_call *call)
{
    return problem->result_dtype == BO_BOOL && !problem->argmax_bytes && !has_gaps(problem) &&
           bo_is_contiguous(call->tensors[BO_DST], call->order);
}

static void normalize_share(void *bools, int64_t begin, int64_t end, int32_t share BO_UNUSED)
{
    bo_normalize_bools((char *)bools + begin, end - begin);
}

static bool converts_source(const bo_problem *problem, const bo_pool_call *call)
{
    const bo_dtype dtype = call->tensors[BO_SRC]->dtype;
    return dtype != problem->dtype || (dtype == BO_BOOL && !normalizes_results(problem, call));
}

/* `awkward` has a bit for each array that is not contiguous or needs converting. */
BO_NOINLINE bo_status run_awkward(bo_problem problem, const bo_pool_call *call, unsigned awkward)
{
    bo_access access = {
        .slices = 1, .stages_src = awkward & ((1u << BO_INPUT) - 1), .stages_dst = awkward >> BO_INPUT};
    bo_view views[BO_ARRAYS];
    for (int array = 0; array < BO_ARRAYS; array++) {
        if (!call->tensors[array]) continue;
        int64_t shape[BO_POOL_DIMS] = {[BO_OUTER] = problem.outer, [BO_INNER] = problem.inner};
        for (int i = 0; i < 3; i++)
            shape[BO_DEPTH + i] =
                (array < BO_INPUT) == problem.is_backward ? problem.axes[i].outputs : problem.axes[i].size;
        bo_reshape(call->tensors[array], call->order, BO_POOL_DIMS, shape, &views[array]);
        if (awkward >> array & 1) access.fast_dims |= fast_dim_of(&views[array]);
    }
    bo_plan plan;
    bo_steps slices;
    int64_t pitch[BO_POOL_DIMS], outer;
    if (awkward == 1u << BO_SRC && !call->tensors[BO_SAVED] && !converts_source(&problem, call) &&
        find_pitches(&views[BO_SRC], pitch, &outer, &slices)) {
        access = (bo_access){.src_pitch = pitch, .slices = problem.outer / outer};
        problem.outer = outer;
        bo_make_plan(&plan, &problem, &access, call->executor);
        return run_unstaged(&plan, call, &slices);
    }
    bo_make_plan(&plan, &problem, &access, call->executor);
    return bo_run_staged(&plan, call, views);
}

BO_NOINLINE bo_status run_into_temporary(const bo_problem *problem, bo_pool_call call, int array)
{
    const bo_tensor *result = call.tensors[array];
    bo_temporary temporary;
    BO_TRY(
        bo_open_temporary(&temporary, result->dtype, result, call.order, "a result that overlaps its input"));
    call.tensors[array] = &temporary.tensor;
    return bo_close_temporary(bo_run_problem(problem, call), &temporary, result, call.order, call.executor);
}

static bool counts_in_lanes(const bo_problem *problem)
{
    const bo_pooling *pooling = &problem->pooling;
    if (has_gaps(problem)) return true;
    if (pooling->skips_nan) return pooling->reduction == BO_MEAN || pooling->reduction == BO_SUM;
    return pooling->reduction == BO_MEAN && !bo_is_float(problem->dtype) && pooling->divisor == 0 &&
           !have_one_divisor(problem->axes, pooling->counts_padding);
}

static bo_status run_pass(const bo_problem *problem, const bo_pool_call *call, unsigned awkward)
{
    if (awkward) return run_awkward(*problem, call, awkward);
    bo_plan plan;
    bo_make_plan(&plan, problem, NULL, call->executor);
    return run_unstaged(&plan, call, NULL);
}

static bo_status run_mean(const bo_problem *problem, bo_pool_call call, unsigned awkward)
{
    _Atomic bool has_overflowed = false;
    call.has_overflowed = &has_overflowed;
    BO_TRY(run_pass(problem, &call, awkward));
    if (!has_overflowed) return BO_OK;
    bo_problem in_doubles = *problem;
    in_doubles.dtype = in_doubles.result_dtype = BO_FLOAT64;
    call.mends_overflow = true;
    return run_pass(&in_doubles, &call, 1u << BO_SRC | 1u << BO_DST);
}

bo_status bo_run_problem(const bo_problem *problem, bo_pool_call call)
{
    const bo_tensor *const *tensors = call.tensors;
    const int64_t taps = problem->axes[0].kernel * problem->axes[1].kernel * problem->axes[2].kernel;
    BO_REQUIRE(taps <= BO_MAX_ARGMAX_TAPS || !counts_in_lanes(problem),
               "a window of %lld taps is too large to count them: the limit is %lld for a count or a "
               "variance, with gaps, and for a mean of integers over windows of differing sizes",
               BO_LONG(taps), BO_LONG(BO_MAX_ARGMAX_TAPS));
    unsigned awkward = (unsigned)converts_source(problem, &call) << BO_SRC |
                       (unsigned)(tensors[BO_DST]->dtype != problem->result_dtype) << BO_DST;
    for (int array = 0; array < BO_ARRAYS; array++) {
        if (!tensors[array]) continue;
        awkward |= (unsigned)!bo_is_contiguous(tensors[array], call.order) << array;
        for (int read = 0; array >= BO_DST && read < BO_DST; read++)
            if (tensors[read] && bo_may_overlap(tensors[array], tensors[read]))
                return run_into_temporary(problem, call, array);
    }
    const bool is_mean = problem->pooling.reduction == BO_MEAN && !problem->is_backward;
    if (is_mean && bo_is_float(problem->dtype)) return run_mean(problem, call, awkward);
    BO_TRY(run_pass(problem, &call, awkward));
    if (normalizes_results(problem, &call)) {
        const int64_t count = bo_size(tensors[BO_DST]);
        bo_run(call.executor, (double)count, count, normalize_share, tensors[BO_DST]->data);
    }
    return BO_OK;
}
