/* Dropout, its masks and Gaussian noise. Each function gives the driver a rule and a placement. */
#include "dropout/driver.h"
#include "runtime/kernels.h"
#include "runtime/shares.h"
#include "staging/staging.h"

#include <float.h>
#include <math.h>

static const bo_random_rule BOOL_MASK = {.kind = BO_BOOL_MASK};

bo_rule bo_scaling_rule(double p) { return (bo_rule){.formula = BO_SCALE, .scale = p < 1 ? 1 / (1 - p) : 1}; }

bo_rule bo_alpha_rule(double p)
{
    /* The limit of SELU at minus infinity: minus its scale times its alpha (Klambauer et al., 2017). */
    const double saturation = -1.0507009873554804934193349852946 * 1.6732632423543772848170429916717;
    if (p == 1) return (bo_rule){.formula = BO_AFFINE};
    const double scale = pow((1 - p) * (1 + p * (saturation * saturation)), -0.5);
    /* A shift of -0 leaves every value as it is, so p = 0 copies. */
    const double shift = p == 0 ? -0.0 : -scale * p * saturation;
    return (bo_rule){.formula = BO_AFFINE, .scale = scale, .shift = shift, .dropped = saturation};
}

static bo_random_rule rule_of(const bo_rule *rule)
{
    BO_ASSERT(rule->formula == BO_SCALE || rule->formula == BO_AFFINE || rule->formula == BO_ADD);
    const bool adds = rule->formula == BO_ADD;
    return (bo_random_rule){adds && rule->bias ? BO_BIAS_DROPOUT_ADD : (bo_rule_kind)rule->formula,
                            rule->scale,
                            rule->shift,
                            rule->dropped,
                            .residual = adds ? rule->residual : NULL,
                            .bias = adds ? rule->bias : NULL};
}

/* ---- Draws from the stream ---- */

static bo_status draw_and_apply(const bo_mask *mask, bo_random_rule rule, const bo_tensor *x,
                                const bo_tensor *y, const bo_executor *executor)
{
    const bo_tensor *like = x ? x : y;
    bo_placement placement;
    BO_TRY(bo_place_mask(mask, like->ndim, like->shape, &placement));
    return bo_apply_rule(&rule, &placement, x, y, executor);
}

bo_status bo_draw_bools(const bo_mask *mask, const bo_tensor *kept, const bo_executor *executor)
{
    return draw_and_apply(mask, BOOL_MASK, NULL, kept, executor);
}

bo_status bo_dropout(const bo_mask *mask, const bo_rule *rule, const bo_tensor *x, const bo_tensor *y,
                     const bo_tensor *kept, const bo_executor *executor)
{
    if (kept) BO_TRY(bo_check_result("the mask", kept, BO_BOOL, x->ndim, x->shape));
    BO_TRY(draw_and_apply(mask, rule_of(rule), x, y, executor));
    return kept ? bo_draw_bools(mask, kept, executor) : BO_OK;
}

bo_status bo_drop_runs(bo_key key, double p, const bo_runs *runs, const bo_rule *rule, const bo_tensor *x,
                       const bo_tensor *y, const bo_executor *executor)
{
    const bo_random_rule own = rule_of(rule);
    bo_placement placement = {.strides = {1}, .runs = runs};
    BO_TRY(bo_open_stream(key, p, &placement.stream));
    BO_REQUIRE(runs->offsets[0] == 0, "runs must start at 0");
    for (int64_t run = 0; run < runs->count; run++)
        BO_REQUIRE(runs->offsets[run] <= runs->offsets[run + 1], "runs must be in order");
    BO_TRY(bo_check_tensor("the values", x, x->dtype, 1, &runs->offsets[runs->count]));
    return bo_apply_rule(&own, &placement, x, y, executor);
}

bo_status bo_gaussian_dropout(const bo_mask *mask, const bo_tensor *x, const bo_tensor *y,
                              const bo_executor *executor)
{
    BO_REQUIRE(0 <= mask->p && mask->p < 1, "p must be at least 0 and below 1, got %g", mask->p);
    const bo_random_rule rule = {BO_GAUSSIAN_DROPOUT, .scale = sqrt(mask->p / (1 - mask->p))};
    return draw_and_apply(mask, rule, x, y, executor);
}

bo_status bo_gaussian_noise(const bo_mask *mask, double stddev, const bo_tensor *x, const bo_tensor *y,
                            const bo_executor *executor)
{
    BO_REQUIRE(0 <= stddev && stddev <= (x->dtype == BO_FLOAT64 ? DBL_MAX : FLT_MAX),
               "stddev must be at least 0, and finite in %s, got %g",
               bo_dtype_name(bo_compute_dtype(x->dtype)), stddev);
    return draw_and_apply(mask, (bo_random_rule){BO_GAUSSIAN_NOISE, .scale = stddev}, x, y, executor);
}

/* ---- Masks as bits in memory. Shares take whole chunks, so they never write to one byte. ---- */

typedef struct {
    int64_t size;
    uint8_t *packed;
    /* The bits come from the stream, or from bools. */
    const bo_stream *stream;
    const bo_index_map *map;
    const bo_view *bools;
} packing;

static void draw_chunks(void *untyped, int64_t begin, int64_t end, int32_t share BO_UNUSED)
{
    const packing *job = untyped;
    bo_current_kernels()->random->bits.draw(job->stream, job->map, begin * BO_MASK_CHUNK,
                                            bo_min(end * BO_MASK_CHUNK, job->size),
                                            &(bo_sink){.memory = job->packed});
}

static void pack_chunks(void *untyped, int64_t begin, int64_t end, int32_t share BO_UNUSED)
{
    const packing *job = untyped;
    const bo_random_kernels *kernels = bo_current_kernels()->random;
    uint8_t staged[BO_MASK_CHUNK];
    for (int64_t first = begin * BO_MASK_CHUNK; first < end * BO_MASK_CHUNK; first += BO_MASK_CHUNK) {
        const int64_t count = bo_min(BO_MASK_CHUNK, job->size - first);
        const uint8_t *bools = (uint8_t *)bo_find_stretch(job->bools, first, count);
        if (!bools) bo_stage_in(job->bools, first, count, staged);
        kernels->pack_bools(bools ? bools : staged, count, job->packed + first / 8);
    }
}

static void pack(const bo_tensor *bools, const bo_order *order, void *packed, const bo_executor *executor)
{
    bo_view view;
    packing job = {bo_size(bools), packed, .bools = &view};
    bo_flatten(bools, order, &view);
    bo_run(executor, (double)job.size, bo_ceil_div(job.size, BO_MASK_CHUNK), pack_chunks, &job);
}

bo_status bo_draw_packed(const bo_mask *mask, int32_t ndim, const int64_t *shape, uint8_t *packed,
                         const bo_executor *executor)
{
    bo_placement placement;
    BO_TRY(bo_place_mask(mask, ndim, shape, &placement));
    const int64_t size = bo_count(ndim, shape);
    if (size == 0) return BO_OK;
    if (bo_lay_out_draws(NULL, ndim, shape, placement.strides, NULL) == size) {
        bo_index_map map;
        bo_map_box(&placement, ndim, NULL, shape, &map);
        bo_run(executor, BO_BIT_WORK * (double)size, bo_ceil_div(size, BO_MASK_CHUNK), draw_chunks,
               &(packing){size, packed, &placement.stream, .map = &map});
        if (size % 8) packed[size / 8] &= (uint8_t)((1 << size % 8) - 1);
        return BO_OK;
    }
    /* Shared draws are spread as bools. */
    bo_order c_order;
    bo_temporary bools;
    bo_order_of(&(bo_ranking){0}, ndim, &c_order);
    BO_TRY(
        bo_open_temporary(&bools, BO_BOOL, &(bo_tensor){.ndim = ndim, .shape = shape}, &c_order, "a mask"));
    const bo_status status = bo_apply_rule(&BOOL_MASK, &placement, NULL, &bools.tensor, executor);
    if (status == BO_OK) pack(&bools.tensor, &c_order, packed, executor);
    return bo_close_temporary(status, &bools, NULL, &c_order, executor);
}

/* The mask is bools or packed bits. It is copied, so the result may overlap it. */
static bo_status apply_mask(const bo_tensor *kept, const uint8_t *packed, bo_random_rule rule,
                            const bo_tensor *x, const bo_tensor *y, const bo_executor *executor)
{
    BO_TRY(bo_check_rule(&rule, x, y));
    if (bo_size(x) == 0) return BO_OK;
    /* Each distinct bool is packed once, in its own memory order. */
    bo_order order;
    bo_placement placement;
    if (kept) bo_memory_order(kept, &order);
    const int64_t count = bo_lay_out_draws(kept ? &order : NULL, x->ndim, x->shape,
                                           kept ? kept->strides : NULL, placement.strides);
    uint64_t *bits = bo_allocate_bits(count);
    if (!bits) return BO_NO_MEMORY;
    if (kept) {
        int64_t shape[BO_MAX_DIMS];
        for (int32_t axis = 0; axis < x->ndim; axis++) shape[axis] = kept->strides[axis] ? x->shape[axis] : 1;
        pack(&(bo_tensor){kept->data, BO_BOOL, x->ndim, shape, kept->strides, false}, &order, bits, executor);
    } else {
        memcpy(bits, packed, (size_t)(count + 7) / 8);
    }
    placement.stored = bits;
    const bo_status status = bo_apply_rule(&rule, &placement, x, y, executor);
    bo_release(bits);
    return status;
}

bo_status bo_apply_bools(const bo_tensor *kept, const bo_rule *rule, const bo_tensor *x, const bo_tensor *y,
                         const bo_executor *executor)
{
    BO_TRY(bo_check_tensor("mask", kept, BO_BOOL, x->ndim, x->shape));
    return apply_mask(kept, NULL, rule_of(rule), x, y, executor);
}

bo_status bo_apply_packed(const uint8_t *packed, const bo_rule *rule, const bo_tensor *x, const bo_tensor *y,
                          const bo_executor *executor)
{
    return apply_mask(NULL, packed, rule_of(rule), x, y, executor);
}
