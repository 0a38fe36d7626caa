#include "pool/planner.h"
#include "pool/choose.h"
#include "runtime/kernels.h"
#include "runtime/shares.h"

/* A result costs about so many taps, however large its window, where a method does not read them all. */
enum { SHARED_TAPS = 16 };

const bo_reduction_kernels *bo_kernels_for(bo_dtype dtype, bo_reduction reduction)
{
    BO_ASSERT((unsigned)dtype < BO_DTYPES && (unsigned)reduction < BO_REDUCTIONS);
    return &bo_current_kernels()->typed[dtype]->reductions[reduction];
}

static void set_divisor(bo_arithmetic *arithmetic, double divisor)
{
    const int64_t whole = divisor >= 1 && divisor <= 0x1p60 ? (int64_t)divisor : 0;
    const bool is_power_of_two = whole && (double)whole == divisor && !(whole & (whole - 1));
    const bool is_shift = is_power_of_two && arithmetic->result_dtype == arithmetic->dtype && whole < 1 << 30;
    arithmetic->divisor = divisor;
    /* A mean divides, so that equal values give themselves. Its gradient has more results, and no such need.
     */
    arithmetic->inverse = is_power_of_two || (arithmetic->is_backward && divisor) ? 1 / divisor : 0;
    arithmetic->overrides_divisor = arithmetic->pooling.divisor != 0;
    arithmetic->has_divisor = divisor != 0;
    arithmetic->has_inverse = arithmetic->inverse != 0;
    if (1 < whole && whole <= 256)
        arithmetic->byte_inverse =
            (uint16_t)bo_ceil_div(INT64_C(1) << (79 - __builtin_clzll((uint64_t)whole - 1)), whole);
    const int64_t itemsize = bo_itemsize(arithmetic->dtype);
    arithmetic->rounds_in_floats = arithmetic->result_dtype == arithmetic->dtype && itemsize <= 2 &&
                                   arithmetic->most_taps <= (itemsize == 1 ? 1 << 14 : 1 << 6);
    arithmetic->shift = is_shift ? __builtin_ctzll((uint64_t)whole) : 0;
}

/* Lanes of the compute type compare as signed. Narrower integers are zero-extended, which suits unsigned
 * ones. */
static uint64_t order_flip(bo_dtype dtype, bool reverses)
{
    const int64_t itemsize = bo_itemsize(dtype);
    if (bo_is_float(dtype)) return (uint64_t)reverses << (dtype == BO_FLOAT64 ? 63 : 31);
    const uint64_t sign = (uint64_t)(bo_is_signed(dtype) == (itemsize < 4)) << (8 * itemsize - 1);
    return reverses ? ~sign : sign;
}

const bo_reducer *bo_set_arithmetic(bo_arithmetic *arithmetic, const bo_problem *problem, int64_t most_taps,
                                    bool are_alike)
{
    const bo_pooling *pooling = &problem->pooling;
    const bo_reduction_kernels *kernels = bo_kernels_for(problem->dtype, pooling->reduction);
    *arithmetic = (bo_arithmetic){
        .pooling = *pooling,
        .dtype = problem->dtype,
        .result_dtype = problem->result_dtype,
        .is_backward = problem->is_backward,
        .argmax_bytes = problem->argmax_bytes,
        .has_gaps = has_gaps(problem),
        .has_mask = problem->has_mask,
        .lp_part = problem->lp_part,
        .order_flip = order_flip(problem->dtype, kernels->reverses_order),
        .most_taps = most_taps,
    };
    if (pooling->reduction == BO_SUM) arithmetic->pooling.divisor = 1;
    set_divisor(arithmetic, arithmetic->pooling.divisor ? arithmetic->pooling.divisor
                            : are_alike                 ? (double)most_taps
                                                        : 0);
    const bo_reducer *reducer = kernels->choose(arithmetic);
    return reducer ? in_compute_lanes(reducer) : NULL;
}

bool bo_is_out_of_cache(double bytes, int32_t threads, bool is_backward)
{
    /* Forward mostly reads, which gains from prefetching as soon as it leaves the second-level cache. */
    const int64_t near = is_backward ? bo_near_bytes() : bo_min(bo_near_bytes(), 2 << 20);
    return bytes > (double)(near * threads);
}

static void set_shapes(bo_plan *plan, const bo_problem *problem)
{
    plan->is_backward = problem->is_backward;
    plan->itemsize = bo_itemsize(problem->dtype);
    plan->outer = plan->src_shape[BO_OUTER] = plan->dst_shape[BO_OUTER] = problem->outer;
    plan->inner = plan->src_shape[BO_INNER] = plan->dst_shape[BO_INNER] = problem->inner;
    for (int i = 0; i < 3; i++) {
        const bo_axis *axis = &problem->axes[i];
        plan->axes[i] = *axis;
        plan->src_shape[BO_DEPTH + i] = plan->is_backward ? axis->outputs : axis->size;
        plan->dst_shape[BO_DEPTH + i] = plan->is_backward ? axis->size : axis->outputs;
        plan->most_taps[i] = plan->is_backward
                                 ? most_windows_over(axis)
                                 : bo_min(axis->kernel, bo_ceil_div(axis->size, axis->dilation));
    }
    plan->src_size = set_dense_pitches(plan->src_pitch, plan->src_shape);
    plan->dst_size = set_dense_pitches(plan->dst_pitch, plan->dst_shape);
}

static void choose_reducer(bo_plan *plan, const bo_reduction_kernels *kernels, bool widens)
{
    plan->reducer = kernels->choose(&plan->arithmetic);
    if (widens) plan->reducer = in_compute_lanes(plan->reducer);
    plan->traits = *plan->reducer->traits;
}

static void set_pitches(bo_plan *plan)
{
    const bo_access *access = &plan->access;
    if (access->src_pitch) memcpy(plan->src_pitch, access->src_pitch, sizeof plan->src_pitch);
    if (access->stages_src) set_dense_pitches(plan->src_pitch, plan->src_box);
    if (!access->stages_dst) return;
    /* Dims of one position keep their pitches, so a tile that is contiguous in the whole lies as it would. */
    int first_dim = 0;
    while (first_dim < BO_INNER && plan->tile[first_dim] == 1) first_dim++;
    for (int64_t dim = BO_INNER, step = 1; dim >= first_dim; step *= plan->tile[dim--])
        plan->dst_pitch[dim] = step;
}

static double taps_paid_for(const bo_plan *plan)
{
    if (!plan->traits.is_separable && !plan->reducer->scatter) return taps_read(plan);
    double taps = SHARED_TAPS;
    /* No scan takes an axis with both a stride and a dilation. */
    for (int axis = 0; axis < 3; axis++)
        if (plan->axes[axis].dilation > 1 && plan->axes[axis].stride > 1)
            taps += (double)plan->most_taps[axis];
    return taps < taps_read(plan) ? taps : taps_read(plan);
}

static bool has_one_divisor(const bo_problem *problem)
{
    const bo_pooling *pooling = &problem->pooling;
    if (!pooling->skips_nan && !has_gaps(problem))
        return have_one_divisor(problem->axes, pooling->counts_padding);
    /* These reducers count their own divisors. That of floats looks up only the padding that it must add. */
    return bo_is_float(problem->dtype) &&
           (!pooling->counts_padding || have_one_divisor(problem->axes, false));
}

void bo_make_plan(bo_plan *plan, const bo_problem *problem, const bo_access *access,
                  const bo_executor *executor)
{
    const bo_pooling *pooling = &problem->pooling;
    const bo_reduction_kernels *kernels = bo_kernels_for(problem->dtype, pooling->reduction);
    bo_arithmetic *const arithmetic = &plan->arithmetic;
    plan->target = bo_current_kernels();
    plan->access = access ? *access : (bo_access){.slices = 1};
    plan->group = plan->shared_bytes = 0;
    set_shapes(plan, problem);
    bo_set_arithmetic(arithmetic, problem, window_taps(plan->axes), has_one_divisor(problem));

    /* The method goes by the traits of the usual reducer, and may then call for a variant of it. */
    choose_reducer(plan, kernels, false);
    plan->method = bo_choose_method(plan);
    const bool widens = plan->method->needs_compute_lanes && plan->method->needs_compute_lanes(plan);
    arithmetic->has_long_sums = plan->method->longest_sum(plan) > BO_LONGEST_PLAIN_SUM;
    choose_reducer(plan, kernels, widens);
    bo_thread_trace.method = plan->method->name;

    const double slices = (double)plan->access.slices, sources = (double)plan->src_size * slices,
                 results = (double)plan->dst_size * slices;
    plan->work = (sources + results * (1 + taps_paid_for(plan) / 2)) * plan->traits.cost *
                 (double)bo_max(4, plan->itemsize);
    plan->threads = bo_threads_for(executor, plan->work);
    plan->is_out_of_cache =
        bo_is_out_of_cache((sources + results) * (double)plan->itemsize, plan->threads, plan->is_backward);
    plan->method->prepare(plan);
    if (access) set_pitches(plan);
}

char *bo_allocate_scratch(const bo_plan *plan, int64_t share_bytes, int32_t shares, char **shared)
{
    char *const scratch =
        bo_allocate((double)share_bytes * shares + (double)plan->shared_bytes, "pooling buffers");
    if (scratch) *shared = memset(scratch + share_bytes * shares, 0, (size_t)plan->shared_bytes);
    return scratch;
}
