/* Pooling of windows and of sequences. */
#ifndef BO_JAX_POOLING_H
#define BO_JAX_POOLING_H

#include "masks.h"

/* `numbers` holds a mean's divisor and a norm's power. */
static failure read_pooling(const attributes *given, bo_pooling *pooling)
{
    const int64_t reduction = integer(given->reduction);
    const double *numbers = given->numbers.data;
    REQUIRE(0 <= reduction && reduction < BO_REDUCTIONS, MALFORMED);
    *pooling = (bo_pooling){.reduction = (bo_reduction)reduction,
                            .counts_padding = integer(given->counts_padding),
                            .divisor = given->numbers.size ? numbers[0] : 0,
                            .power = given->numbers.size > 1 ? numbers[1] : 0,
                            .skips_nan = integer(given->skips_nan)};
    return SUCCESS;
}

static bool has_argmax(const bo_pooling *pooling)
{
    return pooling->reduction == BO_MAX || pooling->reduction == BO_MIN || pooling->reduction >= BO_FIRST;
}

static const bo_tensor *argmax_result(const item *call)
{
    return call->result_count > 1 ? &call->results[1] : NULL;
}

/* ---- Windows ---- */

enum { AXIS_FIELDS = 8 };

/* `first_axis` counts from the end, so the windows suit any batch or shard of the other axes. */
static failure read_geometry(const attributes *given, const bo_tensor *input, bo_geometry *geometry)
{
    const int64_t first_axis = integer(given->first_axis), *field = given->axes.data;
    const size_t rank = given->axes.size / AXIS_FIELDS;
    REQUIRE(rank <= BO_MAX_POOLED_AXES && -input->ndim <= first_axis && first_axis < 0, MALFORMED);
    bo_axis axes[BO_MAX_POOLED_AXES];
    for (size_t i = 0; i < rank; i++, field += AXIS_FIELDS)
        axes[i] = (bo_axis){field[0], field[1], field[2], field[3], field[4], field[5], field[6], field[7]};
    const bo_pooled_shape shape = {input->ndim, input->ndim + (int32_t)first_axis, (int32_t)rank,
                                   input->shape};
    return outcome(bo->restore_geometry(geometry, shape, axes));
}

/* (x) -> y, [argmax] */
static failure pool(const item *call)
{
    const bo_tensor *x = call->operands, *y = call->results;
    bo_pooling pooling;
    bo_geometry geometry;
    TRY(read_pooling(call->given, &pooling));
    TRY(read_geometry(call->given, x, &geometry));
    pooling.gives_floats = y->dtype != x->dtype;
    return outcome(bo->pool(&geometry, &pooling, x, y, argmax_result(call), call->executor));
}

/* (grad, [the argmax of an extremum, or the input of a norm]) -> dx */
static failure pool_backward(const item *call)
{
    const bo_tensor *grad = call->operands, *dx = call->results;
    bo_pooling pooling;
    bo_geometry geometry;
    TRY(read_pooling(call->given, &pooling));
    const bool has_saved = has_argmax(&pooling) || pooling.reduction == BO_LP;
    REQUIRE(call->operand_count == 1 + has_saved, MALFORMED);
    TRY(read_geometry(call->given, dx, &geometry));
    return outcome(
        bo->pool_backward(&geometry, &pooling, grad, has_saved ? grad + 1 : NULL, dx, call->executor));
}

/* ---- Sequences ---- */

enum { LENGTHS, MASK, OFFSETS };

static failure read_sequences(const item *call, const bo_tensor *input, bo_sequences *sequences)
{
    const int64_t form = integer(call->given->form);
    const bo_tensor *steps = &call->operands[1];
    *sequences = (bo_sequences){0};
    if (form == LENGTHS) return read_int64s(steps, &sequences->lengths, &sequences->count);
    if (form == OFFSETS) {
        TRY(read_int64s(steps, &sequences->offsets, &sequences->count));
        REQUIRE(sequences->count-- > 0, MALFORMED);
        return SUCCESS;
    }
    REQUIRE(form == MASK && (steps->dtype == BO_BOOL || steps->dtype == BO_UINT8), MALFORMED);
    REQUIRE(steps->ndim == 2 && input->ndim == 3 && steps->shape[1] == input->shape[1], MALFORMED);
    const size_t size = (size_t)(steps->shape[0] * steps->shape[1]);
    sequences->count = steps->shape[0];
    sequences->mask = size ? steps->data : (const uint8_t *)"";
    /* A mask that was not bools has a 2 for each wrong value. */
    REQUIRE(steps->dtype == BO_BOOL || !memchr(sequences->mask, 2, size),
            "each entry of mask must be 0 or 1");
    return SUCCESS;
}

/* (x, steps) -> y, [argmax] */
static failure reduce_sequences(const item *call)
{
    const bo_tensor *x = call->operands;
    bo_pooling pooling;
    bo_sequences sequences;
    REQUIRE(call->operand_count == 2, MALFORMED);
    TRY(read_pooling(call->given, &pooling));
    TRY(read_sequences(call, x, &sequences));
    return outcome(
        bo->pool_sequences(&sequences, &pooling, x, call->results, argmax_result(call), call->executor));
}

static failure pool_sequences(const item *call) { return run_on_zeros_and_ones(reduce_sequences, call); }

/* (grad, steps, [argmax]) -> dx */
static failure spread_sequences(const item *call)
{
    const bo_tensor *grad = call->operands, *dx = call->results;
    bo_pooling pooling;
    bo_sequences sequences;
    TRY(read_pooling(call->given, &pooling));
    REQUIRE(call->operand_count == 2 + has_argmax(&pooling), MALFORMED);
    TRY(read_sequences(call, dx, &sequences));
    const bo_tensor *argmax = has_argmax(&pooling) ? grad + 2 : NULL;
    return outcome(
        bo->pool_sequences_backward(&sequences, pooling.reduction, grad, argmax, dx, call->executor));
}

static failure pool_sequences_backward(const item *call)
{
    return run_on_zeros_and_ones(spread_sequences, call);
}

#endif
