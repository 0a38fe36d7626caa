/* The kernels of our attention operators. */
#ifndef BO_TORCH_ATTENTION_H
#define BO_TORCH_ATTENTION_H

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

/* Fills in and checks the rest of a call whose `inputs` have been read. `scale` may be NULL. */
static outcome pose_attention(call *c, attention_call *a, bool has_bias, double p, const double *scale,
                              bool is_causal)
{
    const tensor *in = a->inputs;
    REQUIRE(in[QUERY].t.ndim >= 2, "a query has two axes or more");
    const double width = (double)in[QUERY].t.shape[in[QUERY].t.ndim - 1];
    a->dropout = (bo_mask){.p = p};
    a->whole = (bo_attention){.query = &in[QUERY].t,
                              .key = &in[KEY].t,
                              .value = &in[VALUE].t,
                              .bias = has_bias ? &in[BIAS].t : NULL,
                              .dropout = &a->dropout,
                              .scale = scale ? *scale : 1 / sqrt(width),
                              .is_causal = is_causal};
    return library_outcome(c, bo->check_attention(&a->whole));
}

static outcome read_attention(call *c, const value *arguments, attention_call *a)
{
    for (int i = QUERY; i <= VALUE; i++) TRY(read_tensor(c, arguments[i], &a->inputs[i]));
    if (arguments[BIAS]) TRY(read_tensor(c, optional(arguments[BIAS]), &a->inputs[BIAS]));
    TRY(pose_attention(c, a, arguments[BIAS], as_double(arguments[RATE]), (const double *)arguments[SCALE],
                       arguments[IS_CAUSAL]));
    return choose_mask(c, arguments[DRAWN_SEED], arguments[KEY_WORDS], arguments[SAMPLE_IDS], &a->dropout);
}

static bo_dtype compute_dtype(const tensor *x) { return x->t.dtype == BO_FLOAT64 ? BO_FLOAT64 : BO_FLOAT32; }

static size_t round_to_cache_line(size_t bytes) { return (bytes + 63) & ~(size_t)63; }

/* 0 if the library can write to the result itself. */
static size_t bytes_of_sums(const tensor *result, bo_dtype dtype)
{
    const size_t bytes = (size_t)result->size * aoti_torch_dtype_element_size(torch_dtypes[dtype]);
    return result->t.dtype == dtype ? 0 : round_to_cache_line(bytes);
}

/* The library gives sums of the compute type, `dtype`. The sums of all the results share one block of
   scratch. glibc would hand several smaller ones back to the system, and fault them in again at each call. */
static outcome allocate_sums(call *c, bo_dtype dtype, int count, const tensor *results, tensor *sums)
{
    size_t bytes = 0;
    for (int i = 0; i < count; i++) bytes += bytes_of_sums(&results[i], dtype);
    if (bytes && !(c->scratch = malloc(bytes + 63)))
        return c->cause = "no memory for attention's sums", FAILED;
    uintptr_t next = round_to_cache_line((uintptr_t)c->scratch);
    for (int i = 0; i < count; i++) {
        const tensor *y = &results[i];
        if (!bytes_of_sums(y, dtype)) {
            TRY(write_tensor(c, y->source, &sums[i]));
            continue;
        }
        handle *made = own(c);
        TRY_TORCH(aoti_torch_create_tensor_from_blob((void *)next, y->t.ndim, y->t.shape, y->steps, 0,
                                                     torch_dtypes[dtype], aoti_torch_device_type_cpu(), 0,
                                                     made));
        TRY(adopt_result(c, *made, &sums[i]));
        next += bytes_of_sums(y, dtype);
    }
    return DONE;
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
    const bo_dtype dtype = is_unrounded ? compute_dtype(query) : query->t.dtype;
    if (c->arguments[LIES_AS_QUERY]) {
        TRY(allocate_like(c, query, &out));
        if (out.t.dtype != dtype) TRY(allocate(c, dtype, ndim, out.t.shape, out.steps, &out));
    } else TRY(allocate_dense(c, dtype, ndim, shape, false, &out));
    TRY(allocate_sums(c, compute_dtype(query), 1, &out, &sums));
    shape[ndim - 1] = 1;
    TRY(allocate_dense(c, compute_dtype(query), ndim, shape, false, &log_sums));
    TRY_LIBRARY(bo->attend(&a.whole, &sums.t, &log_sums.t, &torch_threads));
    TRY(give_rounded(c, &sums, &out));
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
        gradients[i] = &sums[i].t;
    }
    TRY(allocate_sums(c, compute_dtype(&a.inputs[QUERY]), INPUTS, results, sums));
    TRY_LIBRARY(bo->attend_backward(&a.whole, &out.t, &log_sums.t, &grad.t, gradients, &torch_threads));
    for (int i = 0; i < INPUTS; i++) TRY(give_rounded(c, &sums[i], &results[i]));
    return DONE;
}

#endif
