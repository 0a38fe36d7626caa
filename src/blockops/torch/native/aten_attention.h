/* The kernels of PyTorch's tiled attention, which has no dropout, and of its backward.

   Ours and PyTorch's save the same things, the result and each row's log-sum. So either backward may follow
   either forward, and the switch may be flipped at any time. */
#include "attention.h"
#include "draws.h"
#include "marks.h"

/* The operators of the compile back end do not ask the switch. */
enum { TILED_BACKWARD = 1, IGNORES_SWITCH = 2 };
enum { BATCH, HEADS, LENGTH, WIDTH, TILED_AXES };

/* A bit for each bo_dtype in which ours is the faster kernel on this CPU. _tiled_attention.py sets it. */
static _Atomic unsigned faster_dtypes;

typedef struct {
    handle grad, inputs[BIAS], out, log_sums, *mask;
    double p, *scale;
    bool is_causal;
} tiled_arguments;

static tiled_arguments read_tiled_arguments(const call *c)
{
    const value *next = c->arguments;
    tiled_arguments t = {0};
    if (c->variant & TILED_BACKWARD) t.grad = (handle)*next++;
    for (int i = QUERY; i <= VALUE; i++) t.inputs[i] = (handle)*next++;
    if (c->variant & TILED_BACKWARD) t.out = (handle)*next++, t.log_sums = (handle)*next++;
    t.p = as_double(next[0]), t.is_causal = next[1];
    t.mask = (handle *)next[2], t.scale = (double *)next[3];
    return t;
}

static outcome attend_on_pytorch(call *c, const tiled_arguments *t)
{
    const handle *in = t->inputs;
    handle *results[] = {own(c), own(c), own(c)};
    if (c->variant & TILED_BACKWARD)
        TRY_TORCH(aoti_torch_cpu__scaled_dot_product_flash_attention_for_cpu_backward(
            t->grad, in[QUERY], in[KEY], in[VALUE], t->out, t->log_sums, t->p, t->is_causal, t->mask,
            t->scale, results[0], results[1], results[2]));
    else
        TRY_TORCH(aoti_torch_cpu__scaled_dot_product_flash_attention_for_cpu(
            in[QUERY], in[KEY], in[VALUE], t->p, t->is_causal, t->mask, t->scale, results[0], results[1]));
    for (int i = 0; i < 3 && *results[i]; i++) give(c, *results[i]);
    return DONE;
}

/* We pack a head's queries and keys, which only a product of some size repays. We also give threads larger
   parts than PyTorch does, so a call needs rows for two of them. Threads that share a lone head repeat some
   of its products, which costs most if it is wide. */
enum { LEAST_LENGTH = 32, LEAST_ROWS = 192, WIDEST_LONE_HEAD = 64 };

static bool is_too_short(const int64_t *query, const int64_t *key)
{
    const double heads = (double)query[BATCH] * (double)query[HEADS];
    return query[LENGTH] < LEAST_LENGTH || key[LENGTH] < LEAST_LENGTH ||
           heads * (double)query[LENGTH] < LEAST_ROWS || (heads == 1 && query[WIDTH] > WIDEST_LONE_HEAD);
}

/* The mark of a call that is not worth taking, or NULL. It is quick, as decoding makes many small calls. */
static const char *why_leave(call *c, const tiled_arguments *t)
{
    tensor query, key;
    if (describe(c, t->inputs[QUERY], &query) != DONE || describe(c, t->inputs[KEY], &key) != DONE ||
        query.t.ndim != TILED_AXES || key.t.ndim != TILED_AXES)
        return LEFT_AS_UNUSUAL;
    if (is_too_short(query.t.shape, key.t.shape)) return LEFT_AS_SHORT;
    return faster_dtypes >> query.t.dtype & 1 ? NULL : LEFT_FOR_CPU;
}

/* The library takes more than PyTorch's kernel does. That is refused here, so PyTorch's message is raised. */
static outcome read_tiled_call(call *c, const tiled_arguments *t, attention_call *a)
{
    tensor *in = a->inputs;
    for (int i = QUERY; i <= VALUE; i++) TRY(read_tensor(c, (value)t->inputs[i], &in[i]));
    const int64_t *query = in[QUERY].t.shape, *key = in[KEY].t.shape;
    REQUIRE(t->p == 0 && key[BATCH] == query[BATCH] && has_shape(&in[VALUE], TILED_AXES, key), NULL);
    bool has_mask = false; /* autograd may pass an undefined tensor for none */
    if (t->mask) TRY_TORCH(aoti_torch_is_defined(*t->mask, &has_mask));
    if (has_mask) {
        TRY(read_tensor(c, (value)*t->mask, &in[BIAS]));
        REQUIRE(is_float(&in[BIAS]) && (in[BIAS].t.ndim == 2 || in[BIAS].t.ndim == TILED_AXES), NULL);
    }
    return pose_attention(c, a, has_mask, 0, t->scale, t->is_causal);
}

/* PyTorch lays out the log-sums and the gradients as (batch, length, heads, width). */
static outcome allocate_by_length(call *c, bo_dtype dtype, int32_t ndim, const int64_t *shape, tensor *y)
{
    const int64_t width = ndim == TILED_AXES ? shape[WIDTH] : 1, row = shape[HEADS] * width;
    return allocate(c, dtype, ndim, shape, (int64_t[]){shape[LENGTH] * row, width, row, 1}, y);
}

/* The library's log-sums have a last axis of size 1, which PyTorch's lack. */
static bo_tensor with_last_axis(tensor *log_sums, int64_t shape[TILED_AXES])
{
    memcpy(shape, log_sums->t.shape, WIDTH * sizeof *shape);
    shape[WIDTH] = 1, log_sums->strides[WIDTH] = (int64_t)itemsize(log_sums);
    return (bo_tensor){log_sums->t.data, log_sums->t.dtype, TILED_AXES, shape, log_sums->strides, false};
}

static outcome tiled_forward(call *c, const attention_call *a)
{
    const tensor *query = &a->inputs[QUERY];
    tensor out, sums, log_sums;
    int64_t shape[TILED_AXES];
    TRY(allocate_like(c, query, &out));
    TRY(allocate_sums(c, compute_dtype(query), 1, &out, &sums));
    TRY(allocate_by_length(c, compute_dtype(query), TILED_AXES - 1, query->t.shape, &log_sums));
    const bo_tensor rows = with_last_axis(&log_sums, shape);
    TRY_LIBRARY(bo->attend(&a->whole, &sums.t, &rows, &uninterrupted_threads));
    TRY(give_rounded(c, &sums, &out));
    return give(c, log_sums.source);
}

static outcome tiled_backward(call *c, const tiled_arguments *t, const attention_call *a)
{
    tensor grad, out, log_sums, results[BIAS], sums[BIAS];
    const bo_tensor *gradients[INPUTS] = {NULL};
    int64_t shape[TILED_AXES];
    TRY(read_tensor(c, (value)t->grad, &grad));
    TRY(read_tensor(c, (value)t->out, &out));
    TRY(read_tensor(c, (value)t->log_sums, &log_sums));
    REQUIRE(log_sums.t.ndim == TILED_AXES - 1, NULL);
    for (int i = QUERY; i <= VALUE; i++) {
        const tensor *x = &a->inputs[i];
        TRY(allocate_by_length(c, x->t.dtype, TILED_AXES, x->t.shape, &results[i]));
        gradients[i] = &sums[i].t;
    }
    TRY(allocate_sums(c, compute_dtype(&a->inputs[QUERY]), VALUE + 1, results, sums));
    const bo_tensor rows = with_last_axis(&log_sums, shape);
    TRY_LIBRARY(bo->attend_backward(&a->whole, &out.t, &rows, &grad.t, gradients, &uninterrupted_threads));
    for (int i = QUERY; i <= VALUE; i++) TRY(give_rounded(c, &sums[i], &results[i]));
    return DONE;
}

static outcome attend_on_blockops(call *c, const tiled_arguments *t)
{
    attention_call a;
    const char *reason = why_leave(c, t);
    if (reason) return leave_mark(reason), REFUSED;
    outcome ending = read_tiled_call(c, t, &a);
    if (ending == DONE)
        ending = c->variant & TILED_BACKWARD ? tiled_backward(c, t, &a) : tiled_forward(c, &a);
    return leave_mark(ending == REFUSED ? LEFT_AS_UNUSUAL : TAKEN), ending;
}

static outcome aten_attention(call *c)
{
    const tiled_arguments arguments = read_tiled_arguments(c);
    const bool is_on = c->variant & IGNORES_SWITCH || setting & ATTENTION_IS_ON;
    const outcome ours = is_on ? attend_on_blockops(c, &arguments) : REFUSED;
    return ours == REFUSED ? attend_on_pytorch(c, &arguments) : ours;
}
