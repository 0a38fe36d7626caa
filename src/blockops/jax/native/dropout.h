/* The dropout family. Four operands choose the draws: the key, the rate, an offset and the sample ids. */
#ifndef BO_JAX_DROPOUT_H
#define BO_JAX_DROPOUT_H

#include "keys.h"

enum { KEY, RATE, OFFSET, SAMPLE_IDS, DRAW_OPERANDS };

typedef struct {
    bo_mask mask;
    uint64_t origin[BO_MAX_DIMS];
} held_mask;

/* The rate is the sum of its terms, so that float32 can carry a double. */
static failure read_rate(const bo_tensor *terms, double *rate)
{
    REQUIRE(terms->ndim == 1 && (terms->dtype == BO_FLOAT32 || terms->dtype == BO_FLOAT64), MALFORMED);
    *rate = 0;
    for (int64_t i = 0; i < terms->shape[0]; i++)
        *rate +=
            terms->dtype == BO_FLOAT32 ? ((const float *)terms->data)[i] : ((const double *)terms->data)[i];
    return SUCCESS;
}

static failure read_draws(const bo_tensor *operands, bo_mask *mask)
{
    *mask = (bo_mask){0};
    TRY(read_key(&operands[KEY], &mask->key));
    TRY(read_int64s(&operands[SAMPLE_IDS], &mask->sample_ids, &mask->sample_count));
    if (!mask->sample_count) mask->sample_ids = NULL;
    return read_rate(&operands[RATE], &mask->p);
}

/* The result is the box at `origin` plus the offset, in an array of `whole_shape`. */
static failure read_mask(const item *call, const bo_tensor *operands, held_mask *held)
{
    const attributes *given = call->given;
    const int32_t ndim = call->results->ndim;
    bo_mask *mask = &held->mask;
    TRY(read_draws(operands, mask));
    REQUIRE(is_vector(&operands[OFFSET], BO_UINT32, ndim) && given->noise_shape.size == (size_t)ndim &&
                given->whole_shape.size == (size_t)ndim && given->origin.size == (size_t)ndim,
            MALFORMED);
    const uint32_t *offset = operands[OFFSET].data;
    for (int32_t axis = 0; axis < ndim; axis++)
        held->origin[axis] = ((const uint64_t *)given->origin.data)[axis] + offset[axis];
    mask->noise_ndim = mask->shard_ndim = ndim;
    mask->noise_shape = given->noise_shape.data;
    mask->shard_shape = given->whole_shape.data;
    mask->shard_origin = held->origin;
    return SUCCESS;
}

static failure broadcast(const bo_tensor *addend, const bo_tensor *x, bo_tensor *widened)
{
    REQUIRE(addend->ndim == x->ndim, MALFORMED);
    for (int32_t axis = 0; axis < x->ndim; axis++)
        REQUIRE(addend->shape[axis] == 1 || addend->shape[axis] == x->shape[axis], MALFORMED);
    *widened = *addend;
    widened->shape = x->shape;
    return SUCCESS;
}

/* (x, draws, [residual, [bias]]) -> y. `numbers` are the scale, shift and dropped value, unless p gives them.
 */
static failure dropout(const item *call)
{
    const attributes *given = call->given;
    const int64_t formula = integer(given->formula);
    const int addend_count = call->operand_count - 1 - DRAW_OPERANDS;
    REQUIRE(formula == BO_ADD ? addend_count == 1 || addend_count == 2
                              : (formula == BO_SCALE || formula == BO_AFFINE) && addend_count == 0,
            MALFORMED);
    REQUIRE(given->numbers.size == 0 || given->numbers.size == 3, MALFORMED);
    const bo_tensor *x = call->operands;
    held_mask held;
    TRY(read_mask(call, x + 1, &held));
    bo_rule rule = integer(given->is_alpha) ? bo->alpha_rule(held.mask.p) : bo->scaling_rule(held.mask.p);
    const double *numbers = given->numbers.data;
    if (given->numbers.size) rule.scale = numbers[0], rule.shift = numbers[1], rule.dropped = numbers[2];
    rule.formula = (bo_formula)formula;
    bo_tensor addends[2];
    for (int i = 0; i < addend_count; i++) TRY(broadcast(x + 1 + DRAW_OPERANDS + i, x, &addends[i]));
    rule.residual = addend_count > 0 ? &addends[0] : NULL;
    rule.bias = addend_count > 1 ? &addends[1] : NULL;
    return outcome(bo->dropout(&held.mask, &rule, x, call->results, NULL, call->executor));
}

/* (draws) -> kept */
static failure dropout_mask(const item *call)
{
    held_mask held;
    REQUIRE(call->operand_count == DRAW_OPERANDS, MALFORMED);
    TRY(read_mask(call, call->operands, &held));
    return outcome(bo->draw_bools(&held.mask, call->results, call->executor));
}

/* (x, draws) -> y, as the next two. */
static failure gaussian_dropout(const item *call)
{
    held_mask held;
    REQUIRE(call->operand_count == 1 + DRAW_OPERANDS, MALFORMED);
    TRY(read_mask(call, call->operands + 1, &held));
    return outcome(bo->gaussian_dropout(&held.mask, call->operands, call->results, call->executor));
}

static failure gaussian_noise(const item *call)
{
    held_mask held;
    REQUIRE(call->operand_count == 1 + DRAW_OPERANDS, MALFORMED);
    TRY(read_mask(call, call->operands + 1, &held));
    const double stddev = held.mask.p;
    held.mask.p = 0;
    return outcome(bo->gaussian_noise(&held.mask, stddev, call->operands, call->results, call->executor));
}

static failure drop_block(const item *call)
{
    const xla_Array block_size = call->given->block_size;
    bo_mask mask;
    REQUIRE(call->operand_count == 1 + DRAW_OPERANDS, MALFORMED);
    TRY(read_draws(call->operands + 1, &mask));
    return outcome(bo->drop_block(&mask, (int32_t)integer(call->given->first_axis), (int32_t)block_size.size,
                                  block_size.data, call->operands, call->results, call->executor));
}

#endif
