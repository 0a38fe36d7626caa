#include "dropout/halves.h"

/* Shorter runs of the stream waste draws. */
enum { LEAST_RUN = 256, OPERANDS = 5 };

/* The outermost in memory, so that the halves are contiguous if they can be. */
static int axis_to_cut(const bo_placement *placement, const bo_order *order, const int64_t *shape)
{
    for (const uint8_t *axis = order->axes;; axis++)
        if (shape[*axis] / 2 * placement->bit_strides[*axis] >= LEAST_RUN) return *axis;
}

bo_status bo_drop_in_halves(const bo_mask *mask, const bo_placement *placement, const bo_order *order,
                            const bo_rule *rule, const bo_tensor *const tensors[3],
                            const bo_executor *executor)
{
    const bo_tensor *like = rule ? tensors[0] : tensors[2];
    const bool adds = rule && rule->formula == BO_ADD;
    const bo_tensor *const wholes[OPERANDS] = {tensors[0], tensors[1], tensors[2],
                                               adds ? rule->residual : NULL, adds ? rule->bias : NULL};
    const int axis = axis_to_cut(placement, order, like->shape);
    const int64_t size = like->shape[axis], middle = size < 128 ? size / 2 : bo_round_up(size / 2, 64);
    int64_t shape[BO_MAX_DIMS];
    uint64_t origin[BO_MAX_DIMS] = {0};
    memcpy(shape, like->shape, (size_t)like->ndim * sizeof *shape);
    if (mask->shard_shape) memcpy(origin, mask->shard_origin, (size_t)like->ndim * sizeof *origin);
    bo_mask shard = *mask;
    shard.shard_ndim = like->ndim;
    shard.shard_shape = mask->shard_shape ? mask->shard_shape : (const uint64_t *)like->shape;
    shard.shard_origin = origin;
    for (int64_t first = 0; first < size; first += shape[axis]) {
        bo_tensor halves[OPERANDS], *given[OPERANDS] = {0};
        shape[axis] = first ? size - middle : middle;
        origin[axis] += (uint64_t)first;
        if (mask->sample_ids && axis == 0) {
            shard.sample_ids += first;
            shard.sample_count = shape[0];
        }
        for (int i = 0; i < OPERANDS; i++) {
            if (!wholes[i]) continue;
            *(given[i] = &halves[i]) = *wholes[i];
            halves[i].data = (char *)halves[i].data + first * halves[i].strides[axis];
            halves[i].shape = shape;
        }
        bo_rule own = rule ? *rule : (bo_rule){0};
        own.residual = given[3];
        own.bias = given[4];
        BO_TRY(bo_dropout(&shard, rule ? &own : NULL, given[0], given[1], given[2], executor));
    }
    return BO_OK;
}
