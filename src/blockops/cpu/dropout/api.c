/* The dropout functions: each joins a source of bits to a sink. Shares take whole chunks, so they never
   write to one byte of bits. */
#include "dropout/elementwise.h"
#include "dropout/halves.h"
#include "dropout/stored.h"
#include "runtime/shares.h"

#include <math.h>

/* An element's part of the generator's work. */
enum { DRAW_WORK = 4 };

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

/* ---- Bits drawn from the stream ---- */

typedef struct {
    const bo_kernels *kernels;
    const bo_stream *stream;
    const bo_index_map *map;
    int64_t size;
    const bo_bit_sink *sink;
} drawing;

static void draw_chunks(void *untyped, int64_t begin, int64_t end, int32_t share BO_UNUSED)
{
    const drawing *job = untyped;
    job->kernels->draw(job->stream, job->map, begin * BO_MASK_CHUNK, bo_min(end * BO_MASK_CHUNK, job->size),
                       job->sink);
}

static void draw(drawing job, const bo_executor *executor)
{
    bo_run(executor, (double)job.size * (double)(DRAW_WORK + job.sink->itemsize),
           bo_ceil_div(job.size, BO_MASK_CHUNK), draw_chunks, &job);
}

typedef struct {
    bo_bit_sink sink;
    uint8_t *packed;
} packer;

static void take_packed(const bo_bit_sink *sink, int64_t first, int64_t count, const uint64_t *bits)
{
    uint8_t *packed = ((const packer *)sink)->packed + first / 8;
    memcpy(packed, bits, (size_t)(count + 7) / 8);
    if (count % 8) packed[count / 8] &= (uint8_t)((1 << count % 8) - 1);
}

static void draw_packed(const bo_placement *placement, void *packed, const bo_executor *executor)
{
    const packer to_memory = {{.take = take_packed}, packed};
    draw((drawing){bo_current_kernels(), &placement->stream, &placement->map, placement->bits,
                   &to_memory.sink},
         executor);
}

/* ---- Bits in memory ---- */

uint64_t *bo_allocate_bits(int64_t count)
{
    uint64_t *words = bo_allocate((double)(count / 64 + 2) * 8, "a mask");
    if (words) words[count / 64] = words[count / 64 + 1] = 0;
    return words;
}

typedef struct {
    bo_bit_view view;
    const bo_kernels *kernels;
    const bo_bit_sink *sink;
} viewing;

static void apply_tiles(void *untyped, int64_t begin, int64_t end, int32_t share BO_UNUSED)
{
    const viewing *v = untyped;
    v->kernels->apply_view(&v->view, v->sink, begin, end);
}

void bo_feed_bits(const bo_kernels *kernels, const uint64_t *bits, const int64_t *bit_strides,
                  const bo_tensor *like, const bo_order *order, const bo_bit_sink *sink,
                  const bo_executor *executor)
{
    viewing v;
    v.kernels = kernels;
    v.sink = sink;
    v.view.bits = bits;
    bo_steps *steps = &v.view.steps;
    bo_steps_in_order(order, like->ndim, like->shape, bit_strides, steps);
    if (steps->ndim < 2) {
        steps->shape[1] = steps->ndim ? steps->shape[0] : 1;
        steps->strides[1] = steps->ndim ? steps->strides[0] : 0;
        steps->shape[0] = 1;
        steps->strides[0] = 0;
        steps->ndim = 2;
    }
    kernels->plan_view(&v.view);
    bo_run(executor, 2 * (double)(bo_size(like) * sink->itemsize), v.view.tiles, apply_tiles, &v);
}

/* Applies `bits`, which it releases, to a tensor whose axes step through them by `bit_strides`. */
static bo_status apply_stored(bo_elementwise *job, const bo_tensor *like, uint64_t *bits,
                              const int64_t *bit_strides, const bo_executor *executor)
{
    if (!bits) return bo_close_elementwise(BO_NO_MEMORY, job);
    if (job->size) bo_feed_bits(job->kernels, bits, bit_strides, like, &job->order, &job->sink, executor);
    bo_release(bits);
    return bo_close_elementwise(BO_OK, job);
}

typedef struct {
    bo_view bools;
    bool is_contiguous;
    int64_t size;
    uint8_t *packed;
} packing;

static void pack_chunks(void *untyped, int64_t begin, int64_t end, int32_t share BO_UNUSED)
{
    const packing *job = untyped;
    const bo_kernels *kernels = bo_current_kernels();
    uint8_t staged[BO_MASK_CHUNK];
    for (int64_t first = begin * BO_MASK_CHUNK; first < end * BO_MASK_CHUNK; first += BO_MASK_CHUNK) {
        const int64_t count = bo_min(BO_MASK_CHUNK, job->size - first);
        if (!job->is_contiguous) bo_stage_in(&job->bools, first, count, staged);
        kernels->pack_bools(job->is_contiguous ? (uint8_t *)job->bools.data + first : staged, count,
                            job->packed + first / 8);
    }
}

static void pack(const bo_tensor *bools, const bo_order *order, void *packed, const bo_executor *executor)
{
    packing job = {.is_contiguous = bo_is_contiguous(bools, order), .size = bo_size(bools), .packed = packed};
    bo_flatten(bools, order, &job.bools);
    bo_run(executor, (double)job.size, bo_ceil_div(job.size, BO_MASK_CHUNK), pack_chunks, &job);
}

/* ---- The functions ---- */

bool bo_follows(const bo_placement *placement, const bo_order *order, int32_t ndim, const int64_t *shape)
{
    int64_t step = 1;
    for (int32_t place = ndim - 1; placement->bits && place >= 0; place--) {
        const int axis = order->axes[place];
        if (shape[axis] > 1 && placement->bit_strides[axis] != step) return false;
        step *= shape[axis];
    }
    return true;
}

bo_status bo_dropout(const bo_mask *mask, const bo_rule *rule, const bo_tensor *x, const bo_tensor *y,
                     const bo_tensor *kept, const bo_executor *executor)
{
    const bo_tensor *like = rule ? x : kept;
    bo_placement placement;
    bo_elementwise job;
    BO_TRY(bo_place_mask(mask, like->ndim, like->shape, &placement));
    BO_TRY(bo_open_elementwise(&job, rule, x, y, kept));
    if (bo_follows(&placement, &job.order, like->ndim, like->shape)) {
        draw((drawing){job.kernels, &placement.stream, &placement.map, job.size, &job.sink}, executor);
        return bo_close_elementwise(BO_OK, &job);
    }
    if (placement.bits > BO_MOST_STORED_BITS && !bo_has_temporary_result(&job)) {
        bo_close_elementwise(BO_OK, &job);
        return bo_drop_in_halves(mask, &placement, &job.order, rule, (const bo_tensor *[]){x, y, kept},
                                 executor);
    }
    uint64_t *bits = bo_allocate_bits(placement.bits);
    if (bits) draw_packed(&placement, bits, executor);
    return apply_stored(&job, like, bits, placement.bit_strides, executor);
}

bo_status bo_draw_bools(const bo_mask *mask, const bo_tensor *kept, const bo_executor *executor)
{
    return bo_dropout(mask, NULL, NULL, NULL, kept, executor);
}

bo_status bo_draw_packed(const bo_mask *mask, int32_t ndim, const int64_t *shape, uint8_t *packed,
                         const bo_executor *executor)
{
    bo_placement placement;
    bo_order c_order;
    BO_TRY(bo_place_mask(mask, ndim, shape, &placement));
    bo_order_of(&(bo_ranking){0}, ndim, &c_order);
    if (bo_follows(&placement, &c_order, ndim, shape)) {
        draw_packed(&placement, packed, executor);
        return BO_OK;
    }
    int64_t strides[BO_MAX_DIMS];
    bo_contiguous_strides(&c_order, ndim, shape, 1, strides);
    const bo_tensor bools = {
        bo_allocate((double)bo_count(ndim, shape), "a mask"), BO_BOOL, ndim, shape, strides, false};
    const bo_status status = bools.data ? bo_draw_bools(mask, &bools, executor) : BO_NO_MEMORY;
    if (status == BO_OK) pack(&bools, &c_order, packed, executor);
    bo_release(bools.data);
    return status;
}

bo_status bo_apply_bools(const bo_tensor *kept, const bo_rule *rule, const bo_tensor *x, const bo_tensor *y,
                         const bo_executor *executor)
{
    bo_elementwise job;
    BO_TRY(bo_check_tensor("mask", kept, BO_BOOL, x->ndim, x->shape));
    BO_TRY(bo_open_elementwise(&job, rule, x, y, NULL));
    /* Each distinct bool is packed once, in its own memory order. */
    int64_t shape[BO_MAX_DIMS], bit_strides[BO_MAX_DIMS];
    for (int32_t axis = 0; axis < x->ndim; axis++)
        shape[axis] = kept->strides[axis] ? x->shape[axis] : bo_min(1, x->shape[axis]);
    const bo_tensor distinct = {kept->data, BO_BOOL, x->ndim, shape, kept->strides, false};
    bo_order order;
    bo_memory_order(&distinct, &order);
    bo_contiguous_strides(&order, x->ndim, shape, 1, bit_strides);
    for (int32_t axis = 0; axis < x->ndim; axis++)
        if (shape[axis] == 1) bit_strides[axis] = 0;
    uint64_t *bits = bo_allocate_bits(bo_size(&distinct));
    if (bits) pack(&distinct, &order, bits, executor);
    return apply_stored(&job, x, bits, bit_strides, executor);
}

bo_status bo_apply_packed(const uint8_t *packed, const bo_rule *rule, const bo_tensor *x, const bo_tensor *y,
                          const bo_executor *executor)
{
    bo_elementwise job;
    BO_TRY(bo_open_elementwise(&job, rule, x, y, NULL));
    int64_t bit_strides[BO_MAX_DIMS];
    bo_lay_out(&(bo_ranking){0}, &(bo_tensor){.dtype = BO_BOOL, .ndim = x->ndim, .shape = x->shape},
               bit_strides);
    uint64_t *bits = bo_allocate_bits(job.size);
    if (bits && job.size) memcpy(bits, packed, (size_t)(job.size + 7) / 8);
    return apply_stored(&job, x, bits, bit_strides, executor);
}

bo_status bo_drop_runs(bo_key key, double p, const bo_runs *runs, const bo_rule *rule, const bo_tensor *x,
                       const bo_tensor *y, const bo_executor *executor)
{
    bo_stream stream;
    bo_elementwise job;
    BO_TRY(bo_open_stream(key, p, &stream));
    BO_REQUIRE(runs->offsets[0] == 0, "runs must start at 0");
    for (int64_t run = 0; run < runs->count; run++)
        BO_REQUIRE(runs->offsets[run] <= runs->offsets[run + 1], "runs must be in order");
    BO_TRY(bo_check_tensor("the values", x, x->dtype, 1, &runs->offsets[runs->count]));
    BO_TRY(bo_open_elementwise(&job, rule, x, y, NULL));
    draw((drawing){job.kernels, &stream, &(bo_index_map){.runs = runs}, job.size, &job.sink}, executor);
    return bo_close_elementwise(BO_OK, &job);
}
