/* The kernels of PyTorch's dropout operators, and of ours. */
#ifndef BO_TORCH_DROPOUT_H
#define BO_TORCH_DROPOUT_H

#include "call.h"

enum { CHANNELS = 1, ALPHA = 2, IN_PLACE = 4 };

/* By this thread, in the place of PyTorch's own. */
static _Thread_local unsigned long masks_drawn;

/* What `torch.randint(2**63 - 1, ())` gives. */
static void draw_seed(call *c, tensor *seed)
{
    allocate(c, BO_INT64, 0, NULL, NULL, seed);
    check(c, aoti_torch_cpu_randint_low_out(seed->source, 0, INT64_MAX, NULL, 0));
}

/* Returns the seed's tensor. */
static handle draw_key(call *c, bo_key *key)
{
    tensor seed;
    draw_seed(c, &seed), masks_drawn++;
    *key = (bo_key){.seed = *(uint64_t *)seed.t.data};
    return seed.source;
}

static void native_dropout(call *c)
{
    const value *arguments = c->arguments;
    const bool trains = !arguments[2] || optional(arguments[2]);
    bo_mask mask = {.p = trains ? as_double(arguments[1]) : 0};
    tensor x, y, kept;
    read_tensor(c, arguments[0], &x);
    require(c, is_float(&x) && x.size && mask.p >= 0 && mask.p <= 1, NULL);
    allocate_like(c, &x, &y);
    allocate(c, BO_BOOL, y.t.ndim, y.t.shape, y.steps, &kept);
    if (trains) draw_key(c, &mask.key);
    const bo_rule rule = bo->scaling_rule(mask.p);
    require_ok(c, bo->dropout(&mask, &rule, &x.t, &y.t, &kept.t, &torch_threads));
    give(c, y.source), give(c, kept.source);
}

static void read_grad_and_mask(call *c, tensor *grad, tensor *kept)
{
    read_tensor(c, c->arguments[0], grad), read_tensor(c, c->arguments[1], kept);
    require(c, is_float(grad) && kept->t.dtype == BO_BOOL && has_shape(kept, grad->t.ndim, grad->t.shape),
            "a mask is bools of the gradient's shape");
}

static void apply_mask(call *c)
{
    const bo_rule rule = {.formula = BO_SCALE, .scale = as_double(c->arguments[2])};
    tensor grad, kept, dx;
    read_grad_and_mask(c, &grad, &kept);
    allocate_like(c, &grad, &dx);
    require_ok(c, bo->apply_bools(&kept.t, &rule, &grad.t, &dx.t, &torch_threads));
    give(c, dx.source);
}

/* It stands above autograd, as PyTorch's has no rule for a gradient with a tangent, and its dropout has. */
static void native_dropout_backward(call *c)
{
    tensor grad, kept;
    require(c, !aoti_torch_grad_mode_is_enabled(), NULL);
    read_grad_and_mask(c, &grad, &kept), require_no_tangent(c, &grad);
    give(c, dispatch(c, "blockops::apply_mask", "",
                     (value[]){share(grad.source), share(kept.source), c->arguments[2]}));
}

static handle call_native_dropout(call *c, handle x, value p)
{
    value stack[3] = {share(x), p, box(true)}; /* without `train`, PyTorch's gradient leaves out the scale */
    handle y = dispatch(c, "aten::native_dropout", "", stack);
    *own(c) = (handle)stack[1];
    return y;
}

static handle full(call *c, int32_t ndim, const int64_t *shape, double number, bo_dtype dtype)
{
    handle *made = own(c);
    int32_t cpu = aoti_torch_device_type_cpu();
    check(c, aoti_torch_aten_full(shape, ndim, number, &torch_dtypes[dtype], NULL, &cpu, -1, NULL, made));
    return *made;
}

/* `first - factor * second`, in one pass. */
static handle subtract(call *c, handle first, double factor, handle second)
{
    handle *y = own(c);
    check(c, aoti_torch_aten_subtract_Tensor(first, second, factor, y));
    return *y;
}

/* Of the size of `x` along its first `axes`. A tensor without data may need it to be of its own kind. */
static handle filled_like(call *c, tensor *x, int axes, double number)
{
    int64_t shape[BO_MAX_DIMS];
    for (int axis = 0; axis < x->t.ndim; axis++) shape[axis] = axis < axes ? x->t.shape[axis] : 1;
    if (has_data(x)) return full(c, x->t.ndim, shape, number, x->t.dtype);
    value stack[6] = {share(x->source)};
    check(c, torch_new_list_reserve_size((size_t)x->t.ndim, (handle *)&stack[1]));
    for (int axis = 0; axis < x->t.ndim; axis++) torch_list_push_back((handle)stack[1], (value)shape[axis]);
    const handle ones = dispatch(c, "aten::new_ones", "", stack);
    return number == 1 ? ones : subtract(c, ones, 1 - number, ones);
}

/* This runs above autograd, so it reads no data. It says the same thing in other operators of PyTorch's,
   which every transform, mode and checkpoint then sees alike. */
static void composite_dropout(call *c)
{
    const handle input = (handle)c->arguments[0];
    const double p = as_double(c->arguments[1]);
    require(c, p >= 0 && p <= 1, NULL);
    tensor x;
    x.size = 0;
    if (c->arguments[2] && p > 0) describe(c, input, &x);
    if (!x.size) {
        give(c, input);
        return;
    }
    require(c, is_float(&x) && (x.t.ndim >= 2 || !(c->variant & CHANNELS)), NULL);

    /* Alpha dropout is `base + gain * dropout(x - dropped)`. */
    const bo_rule alpha = bo->alpha_rule(p);
    const double base = alpha.dropped * alpha.scale + alpha.shift, gain = alpha.scale * (1 - p);
    const bo_dtype dtype = x.t.dtype;
    const bool is_alpha = c->variant & ALPHA, is_in_place = c->variant & IN_PLACE;
    handle y;
    /* Under torch.func, which gives tensors no data, a copy may have no derivative. */
    if (c->variant & CHANNELS || (is_in_place && !has_data(&x))) {
        const handle kept = filled_like(c, &x, c->variant & CHANNELS ? 2 : x.t.ndim, is_alpha ? gain : 1);
        const handle noise = call_native_dropout(c, kept, c->arguments[1]);
        y = dispatch(c, is_in_place ? "aten::mul_" : "aten::mul", "Tensor",
                     (value[]){share(input), share(noise)});
        if (!is_alpha) {
            give(c, y);
            return;
        }
        y = subtract(c, y, 1, subtract(c, full(c, 0, NULL, -base, dtype), -alpha.dropped, noise));
    } else {
        y = is_alpha ? subtract(c, input, 1, full(c, 0, NULL, alpha.dropped, dtype)) : input;
        y = call_native_dropout(c, y, c->arguments[1]);
        if (is_alpha) y = subtract(c, full(c, 0, NULL, base, dtype), -gain, y);
    }
    if (is_in_place) y = copy(c, input, y);
    give(c, y);
}

/* ---- Our own operators ---- */

static void own_seed(call *c)
{
    tensor seed;
    draw_seed(c, &seed), give(c, seed.source);
}

/* A seed is either drawn, or four words that each fit an operator's signed integers. */
static void choose_mask(call *c, value drawn_seed, value key_words, value sample_ids, bo_mask *mask)
{
    integers key;
    tensor given, ids;
    read_integers(c, key_words, &key);
    if (drawn_seed) {
        read_tensor(c, optional(drawn_seed), &given);
        require(c, given.t.dtype == BO_INT64 && given.size == 1, "a drawn seed is one int64");
        memcpy(&mask->key.seed, given.t.data, sizeof mask->key.seed);
    } else {
        require(c, key.count == 4, "a key has four words");
        mask->key = (bo_key){(uint64_t)key.at[0] << 32 | (uint32_t)key.at[1], (uint32_t)key.at[2],
                             (uint32_t)key.at[3]};
    }
    if (!sample_ids) return;
    read_tensor(c, optional(sample_ids), &given);
    require(c, !is_float(&given) && given.t.ndim == 1, "sample_ids must have one id for each row");
    allocate(c, BO_INT64, 1, &(int64_t){given.size}, &(int64_t){1}, &ids);
    copy(c, ids.source, given.source);
    mask->sample_ids = ids.size ? ids.t.data : ids.t.shape, mask->sample_count = ids.size;
}

/* The names are those of _operators.py. Blocks span the last axes. */
static bo_status apply_rule(const char *name, bo_mask mask, const integers *block, const bo_tensor *x,
                            const bo_tensor *y)
{
    if (!strcmp(name, "block"))
        return bo->drop_block(&mask, x->ndim - block->count, block->count, block->at, x, y, &torch_threads);
    if (!strcmp(name, "gaussian")) return bo->gaussian_dropout(&mask, x, y, &torch_threads);
    if (!strcmp(name, "gaussian_noise")) {
        const double stddev = mask.p;
        mask.p = 0;
        return bo->gaussian_noise(&mask, stddev, x, y, &torch_threads);
    }
    bo_rule rule = strcmp(name, "scale") ? bo->alpha_rule(mask.p) : bo->scaling_rule(mask.p);
    if (strcmp(name, "alpha")) rule.formula = BO_SCALE;
    return bo->dropout(&mask, &rule, x, y, NULL, &torch_threads);
}

static void own_dropout(call *c)
{
    enum {
        X,
        DRAWN_SEED,
        SAMPLE_IDS,
        RULE,
        P,
        NOISE_AXES,
        KEY,
        SHARD_SHAPE,
        SHARD_ORIGIN,
        NOISE_SHAPE,
        BLOCK
    };
    const value *arguments = c->arguments;
    bo_mask mask = {.p = as_double(arguments[P])};
    integers noise, whole, origin, block;
    tensor x, y;
    const char *name = "";
    read_tensor(c, arguments[X], &x);
    choose_mask(c, arguments[DRAWN_SEED], arguments[KEY], arguments[SAMPLE_IDS], &mask);
    read_integers(c, optional(arguments[NOISE_SHAPE]), &noise);
    if (arguments[NOISE_AXES])
        for (noise.count = 0; noise.count < x.t.ndim; noise.count++)
            noise.at[noise.count] = (value)noise.count < arguments[NOISE_AXES] ? BO_WHOLE_AXIS : 1;
    if (arguments[NOISE_AXES] || arguments[NOISE_SHAPE])
        mask.noise_shape = noise.at, mask.noise_ndim = noise.count;
    read_integers(c, optional(arguments[SHARD_SHAPE]), &whole);
    read_integers(c, arguments[SHARD_ORIGIN], &origin);
    require(c, whole.count == origin.count, "a shard's origin needs one entry for each axis");
    if (arguments[SHARD_SHAPE]) {
        mask.shard_shape = (uint64_t *)whole.at, mask.shard_origin = (uint64_t *)origin.at;
        mask.shard_ndim = whole.count;
    }
    torch_string_c_str((handle)arguments[RULE], &name);
    read_integers(c, optional(arguments[BLOCK]), &block);
    if (c->variant & IN_PLACE) write_tensor(c, x.source, &y), x.t.data = y.t.data;
    else allocate_like(c, &x, &y);
    require_ok(c, apply_rule(name, mask, &block, &x.t, &y.t));
    give(c, y.source);
}

static void keep_mask(call *c)
{
    enum { LIKE, DRAWN_SEED, SAMPLE_IDS, P, KEY };
    bo_mask mask = {.p = as_double(c->arguments[P])};
    tensor like, kept;
    describe(c, (handle)c->arguments[LIKE], &like);
    choose_mask(c, c->arguments[DRAWN_SEED], c->arguments[KEY], c->arguments[SAMPLE_IDS], &mask);
    allocate_dense(c, BO_BOOL, like.t.ndim, like.t.shape, false, &kept);
    require_ok(c, bo->draw_bools(&mask, &kept.t, &torch_threads));
    give(c, kept.source);
}

#endif
