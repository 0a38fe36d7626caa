/* The kernels of our attention operators. */
#include "dropout.h"

#include <math.h>

enum { QUERY, KEY, VALUE, BIAS, INPUTS };
/* The arguments after those, in the order of _attention_operators.py. */
enum { DRAWN_SEED = INPUTS, SAMPLE_IDS, RATE, KEY_WORDS, IS_CAUSAL, SCALE, IS_UNROUNDED, LIES_AS_QUERY };

typedef struct {
    tensor inputs[INPUTS];
    bo_mask dropout;
    bo_attention whole;
} attention_call;

static outcome read_attention(call *c, const value *arguments, attention_call *a)
{
    tensor *in = a->inputs;
    for (int i = QUERY; i <= VALUE; i++) TRY(read_tensor(c, arguments[i], &in[i]));
    if (arguments[BIAS]) TRY(read_tensor(c, optional(arguments[BIAS]), &in[BIAS]));
    REQUIRE(in[QUERY].t.ndim >= 2, "a query has two axes or more");
    const double width = (double)in[QUERY].t.shape[in[QUERY].t.ndim - 1];
    a->dropout = (bo_mask){.p = as_double(arguments[RATE])};
    a->whole =
        (bo_attention){.query = &in[QUERY].t,
                       .key = &in[KEY].t,
                       .value = &in[VALUE].t,
                       .bias = arguments[BIAS] ? &in[BIAS].t : NULL,
                       .dropout = &a->dropout,
                       .scale = arguments[SCALE] ? as_double(optional(arguments[SCALE])) : 1 / sqrt(width),
                       .is_causal = arguments[IS_CAUSAL]};
    TRY_LIBRARY(bo->check_attention(&a->whole));
    return choose_mask(c, arguments[DRAWN_SEED], arguments[KEY_WORDS], arguments[SAMPLE_IDS], &a->dropout);
}

static bo_dtype compute_dtype(const tensor *x) { return x->t.dtype == BO_FLOAT64 ? BO_FLOAT64 : BO_FLOAT32; }

/* The library sums 16-bit types in float32, and gives that. */
static outcome allocate_sums(call *c, const tensor *result, bo_dtype dtype, tensor *sums)
{
    if (result->t.dtype == dtype) return write_tensor(c, result->source, sums);
    return allocate(c, dtype, result->t.ndim, result->t.shape, result->steps, sums);
}

static outcome give_rounded(call *c, const tensor *sums, const tensor *result)
{
    if (sums->source != result->source) TRY(copy(c, result->source, sums->source));
    return give(c, result->source);
}

/* Gives the result and the log-sums. */
static outcome own_attention(call *c)
{
    attention_call a;
    TRY(read_attention(c, c->arguments, &a));
    const tensor *query = &a.inputs[QUERY];
    const int32_t ndim = query->t.ndim;
    int64_t shape[BO_MAX_DIMS];
    tensor out, sums, log_sums;
    memcpy(shape, query->t.shape, (size_t)ndim * sizeof *shape);
    shape[ndim - 1] = a.whole.value->shape[a.whole.value->ndim - 1];
    const bool is_unrounded = c->arguments[IS_UNROUNDED];
    if (c->arguments[LIES_AS_QUERY]) TRY(allocate_like(c, query, &out));
    else
        TRY(allocate_dense(c, is_unrounded ? compute_dtype(query) : query->t.dtype, ndim, shape, false,
                           &out));
    TRY(allocate_sums(c, &out, compute_dtype(query), &sums));
    shape[ndim - 1] = 1;
    TRY(allocate_dense(c, compute_dtype(query), ndim, shape, false, &log_sums));
    TRY_LIBRARY(bo->attend(&a.whole, &sums.t, &log_sums.t, &torch_threads));
    TRY(give_rounded(c, &sums, is_unrounded ? &sums : &out));
    return give(c, log_sums.source);
}

/* It lies as its input does, unless heads would then share cache lines, which threads would fight over. */
static outcome allocate_gradient(call *c, const tensor *x, tensor *gradient)
{
    const int32_t ndim = x->t.ndim;
    if (ndim >= 2 && (x->steps[ndim - 1] == 1 || x->steps[ndim - 2] == 1))
        return allocate_like(c, x, gradient);
    return allocate_dense(c, x->t.dtype, ndim, x->t.shape, false, gradient);
}

/* A gradient that is not wanted is empty. */
static outcome own_attention_backward(call *c)
{
    enum { GRAD, OUT, LOG_SUMS, WANTED_BITS, FIRST_INPUT };
    attention_call a;
    tensor grad, out, log_sums, results[INPUTS], sums[INPUTS];
    const bo_tensor *gradients[INPUTS] = {NULL};
    TRY(read_attention(c, c->arguments + FIRST_INPUT, &a));
    TRY(read_tensor(c, c->arguments[GRAD], &grad));
    TRY(read_tensor(c, c->arguments[OUT], &out));
    TRY(read_tensor(c, c->arguments[LOG_SUMS], &log_sums));
    for (int i = 0; i < INPUTS; i++) {
        if (!(c->arguments[WANTED_BITS] >> i & 1)) {
            TRY(allocate_dense(c, grad.t.dtype, 1, &(int64_t){0}, false, &results[i]));
            continue;
        }
        REQUIRE(i < BIAS || a.whole.bias, "there is no mask to take a gradient");
        TRY(allocate_gradient(c, &a.inputs[i], &results[i]));
        TRY(allocate_sums(c, &results[i], compute_dtype(&a.inputs[QUERY]), &sums[i]));
        gradients[i] = &sums[i].t;
    }
    TRY_LIBRARY(bo->attend_backward(&a.whole, &out.t, &log_sums.t, &grad.t, gradients, &torch_threads));
    for (int i = 0; i < INPUTS; i++) TRY(give_rounded(c, gradients[i] ? &sums[i] : &results[i], &results[i]));
    return DONE;
}
