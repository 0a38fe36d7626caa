#include "pool/groups.h"
#include "pool/fold/schedule.h"
#include "pool/windows.h"
#include "runtime/kernels.h"

enum {
    NEAR_GROUP_BYTES = 16 << 10,   /* which stay in the first-level cache */
    LARGE_GROUP_BYTES = 128 << 10, /* and in the second */
    SMALL_GROUP_ITEMS = 1024,      /* fewer do not repay the calls */
    TRANSPOSITION_TAPS = 4,        /* transposing a vector costs about as much as so many taps */
    NARROW_TRANSPOSITION_TAPS = 10,
    BYTES_PER_SQUARE = 16, /* the side of the smallest square of an argmax that can be transposed */
};

bool bo_fills_vectors(const bo_plan *plan, int axis, int64_t adjacent, bool has_one_line)
{
    const int64_t lanes = plan->reducer->lanes;
    if (2 * adjacent > lanes && (adjacent >= lanes || bo_interior_of(plan, axis).period == 1)) return true;
    const bo_interior interior = bo_interior_of(plan, axis);
    /* Backward at a long stride, neighbours have the same result. */
    if (interior.period > 1)
        return interior.period > 16 && plan->traits.is_separable && plan->axes[axis].dilation == 1;
    /* The windows of the interior share vectors, and each window at an edge has a step of its own. */
    const int64_t results = plan->dst_shape[BO_DEPTH + axis], inside = interior.end - interior.begin;
    const int64_t sharing = interior.advance == 1
                                ? bo_div(lanes, adjacent)
                                : windows_per_vector(plan->reducer, adjacent, interior.advance * adjacent);
    const int64_t abreast = vectors_abreast(&plan->traits);
    const bool shares_steps =
        has_one_line && (inside == results || (interior.advance == 1 && inside >= sharing));
    const int64_t vectors =
        shares_steps ? bo_ceil_div(inside, sharing) + results - inside
                     : bo_round_up(bo_ceil_div(inside, sharing), abreast) + (results - inside) * abreast;
    /* The taps of the empty lanes must cost no more than transposing would. A vector's store counts as three
     * taps. */
    const int64_t empty_lanes = vectors * lanes - results * adjacent,
                  transposed = (plan->src_shape[BO_DEPTH + axis] + results) * adjacent;
    return (double)empty_lanes * (double)(plan->most_taps[axis] + 3) <=
           (double)transposed *
               (plan->traits.lane_bytes < 4 ? NARROW_TRANSPOSITION_TAPS : TRANSPOSITION_TAPS);
}

int64_t bo_group_size(const bo_plan *plan, int64_t channels, int64_t items, int64_t count)
{
    const int64_t lanes = plan->reducer->lanes;
    const bool has_bytes = plan->arithmetic.argmax_bytes || plan->arithmetic.has_mask;
    int64_t size = bo_max(lanes, BYTES_PER_SQUARE / (has_bytes ? 1 : plan->itemsize));
    /* More fill the vectors that a kernel takes abreast. `items` is 0 if they may be of any size. */
    while ((size * channels < BO_MOST_ABREAST * lanes || (items && size * items < SMALL_GROUP_ITEMS)) &&
           2 * size <= bo_min(count, BO_LARGEST_GROUP) &&
           2 * size * items * plan->itemsize <= NEAR_GROUP_BYTES)
        size *= 2;
    return size;
}

void bo_carve_group(bo_group_buffers *buffers, const bo_plan *plan, int64_t sources, int64_t results,
                    int64_t channels, bool holds_states, char *memory, int64_t *used)
{
    for (int array = 0; array < BO_ARRAYS; array++) {
        int64_t bytes = array == BO_INPUT && !plan->traits.reads_input
                            ? 0
                            : item_bytes(&plan->arithmetic, &plan->traits, array);
        if (holds_states && (array == BO_SRC || array == BO_DST))
            bytes = bo_max(bytes, state_bytes(plan->reducer));
        buffers->arrays[array] = bo_carve(memory, used, bytes * (array < BO_INPUT ? sources : results));
    }
    buffers->divisors = bo_carve(memory, used, channels * (int64_t)sizeof(double));
    buffers->inputs = bo_carve(memory, used, channels * (int64_t)sizeof(double));
}

/* Moves one array, a stretch of adjacent items at a time. */
static void transpose_array(const bo_place *place, const bo_tile *tile, const bo_group *group, int array,
                            char *buffer)
{
    const bool is_source = array < BO_INPUT, is_out = array >= BO_DST;
    const int64_t *pitch = is_source ? tile->src_pitch : tile->dst_pitch,
                  *offsets = is_source ? group->src : group->dst;
    const int64_t size = tile_item_bytes(tile, array), word = array == BO_SRC   ? tile->src_word_pitch
                                                              : array == BO_DST ? tile->dst_word_pitch
                                                                                : 0;
    int64_t shape[BO_POOL_DIMS];
    memcpy(shape, is_source ? tile->src_shape : tile->dst_shape, sizeof shape);
    for (int dim = BO_WIDTH; dim > BO_OUTER && (shape[dim] == 1 || pitch[dim] == shape[BO_INNER]); dim--)
        shape[BO_INNER] *= shape[dim], shape[dim] = 1;
    /* The next group is likely to start where this one would go on. */
    const int64_t ahead = tile->ahead && !word
                              ? (2 * offsets[group->size - 1] - offsets[group->size - 2] - offsets[0]) * size
                              : 0;
    bo_transposition t = {NULL, buffer, offsets, group->size, shape[BO_INNER], size, ahead};
    const struct bo_kernels *target = place->pass->plan->target;
    for (int w = 0; w < (word ? tile->reducer->traits->words : 1); w++)
        for (int64_t d = 0; d < shape[BO_DEPTH]; d++)
            for (int64_t h = 0; h < shape[BO_HEIGHT]; h++)
                for (int64_t x = 0; x < shape[BO_WIDTH]; x++, t.buffer += t.lanes * t.positions * size) {
                    t.array = tile->arrays[array] + w * word +
                              (d * pitch[BO_DEPTH] + h * pitch[BO_HEIGHT] + x * pitch[BO_WIDTH]) * size;
                    (is_out ? target->lanes_to_rows : target->rows_to_lanes)(&t);
                }
}

static const void *spread_factors(char *buffer, const double *factors, const bo_group *group,
                                  int64_t channels, bo_dtype dtype)
{
    const bool is_float = bo_is_float(dtype), is_wide = bo_itemsize(dtype) == 8;
    for (int64_t lane = 0; lane < channels * group->size; lane++) {
        const double factor = factors[lane & (group->size - 1)];
        if (is_float && is_wide) ((double *)buffer)[lane] = factor;
        else if (is_float) ((float *)buffer)[lane] = (float)factor;
        else if (is_wide) ((int64_t *)buffer)[lane] = (int64_t)factor;
        else ((int32_t *)buffer)[lane] = (int32_t)factor;
    }
    return buffer;
}

bool bo_pool_group(bo_place *place, const bo_tile *tile, bo_group *group, const bo_group_buffers *buffers,
                   bo_tile_action action)
{
    /* Spare lanes repeat the last image, and write its results again. */
    for (int64_t i = group->count; i < group->size; i++) {
        group->src[i] = group->src[i - 1];
        group->dst[i] = group->dst[i - 1];
        if (group->has_divisors)
            group->divisors[i] = group->divisors[i - 1], group->inputs[i] = group->inputs[i - 1];
    }
    const int64_t channels = tile->dst_shape[BO_INNER], lane_bytes = tile->reducer->traits->lane_bytes;
    bo_tile joined = *tile;
    joined.src_shape[BO_OUTER] = joined.dst_shape[BO_OUTER] = 1;
    joined.src_shape[BO_INNER] = joined.dst_shape[BO_INNER] = channels * group->size;
    joined.src_room = set_dense_pitches(joined.src_pitch, joined.src_shape);
    const int64_t results = set_dense_pitches(joined.dst_pitch, joined.dst_shape);
    joined.src_word_pitch = tile->src_word_pitch ? joined.src_room * lane_bytes : 0;
    joined.dst_word_pitch = tile->dst_word_pitch ? results * lane_bytes : 0;
    joined.ahead = 0;
    if (group->has_divisors) {
        joined.lane_divisors =
            spread_factors(buffers->divisors, group->divisors, group, channels, tile->arithmetic->dtype);
        joined.lane_inputs =
            spread_factors(buffers->inputs, group->inputs, group, channels, tile->arithmetic->dtype);
    }
    for (int array = 0; array < BO_ARRAYS; array++) {
        if (!tile->arrays[array]) continue;
        joined.arrays[array] = buffers->arrays[array];
        if (array < BO_DST) transpose_array(place, tile, group, array, buffers->arrays[array]);
    }
    if (!action(place, &joined)) return false;
    for (int array = BO_DST; array < BO_ARRAYS; array++)
        if (tile->arrays[array]) transpose_array(place, tile, group, array, buffers->arrays[array]);
    return true;
}

void bo_plan_groups(bo_plan *plan, bo_tile_limits *limits)
{
    const int64_t items = bo_max(plan->src_pitch[BO_OUTER], plan->dst_pitch[BO_OUTER]);
    const int64_t group = plan->group = bo_group_size(plan, plan->inner, items, plan->outer);
    limits->unit[BO_OUTER] = group;
    /* An image that is too large is cut, and a tile is then one group. */
    if (group * items * plan->itemsize > LARGE_GROUP_BYTES) {
        limits->bytes = LARGE_GROUP_BYTES / 2 / group * bo_min(group, plan->outer);
        limits->most[BO_OUTER] = group;
    } else {
        for (int dim = BO_DEPTH; dim <= BO_WIDTH; dim++) limits->least[dim] = plan->dst_shape[dim];
    }
}

void bo_carve_tile_groups(bo_group_buffers *buffers, const bo_plan *plan, char *memory, int64_t *used)
{
    if (plan->group)
        bo_carve_group(buffers, plan, plan->group * bo_count(4, plan->src_box + 1),
                       plan->group * bo_count(4, plan->tile + 1), 0, false, memory, used);
}

bool bo_pool_in_groups(bo_place *place, const bo_tile *tile, const bo_group_buffers *buffers,
                       bo_tile_action action)
{
    bo_group group;
    group.size = place->pass->plan->group;
    group.has_divisors = false;
    for (int64_t i = 0; i < group.size; i++)
        group.src[i] = i * tile->src_pitch[BO_OUTER], group.dst[i] = i * tile->dst_pitch[BO_OUTER];
    bo_tile rest = *tile;
    for (int64_t left = tile->dst_shape[BO_OUTER]; left > 0; left -= group.size) {
        group.count = bo_min(group.size, left);
        if (!bo_pool_group(place, &rest, &group, buffers, action)) return false;
        bo_move_tile(&rest, group.size * tile->src_pitch[BO_OUTER], group.size * tile->dst_pitch[BO_OUTER]);
    }
    return true;
}
