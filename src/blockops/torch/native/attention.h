/* The kernels of attention: PyTorch's unfused operator, the fused pair that we send it to, and our own. */
#include "dropout.h"

#include <math.h>

enum { QUERY, KEY, VALUE, BIAS, INPUTS };

typedef struct {
    tensor inputs[INPUTS];
    bo_mask dropout;
    bo_attention whole;
} attention_call;

/* `tensors` are the query, key and value. `bias` is 0 if there is none, and `scale` an optional. */
static void read_attention(call *c, const value *tensors, value bias, value p, value is_causal, value scale,
                           attention_call *a)
{
    tensor *in = a->inputs;
    bool has_bias = false;
    for (int i = QUERY; i <= VALUE; i++) read_tensor(c, tensors[i], &in[i]);
    if (bias) check(c, aoti_torch_is_defined((handle)bias, &has_bias));
    if (has_bias) read_tensor(c, bias, &in[BIAS]);
    require(c, in[QUERY].t.ndim >= 2, "a query has two axes or more");
    const double width = (double)in[QUERY].t.shape[in[QUERY].t.ndim - 1];
    a->dropout = (bo_mask){.p = as_double(p)};
    a->whole = (bo_attention){.query = &in[QUERY].t,
                              .key = &in[KEY].t,
                              .value = &in[VALUE].t,
                              .bias = has_bias ? &in[BIAS].t : NULL,
                              .dropout = &a->dropout,
                              .scale = scale ? as_double(optional(scale)) : 1 / sqrt(width),
                              .is_causal = is_causal};
    require_ok(c, bo->check_attention(&a->whole));
}

static bo_dtype compute_dtype(const tensor *x) { return x->t.dtype == BO_FLOAT64 ? BO_FLOAT64 : BO_FLOAT32; }

/* The library sums 16-bit types in float32, and gives that. */
static void allocate_sums(call *c, const tensor *result, bo_dtype dtype, tensor *sums)
{
    if (result->t.dtype == dtype) write_tensor(c, result->source, sums);
    else allocate(c, dtype, result->t.ndim, result->t.shape, result->steps, sums);
}

static void give_rounded(call *c, const tensor *sums, const tensor *result)
{
    if (sums->source != result->source) copy(c, result->source, sums->source);
    give(c, result->source);
}

/* Gives the result and the log-sums. */
static void attend(call *c, const attention_call *a)
{
    const tensor *query = &a->inputs[QUERY];
    const int32_t ndim = query->t.ndim;
    int64_t shape[BO_MAX_DIMS];
    tensor out, sums, log_sums;
    memcpy(shape, query->t.shape, (size_t)ndim * sizeof *shape);
    shape[ndim - 1] = a->whole.value->shape[a->whole.value->ndim - 1];
    allocate_dense(c, query->t.dtype, ndim, shape, false, &out);
    allocate_sums(c, &out, compute_dtype(query), &sums);
    shape[ndim - 1] = 1;
    allocate_dense(c, compute_dtype(query), ndim, shape, false, &log_sums);
    require_ok(c, bo->attend(&a->whole, &sums.t, &log_sums.t, &torch_threads));
    give_rounded(c, &sums, &out), give(c, log_sums.source);
}

static handle undefined_tensor(call *c)
{
    handle *made = own(c);
    check(c, aoti_torch_new_uninitialized_tensor(made));
    return *made;
}

/* ---- PyTorch's operators ---- */

/* PyTorch's attention comes here for all that its own tiled kernel refuses. It ignores the second result,
   the weights. The operator that we call has a derivative, and no CPU kernel but ours. */
static void unfused_attention(call *c)
{
    enum { P = INPUTS, IS_CAUSAL, DROPOUT_MASK, SCALE, HAS_GROUPS };
    const value *arguments = c->arguments;
    attention_call a;
    require(c, as_double(arguments[P]) > 0 && !arguments[DROPOUT_MASK], NULL);
    read_attention(c, arguments, optional(arguments[BIAS]), arguments[P], arguments[IS_CAUSAL],
                   arguments[SCALE], &a);
    const bo_tensor *query = a.whole.query, *bias = a.whole.bias;
    require(c, !bias || bias->dtype != BO_BOOL, NULL); /* this operator would add it as a number */
    for (int i = KEY; i <= VALUE; i++) {
        const bo_tensor *x = &a.inputs[i].t;
        const int64_t heads = x->ndim > 2 ? x->shape[x->ndim - 3] : 1;
        require(c, arguments[HAS_GROUPS] ? x->ndim > 2 : heads == 1 || heads == query->shape[query->ndim - 3],
                NULL);
    }
    for (int i = QUERY; i < (bias ? INPUTS : BIAS); i++) require_no_tangent(c, &a.inputs[i]);

    value stack[] = {share_argument(c, QUERY),
                     share_argument(c, KEY),
                     share_argument(c, VALUE),
                     bias ? box(share(a.inputs[BIAS].source)) : 0,
                     true,
                     arguments[P],
                     arguments[IS_CAUSAL],
                     arguments[SCALE] ? box(optional(arguments[SCALE])) : 0};
    const handle out = dispatch(c, "aten::_scaled_dot_product_efficient_attention", "", stack);
    for (int i = 1; i < 4; i++) *own(c) = (handle)stack[i];
    give(c, dispatch(c, "aten::_lazy_clone", "", (value[]){share(out)})); /* _private.py says why */
    give(c, undefined_tensor(c));
}

static void fused_attention(call *c)
{
    enum { P = INPUTS + 1, IS_CAUSAL, SCALE };
    const value *arguments = c->arguments;
    attention_call a;
    read_attention(c, arguments, optional(arguments[BIAS]), arguments[P], arguments[IS_CAUSAL],
                   arguments[SCALE], &a);
    const handle seed = draw_key(c, &a.dropout.key);
    attend(c, &a), give(c, seed), give(c, undefined_tensor(c));
}

static value empty_list(void)
{
    handle list = NULL;
    torch_new_list_reserve_size(0, &list);
    return (value)list;
}

/* It stands above autograd, so that a gradient that is itself differentiated can go to Python. */
static void fused_attention_backward(call *c)
{
    enum {
        GRAD,
        FIRST_INPUT,
        OUT = FIRST_INPUT + INPUTS,
        LOG_SUMS,
        SEED,
        OFFSET,
        P,
        WANTED,
        IS_CAUSAL,
        SCALE
    };
    const value *arguments = c->arguments;
    bool has_bias = false;
    tensor grad;
    integers wanted;
    require(c, !aoti_torch_grad_mode_is_enabled(), NULL);
    read_tensor(c, arguments[GRAD], &grad), require_no_tangent(c, &grad);
    read_integers(c, arguments[WANTED], &wanted);
    require(c, wanted.count == INPUTS, NULL);
    check(c, aoti_torch_is_defined((handle)arguments[FIRST_INPUT + BIAS], &has_bias));
    value wanted_bits = 0;
    for (int i = 0; i < INPUTS; i++) wanted_bits |= (value)(wanted.at[i] != 0) << i;
    value stack[] = {share_argument(c, GRAD),
                     share_argument(c, OUT),
                     share_argument(c, LOG_SUMS),
                     wanted_bits,
                     share_argument(c, FIRST_INPUT + QUERY),
                     share_argument(c, FIRST_INPUT + KEY),
                     share_argument(c, FIRST_INPUT + VALUE),
                     has_bias ? box(share_argument(c, FIRST_INPUT + BIAS)) : 0,
                     box(share_argument(c, SEED)),
                     0,
                     arguments[P],
                     empty_list(),
                     arguments[IS_CAUSAL],
                     arguments[SCALE] ? box(optional(arguments[SCALE])) : 0};
    dispatch(c, "blockops::attention_backward", "", stack);
    for (int i = 1; i < INPUTS; i++) *own(c) = (handle)stack[i];
    for (int i = 0; i < INPUTS; i++) give(c, wanted.at[i] ? (handle)stack[i] : undefined_tensor(c));
}

/* ---- Our own operators ---- */

static void read_own_attention(call *c, const value *arguments, attention_call *a)
{
    enum { DRAWN_SEED = INPUTS, SAMPLE_IDS, P, KEY_WORDS, IS_CAUSAL, SCALE };
    read_attention(c, arguments, optional(arguments[BIAS]), arguments[P], arguments[IS_CAUSAL],
                   arguments[SCALE], a);
    choose_mask(c, arguments[DRAWN_SEED], arguments[KEY_WORDS], arguments[SAMPLE_IDS], &a->dropout);
}

static void own_attention(call *c)
{
    attention_call a;
    read_own_attention(c, c->arguments, &a);
    attend(c, &a);
}

/* It lies as its input does, unless heads would then share cache lines, which threads would fight over. */
static void allocate_gradient(call *c, const tensor *x, tensor *gradient)
{
    const int32_t ndim = x->t.ndim;
    if (ndim >= 2 && (x->steps[ndim - 1] == 1 || x->steps[ndim - 2] == 1)) allocate_like(c, x, gradient);
    else allocate_dense(c, x->t.dtype, ndim, x->t.shape, false, gradient);
}

/* A gradient that is not wanted is empty. */
static void own_attention_backward(call *c)
{
    enum { GRAD, OUT, LOG_SUMS, WANTED_BITS, FIRST_INPUT };
    attention_call a;
    tensor grad, out, log_sums, results[INPUTS], sums[INPUTS];
    const bo_tensor *gradients[INPUTS] = {NULL};
    read_own_attention(c, c->arguments + FIRST_INPUT, &a);
    read_tensor(c, c->arguments[GRAD], &grad), read_tensor(c, c->arguments[OUT], &out);
    read_tensor(c, c->arguments[LOG_SUMS], &log_sums);
    for (int i = 0; i < INPUTS; i++) {
        if (!(c->arguments[WANTED_BITS] >> i & 1)) {
            allocate_dense(c, grad.t.dtype, 1, &(int64_t){0}, false, &results[i]);
            continue;
        }
        require(c, i < BIAS || a.whole.bias, "there is no mask to take a gradient");
        allocate_gradient(c, &a.inputs[i], &results[i]);
        allocate_sums(c, &results[i], compute_dtype(&a.inputs[QUERY]), &sums[i]);
        gradients[i] = &sums[i].t;
    }
    require_ok(c, bo->attend_backward(&a.whole, &out.t, &log_sums.t, &grad.t, gradients, &torch_threads));
    for (int i = 0; i < INPUTS; i++) give_rounded(c, gradients[i] ? &sums[i] : &results[i], &results[i]);
}
