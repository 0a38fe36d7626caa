/* Turns a problem into a plan. */
#include "base/tensor.h"
#include "pool/run.h"
#include "pool/windows.h"
#include "runtime/kernels.h"
#include "runtime/shares.h"

const bo_reduction_kernels *bo_kernels_for(bo_dtype dtype, bo_reduction reduction)
{
    BO_ASSERT((unsigned)dtype < BO_DTYPES && (unsigned)reduction < BO_REDUCTIONS);
    return &bo_current_kernels()->typed[dtype]->reductions[reduction];
}

char *bo_allocate_scratch(const bo_plan *plan, int64_t share_bytes, int32_t shares, char **shared)
{
    char *const scratch =
        bo_allocate((double)share_bytes * shares + (double)plan->shared_bytes, "pooling buffers");
    if (scratch) *shared = memset(scratch + share_bytes * shares, 0, (size_t)plan->shared_bytes);
    return scratch;
}

static int64_t most_taps(const bo_axis *axis, bool is_backward)
{
    return is_backward ? most_windows_over(axis)
                       : bo_min(axis->kernel, bo_ceil_div(axis->size, axis->dilation));
}

static void set_shapes(bo_plan *plan)
{
    plan->src_shape[BO_OUTER] = plan->dst_shape[BO_OUTER] = plan->outer;
    plan->src_shape[BO_INNER] = plan->dst_shape[BO_INNER] = plan->inner;
    for (int i = 0; i < 3; i++) {
        const bo_axis *axis = &plan->axes[i];
        plan->src_shape[BO_DEPTH + i] = plan->is_backward ? axis->outputs : axis->size;
        plan->dst_shape[BO_DEPTH + i] = plan->is_backward ? axis->size : axis->outputs;
        plan->most_taps[i] = most_taps(axis, plan->is_backward);
    }
    plan->src_size = 1;
    for (int64_t dim = BO_INNER, dst_size = 1; dim >= 0; dim--) {
        plan->src_pitch[dim] = plan->src_size;
        plan->dst_pitch[dim] = dst_size;
        plan->src_size *= plan->src_shape[dim];
        dst_size *= plan->dst_shape[dim];
    }
}

static void set_divisor(bo_plan *plan, double divisor)
{
    const int64_t whole = divisor >= 1 && divisor <= 0x1p60 ? (int64_t)divisor : 0;
    const bool is_power_of_two = whole && (double)whole == divisor && !(whole & (whole - 1));
    const bool is_shift = is_power_of_two && plan->result_dtype == plan->dtype && whole < 1 << 30;
    plan->divisor = divisor;
    /* A mean divides, so that equal values give themselves. Its gradient has more results, and no such need.
     */
    plan->multiplies = is_power_of_two || (plan->is_backward && whole);
    plan->inverse = plan->multiplies ? 1 / divisor : 0;
    plan->shift = is_shift ? __builtin_ctzll((uint64_t)whole) : 0;
}

/* Lanes are signed. Integers narrower than a lane are zero-extended, which suits the unsigned ones. */
static uint64_t order_flip(bo_dtype dtype, bool reverses)
{
    const int64_t itemsize = bo_itemsize(dtype);
    if (bo_is_float(dtype)) return (uint64_t)reverses << (dtype == BO_FLOAT64 ? 63 : 31);
    const uint64_t sign = (uint64_t)(bo_is_signed(dtype) == (itemsize < 4)) << (8 * itemsize - 1);
    return reverses ? ~sign : sign;
}

static const bo_reducer_kernels *reducer_for(const bo_problem *problem, const bo_reduction_kernels *kernels)
{
    if (problem->is_backward) return kernels->gradient;
    if (problem->pooling.skips_nan)
        return problem->argmax_bytes ? kernels->skipping_argmax : kernels->skipping_value;
    return problem->argmax_bytes ? kernels->argmax : kernels->value;
}

void bo_plan_tallies(bo_plan *plan, const bo_problem *problem, const bo_reduction_kernels *kernels,
                     int64_t most_taps)
{
    const bo_reducer_kernels *reducer = reducer_for(problem, kernels);
    BO_ASSERT(reducer);
    plan->traits = *reducer->traits;
    plan->tally = reducer->tally;
    plan->reduction = problem->pooling.reduction;
    plan->dtype = problem->dtype;
    plan->result_dtype = problem->result_dtype;
    plan->is_backward = problem->is_backward;
    plan->counts_padding = problem->pooling.counts_padding;
    plan->argmax_bytes = problem->argmax_bytes;
    plan->itemsize = bo_itemsize(problem->dtype);
    plan->real_bytes = bo_max(4, plan->itemsize);
    plan->power = problem->pooling.power;
    plan->inverse_power = plan->power ? 1 / plan->power : 0;
    plan->lp_part = problem->lp_part;
    plan->order_flip = order_flip(problem->dtype, kernels->reverses_order);
    plan->fixed_divisor = plan->reduction == BO_SUM ? 1 : problem->pooling.divisor;
    plan->most_divisor = (double)most_taps;
    plan->prefetches = true;
    set_divisor(plan, plan->fixed_divisor);
}

static void set_dense_pitches(int64_t pitch[BO_POOL_DIMS], const int64_t shape[BO_POOL_DIMS], int first_dim)
{
    for (int64_t dim = BO_INNER, step = 1; dim >= first_dim; step *= shape[dim--]) pitch[dim] = step;
}

static void set_pitches(bo_plan *plan)
{
    const bo_reaching *reaching = &plan->reaching;
    if (reaching->src_pitch) memcpy(plan->src_pitch, reaching->src_pitch, sizeof plan->src_pitch);
    if (reaching->stages_src) set_dense_pitches(plan->src_pitch, plan->src_box, 0);
    if (!reaching->stages_dst) return;
    /* Dims of one position keep their pitches, so a tile that is contiguous in the whole lies as it would. */
    int first_dim = 0;
    while (first_dim < BO_INNER && plan->tile[first_dim] == 1) first_dim++;
    set_dense_pitches(plan->dst_pitch, plan->tile, first_dim);
}

/* A vector that is mostly empty costs more than a narrow one. Every target gives the same bits. */
static void narrow_vectors(bo_plan *plan, const bo_problem *problem)
{
    for (int32_t halvings = 1; bo_useful_lanes(plan) <= plan->lanes / 2; halvings++) {
        const bo_kernels *narrower = bo_narrower_kernels(halvings);
        /* The baseline is tuned for float32 alone. */
        if (!narrower || (plan->dtype != BO_FLOAT32 && !bo_narrower_kernels(halvings + 1))) return;
        const bo_reducer_kernels *reducer =
            reducer_for(problem, &narrower->typed[plan->dtype]->reductions[plan->reduction]);
        plan->kernel = reducer->methods[plan->method];
        plan->lanes = reducer->lanes;
    }
}

void bo_make_plan(bo_plan *plan, const bo_problem *problem, const bo_reaching *reaching,
                  const bo_reduction_kernels *kernels, const bo_executor *executor)
{
    const bo_reducer_kernels *reducer = reducer_for(problem, kernels);
    plan->outer = problem->outer;
    plan->inner = problem->inner;
    memcpy(plan->axes, problem->axes, sizeof plan->axes);
    plan->reaching = reaching ? *reaching : (bo_reaching){.slices = 1};
    bo_plan_tallies(plan, problem, kernels, window_taps(plan));
    set_shapes(plan);
    if (plan->traits.divides && plan->divisor == 0) {
        if (have_one_divisor(plan->axes, plan->counts_padding && !plan->traits.counts_numbers))
            set_divisor(plan, (double)window_taps(plan));
        else if (plan->is_backward) plan->traits = *(reducer = kernels->weighted_gradient)->traits;
    }
    plan->channel_loops = plan->storing_loops = reducer->channels;
    if (plan->inner == 1 && plan->itemsize < plan->real_bytes && bo_is_float(plan->dtype)) {
        /* Planes are widened as they are transposed. */
        kernels = bo_kernels_for(BO_FLOAT32, plan->reduction);
        plan->channel_loops =
            (plan->traits.labels == BO_WEIGHTS ? kernels->weighted_gradient : reducer_for(problem, kernels))
                ->channels;
    }
    const double items = (double)plan->src_size + (double)plan->outer * (double)plan->dst_pitch[BO_OUTER];
    plan->is_far = items * (double)(plan->itemsize * plan->reaching.slices) > 2 * (double)bo_near_bytes();
    bo_choose_method(plan, reducer);
    narrow_vectors(plan, problem);
    plan->threads = bo_threads_for(executor, plan->work);
    plan->prefetches =
        items * (double)(plan->itemsize * plan->reaching.slices) > (double)(bo_near_bytes() * plan->threads);
    bo_cut_tiles(plan);
    if (reaching) set_pitches(plan);
}
