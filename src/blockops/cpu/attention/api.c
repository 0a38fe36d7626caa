/* The attention functions: their checks, and the choice of sweeps. */
#include "attention/sweep.h"
#include "random/placement.h"
#include "runtime/kernels.h"
#include "runtime/shares.h"

/* Far beyond any model, and it keeps the size of the scratch inside 64 bits. */
#define MAX_WIDTH INT32_MAX

/* `whole` is the shape that it stands for. Along the leading axes its sizes divide that shape's. */
static bo_status check_operand(const char *name, const bo_tensor *operand, int32_t ndim, const int64_t *whole,
                               bool is_bias)
{
    BO_TRY(bo_check_shape(name, operand->ndim, operand->shape));
    bool fits = operand->ndim <= ndim && (is_bias || operand->ndim >= 2);
    for (int32_t back = 1; fits && back <= operand->ndim; back++) {
        const int64_t size = operand->shape[operand->ndim - back], wanted = whole[ndim - back];
        fits = size == wanted || (size == 1 && (is_bias || back > 2)) ||
               (back == 3 && !is_bias && size && wanted % size == 0);
    }
    BO_REQUIRE(fits, "%s has shape %s, which does not fit %s", name,
               bo_show_shape(operand->ndim, operand->shape).text, bo_show_shape(ndim, whole).text);
    return BO_OK;
}

/* The query's leading axes, then these two. */
static const int64_t *shape_with(const bo_tensor *query, int64_t rows, int64_t columns, int64_t *shape)
{
    memcpy(shape, query->shape, (size_t)query->ndim * sizeof *shape);
    shape[query->ndim - 2] = rows, shape[query->ndim - 1] = columns;
    return shape;
}

/* Heads may share their draws, or lie in a larger array. Each head's own are one run of the stream. */
static bo_status check_dropout(const bo_mask *dropout, int32_t ndim, const int64_t *shape)
{
    BO_TRY(bo_check_mask(dropout, ndim, shape));
    for (int32_t axis = ndim - 2; axis < ndim; axis++) {
        BO_REQUIRE(!dropout->noise_shape ||
                       (dropout->noise_ndim == ndim && (dropout->noise_shape[axis] != 1 || shape[axis] == 1)),
                   "attention needs a noise_shape with every axis, and a draw for each query and key");
        BO_REQUIRE(!dropout->shard_shape || dropout->shard_shape[axis] == (uint64_t)shape[axis],
                   "attention needs a shard with all the queries and keys");
    }
    return BO_OK;
}

static bo_status check_inputs(const bo_attention *attention, bo_attention_call *call)
{
    const bo_tensor *query = attention->query, *key = attention->key, *value = attention->value,
                    *bias = attention->bias;
    const bo_mask *dropout = attention->dropout;
    BO_TRY(bo_check_floats("query", query));
    if (key->dtype != query->dtype || value->dtype != query->dtype)
        return bo_fail(BO_BAD_TYPE, "query, key and value must have one dtype");
    if (bias && bias->dtype != query->dtype && bias->dtype != BO_FLOAT32 && bias->dtype != BO_BOOL)
        return bo_fail(BO_BAD_TYPE, "the mask must be bool, float32 or of the query's dtype, got %s",
                       bo_dtype_name(bias->dtype));
    BO_REQUIRE(query->ndim >= 2 && key->ndim >= 2 && value->ndim >= 2,
               "query, key and value need two axes or more");
    BO_REQUIRE(!bias || !attention->is_causal, "causal attention takes no other mask");
    BO_TRY(bo_check_shape("query", query->ndim, query->shape));
    memcpy(call->tensors, (const bo_tensor *[BO_MATRICES]){query, key, value, bias}, sizeof call->tensors);
    call->dropout = dropout;
    bo_head *head = &call->head;
    *head = (bo_head){.queries = query->shape[query->ndim - 2],
                      .keys = key->shape[key->ndim - 2],
                      .width = query->shape[query->ndim - 1],
                      .value_width = value->shape[value->ndim - 1],
                      .scale = attention->scale,
                      .keep_scale = bo_scaling_rule(dropout->p).scale,
                      .is_causal = attention->is_causal,
                      .kernels = bo_current_kernels()};
    BO_REQUIRE(bo_size(query) && head->keys && head->value_width,
               "attention needs tensors that are not empty");
    BO_REQUIRE(head->width <= MAX_WIDTH && head->value_width <= MAX_WIDTH, "the heads are too wide");
    int64_t shape[BO_MAX_DIMS];
    BO_TRY(check_operand("key", key, query->ndim, shape_with(query, head->keys, head->width, shape), false));
    BO_TRY(check_operand("value", value, query->ndim, shape_with(query, head->keys, head->value_width, shape),
                         false));
    shape_with(query, head->queries, head->keys, shape);
    if (bias) BO_TRY(check_operand("the mask", bias, query->ndim, shape, true));
    BO_TRY(check_dropout(dropout, query->ndim, shape));
    return bo_open_stream(dropout->key, dropout->p, &head->stream);
}

bo_status bo_check_attention(const bo_attention *attention)
{
    bo_attention_call call;
    return check_inputs(attention, &call);
}

static bo_dtype compute_dtype(const bo_attention_call *call)
{
    return bo_compute_dtype(call->tensors[BO_QUERY]->dtype);
}

/* Checks and adds a tensor that has a row for each query. */
static bo_status add_rows(bo_attention_call *call, bo_role role, const char *name, const bo_tensor *tensor,
                          bool is_result)
{
    const bo_tensor *query = call->tensors[BO_QUERY];
    int64_t shape[BO_MAX_DIMS];
    shape_with(query, call->head.queries, role == BO_LOG_SUMS ? 1 : call->head.value_width, shape);
    call->tensors[role] = tensor;
    const bool is_rounded = !is_result && role != BO_LOG_SUMS && tensor->dtype != compute_dtype(call);
    const bo_dtype dtype = is_rounded ? query->dtype : compute_dtype(call);
    return (is_result ? bo_check_result : bo_check_tensor)(name, tensor, dtype, query->ndim, shape);
}

static bo_status check_byte_order(const bo_attention_call *call)
{
    for (bo_role role = 0; role < BO_MATRICES; role++)
        BO_REQUIRE(!call->tensors[role] || !call->tensors[role]->is_swapped,
                   "attention needs the CPU's byte order");
    return BO_OK;
}

static const bo_attention_kernels *kernels_of(const bo_attention_call *call)
{
    return call->head.kernels->attention[compute_dtype(call) == BO_FLOAT64];
}

bo_status bo_attend(const bo_attention *attention, const bo_tensor *out, const bo_tensor *log_sums,
                    const bo_executor *executor)
{
    bo_attention_call call;
    BO_TRY(check_inputs(attention, &call));
    BO_TRY(add_rows(&call, BO_RESULT, "out", out, true));
    BO_TRY(add_rows(&call, BO_LOG_SUMS, "log_sums", log_sums, true));
    BO_TRY(check_byte_order(&call));
    bo_find_matrices(&call);
    const int32_t threads = bo_threads_for(executor, bo_attention_work(&call));
    const bo_sweep sweep = bo_plan_bands(&call, kernels_of(&call)->forward, threads);
    return bo_run_sweeps(&call, &sweep, 1, threads, executor);
}

/* In matrix products over all the weights. Each sweep spends about three on finding the scores' gradients. */
static double time_of(const bo_sweep *sweep, int32_t threads)
{
    const int products = 3 + __builtin_popcount(sweep->gradients & ~(1u << BO_BIAS_GRAD));
    return products * (double)bo_ceil_div(sweep->parts, threads) / (double)sweep->parts;
}

/* One sweep for all the gradients does the least work, but cannot cut a head, or part heads that share a
   gradient. If that leaves threads idle, each kind of gradient gets a sweep that can. Returns how many. */
static int plan_backward(const bo_attention_call *call, bo_roles wanted, int32_t threads, bo_sweep *sweeps)
{
    static const bo_roles kinds[] = {1 << BO_QUERY_GRAD, 1 << BO_KEY_GRAD | 1 << BO_VALUE_GRAD,
                                     1 << BO_BIAS_GRAD};
    const bo_attention_kernel kernel = kernels_of(call)->backward;
    int count = 0;
    double time_apart = 0;
    for (int kind = 0; kind < 3; kind++) {
        if (!(wanted & kinds[kind])) continue;
        sweeps[count] = bo_plan_gradients(call, kernel, wanted & kinds[kind], threads);
        time_apart += time_of(&sweeps[count++], threads);
    }
    const bo_sweep together = bo_plan_gradients(call, kernel, wanted, threads);
    if (time_apart < time_of(&together, threads)) return count;
    sweeps[0] = together;
    return 1;
}

bo_status bo_attend_backward(const bo_attention *attention, const bo_tensor *out, const bo_tensor *log_sums,
                             const bo_tensor *grad, const bo_tensor *const gradients[4],
                             const bo_executor *executor)
{
    bo_attention_call call;
    bo_roles wanted = 0;
    BO_TRY(check_inputs(attention, &call));
    BO_TRY(add_rows(&call, BO_RESULT, "out", out, false));
    BO_TRY(add_rows(&call, BO_LOG_SUMS, "log_sums", log_sums, false));
    BO_TRY(add_rows(&call, BO_RESULT_GRAD, "grad", grad, false));
    for (bo_role role = BO_QUERY; role <= BO_BIAS; role++) {
        const bo_tensor *input = call.tensors[role];
        if (!gradients[role]) continue;
        BO_REQUIRE(input && bo_is_float(input->dtype), "only a mask of floats has a gradient");
        BO_TRY(
            bo_check_result("a gradient", gradients[role], compute_dtype(&call), input->ndim, input->shape));
        call.tensors[BO_QUERY_GRAD + role] = gradients[role];
        wanted |= 1u << (BO_QUERY_GRAD + role);
    }
    BO_TRY(check_byte_order(&call));
    bo_find_matrices(&call);
    call.head.summaries =
        bo_allocate((double)bo_size(log_sums) * sizeof(bo_row_summary), "the rows' summaries");
    if (!call.head.summaries) return BO_NO_MEMORY;
    const int32_t threads = bo_threads_for(executor, bo_attention_work(&call));
    bo_sweep sweeps[4] = {bo_plan_bands(&call, kernels_of(&call)->summarize, threads)};
    const int count = 1 + plan_backward(&call, wanted, threads, sweeps + 1);
    const bo_status status = bo_run_sweeps(&call, sweeps, count, threads, executor);
    bo_release(call.head.summaries);
    return status;
}
