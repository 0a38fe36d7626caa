/* Sizes and indices are unsigned here, as a whole array may have exactly 2**63 elements. */
#include "random/placement.h"

#include <math.h>

#define STREAM_LENGTH (UINT64_C(1) << 63)

bo_status bo_open_stream(bo_key key, double p, bo_stream *stream)
{
    BO_REQUIRE(0 <= p && p <= 1, "p must be between 0 and 1, got %g", p);
    *stream = (bo_stream){key.seed, key.stream, key.step, (uint64_t)llrint(p * 0x1p32)};
    return BO_OK;
}

static bo_text show(int32_t ndim, const uint64_t *shape)
{
    return bo_show_shape(ndim, (const int64_t *)shape);
}

static bo_status check_shard(const bo_mask *mask, int32_t ndim, const int64_t *shape)
{
    const uint64_t *whole = mask->shard_shape, *origin = mask->shard_origin;
    BO_REQUIRE(mask->shard_ndim == ndim, "shard of %s has %d axes, but the array has shape %s",
               show(mask->shard_ndim, whole).text, mask->shard_ndim, bo_show_shape(ndim, shape).text);
    uint64_t count = 1;
    bool is_too_large = false;
    for (int32_t axis = 0; axis < ndim; axis++) {
        BO_REQUIRE(origin[axis] <= whole[axis] && (uint64_t)shape[axis] <= whole[axis] - origin[axis],
                   "shard of shape %s at %s lies outside its array of shape %s",
                   bo_show_shape(ndim, shape).text, show(ndim, origin).text, show(ndim, whole).text);
        is_too_large |= __builtin_mul_overflow(count, whole[axis], &count) || count > STREAM_LENGTH;
    }
    BO_REQUIRE(!is_too_large || bo_count(ndim, shape) == 0, "shard shape %s has more than 2**63 elements",
               show(ndim, whole).text);
    return BO_OK;
}

static bo_status whole_noise_shape(const bo_mask *mask, int32_t ndim, const uint64_t *whole, uint64_t *noise)
{
    const int32_t missing = mask->noise_shape ? ndim - mask->noise_ndim : 0;
    bool broadcasts = missing >= 0;
    for (int32_t axis = 0; broadcasts && axis < ndim; axis++) {
        const int64_t size = !mask->noise_shape ? BO_WHOLE_AXIS
                             : axis < missing   ? 1
                                                : mask->noise_shape[axis - missing];
        noise[axis] = size == BO_WHOLE_AXIS ? whole[axis] : (uint64_t)size;
        broadcasts = size == 1 || noise[axis] == whole[axis];
    }
    BO_REQUIRE(broadcasts, "noise_shape %s does not broadcast to the whole array's shape %s",
               bo_show_shape(mask->noise_ndim, mask->noise_shape).text, show(ndim, whole).text);
    return BO_OK;
}

static bo_status check_sample_ids(const bo_mask *mask, int64_t rows, uint64_t row_size)
{
    BO_REQUIRE(mask->sample_count == rows, "sample_ids must have one id for each of %lld rows, got %lld",
               BO_LONG(rows), BO_LONG(mask->sample_count));
    const uint64_t below = STREAM_LENGTH / row_size;
    /* No id exceeds the union of their bits, which is quicker to find than to test each. */
    uint64_t united[4] = {0};
    for (int64_t row = 0; row + 4 <= rows; row += 4)
        for (int i = 0; i < 4; i++) united[i] |= (uint64_t)mask->sample_ids[row + i];
    const int64_t passed = (united[0] | united[1] | united[2] | united[3]) < below ? rows / 4 * 4 : 0;
    for (int64_t row = passed; row < rows; row++)
        BO_REQUIRE((uint64_t)mask->sample_ids[row] < below,
                   "sample_ids holds %lld, which is out of range: 0 to %lld", BO_LONG(mask->sample_ids[row]),
                   BO_LONG(below - 1));
    return BO_OK;
}

bo_status bo_place_mask(const bo_mask *mask, int32_t ndim, const int64_t *shape, bo_placement *placement)
{
    BO_TRY(bo_open_stream(mask->key, mask->p, &placement->stream));
    BO_TRY(bo_check_shape("shape", ndim, shape));
    if (mask->shard_shape) BO_TRY(check_shard(mask, ndim, shape));
    const uint64_t *whole = mask->shard_shape ? mask->shard_shape : (const uint64_t *)shape;
    uint64_t noise[BO_MAX_DIMS], stride = 1, row_size = 1, origin = 0;
    BO_TRY(whole_noise_shape(mask, ndim, whole, noise));
    for (int32_t axis = ndim - 1; axis >= 0; stride *= noise[axis--]) {
        const bool has_ids = axis == 0 && mask->sample_ids;
        row_size = stride;
        placement->strides[axis] = noise[axis] > 1 || has_ids ? (int64_t)(stride % STREAM_LENGTH) : 0;
        if (mask->shard_shape && noise[axis] > 1 && !has_ids) origin += mask->shard_origin[axis] * stride;
    }
    placement->origin = (int64_t)origin;
    placement->sample_ids = mask->sample_ids;
    placement->runs = NULL;
    placement->stored = NULL;
    if (!mask->sample_ids) return BO_OK;
    BO_REQUIRE(ndim > 0, "sample_ids needs an array with at least one axis, got shape ()");
    BO_REQUIRE(noise[0] == whole[0] || whole[0] == 0,
               "sample_ids gives each row its own mask, but noise_shape %s shares one among them",
               bo_show_shape(mask->noise_ndim, mask->noise_shape).text);
    return check_sample_ids(mask, shape[0], bo_count(ndim, shape) ? row_size : 1);
}

void bo_map_box(const bo_placement *placement, int32_t ndim, const int64_t *corner, const int64_t *shape,
                bo_index_map *map)
{
    const bool has_ids = placement->sample_ids;
    bo_steps *steps = &map->steps;
    /* Until the end, the step of the ids has a stride that merges with no other. */
    steps->ndim = has_ids, steps->shape[0] = has_ids ? shape[0] : 0, steps->strides[0] = -1;
    map->origin = placement->origin;
    map->sample_ids = has_ids && corner ? placement->sample_ids + corner[0] : placement->sample_ids;
    map->runs = placement->runs;
    for (int32_t axis = has_ids; axis < ndim; axis++) {
        if (corner) map->origin += corner[axis] * placement->strides[axis];
        if (placement->strides[axis]) bo_add_step(steps, shape[axis], placement->strides[axis]);
    }
    map->run = steps->ndim && steps->strides[steps->ndim - 1] == 1 ? steps->shape[--steps->ndim] : 1;
    if (has_ids) steps->strides[0] = placement->strides[0];
}

bo_status bo_check_mask(const bo_mask *mask, int32_t ndim, const int64_t *shape)
{
    bo_placement placement;
    return bo_place_mask(mask, ndim, shape, &placement);
}

int64_t bo_lay_out_draws(const bo_order *order, int32_t ndim, const int64_t *shape, const int64_t *strides,
                         int64_t *draw_strides)
{
    int64_t count = 1;
    for (int32_t place = ndim - 1; place >= 0; place--) {
        const int axis = order ? order->axes[place] : place;
        const bool is_shared = strides && strides[axis] == 0;
        if (draw_strides) draw_strides[axis] = is_shared ? 0 : count;
        if (!is_shared) count *= shape[axis];
    }
    return count;
}
