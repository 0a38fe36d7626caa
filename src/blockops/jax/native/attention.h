/* Attention and its gradient. The operands are (query, key, value, draws, [bias]), and then backward's own.
 */
#ifndef BO_JAX_ATTENTION_H
#define BO_JAX_ATTENTION_H

#include "dropout.h"

enum { PROJECTIONS = 3, ATTENTION_INPUTS = 4, BIAS_OPERAND = PROJECTIONS + DRAW_OPERANDS };

typedef struct {
    bo_tensor tensor;
    int64_t shape[BO_MAX_DIMS], strides[BO_MAX_DIMS];
} view;

/* JAX has (..., tokens, heads, width), and the library (..., heads, tokens, width). */
static failure view_by_head(const bo_tensor *x, view *by_head)
{
    REQUIRE(x->ndim >= 3, MALFORMED);
    for (int32_t axis = 0; axis < x->ndim; axis++) {
        const int32_t source = axis == x->ndim - 3 ? axis + 1 : axis == x->ndim - 2 ? axis - 1 : axis;
        by_head->shape[axis] = x->shape[source], by_head->strides[axis] = x->strides[source];
    }
    by_head->tensor = *x;
    by_head->tensor.shape = by_head->shape, by_head->tensor.strides = by_head->strides;
    return SUCCESS;
}

typedef struct {
    view inputs[PROJECTIONS];
    held_mask dropout;
    bo_attention whole;
} held_attention;

/* `numbers` holds the scale. The last `extras` operands are not read here. */
static failure read_attention(const item *call, int extras, held_attention *held)
{
    const int count = call->operand_count - extras;
    REQUIRE((count == BIAS_OPERAND || count == BIAS_OPERAND + 1) && call->given->numbers.size == 1,
            MALFORMED);
    for (int i = 0; i < PROJECTIONS; i++) TRY(view_by_head(&call->operands[i], &held->inputs[i]));
    TRY(read_mask(call, call->operands + PROJECTIONS, &held->dropout));
    held->whole = (bo_attention){.query = &held->inputs[0].tensor,
                                 .key = &held->inputs[1].tensor,
                                 .value = &held->inputs[2].tensor,
                                 .bias = count > BIAS_OPERAND ? &call->operands[BIAS_OPERAND] : NULL,
                                 .dropout = &held->dropout.mask,
                                 .scale = *(const double *)call->given->numbers.data,
                                 .is_causal = integer(call->given->is_causal)};
    return SUCCESS;
}

/* (...) -> out, log_sums */
static failure attend(const item *call)
{
    held_attention held;
    view out;
    REQUIRE(call->result_count == 2, MALFORMED);
    TRY(read_attention(call, 0, &held));
    TRY(view_by_head(call->results, &out));
    return outcome(bo->attend(&held.whole, &out.tensor, &call->results[1], call->executor));
}

/* (..., out, log_sums, grad) -> the gradients that `wanted` lists, from 0 for the query to 3 for the bias */
static failure attend_backward(const item *call)
{
    enum { OUT, LOG_SUMS, GRAD, EXTRAS };
    held_attention held;
    view out, grad, views[PROJECTIONS];
    const bo_tensor *gradients[ATTENTION_INPUTS] = {NULL};
    REQUIRE(call->given->wanted.size == (size_t)call->result_count, MALFORMED);
    TRY(read_attention(call, EXTRAS, &held));
    const bo_tensor *extras = call->operands + call->operand_count - EXTRAS;
    TRY(view_by_head(&extras[OUT], &out));
    TRY(view_by_head(&extras[GRAD], &grad));
    for (int i = 0; i < call->result_count; i++) {
        const int64_t input = ((const int64_t *)call->given->wanted.data)[i];
        REQUIRE(0 <= input && input < ATTENTION_INPUTS && !gradients[input], MALFORMED);
        if (input < PROJECTIONS) TRY(view_by_head(&call->results[i], &views[input]));
        gradients[input] = input < PROJECTIONS ? &views[input].tensor : &call->results[i];
    }
    return outcome(bo->attend_backward(&held.whole, &out.tensor, &extras[LOG_SUMS], &grad.tensor, gradients,
                                       call->executor));
}

#endif
