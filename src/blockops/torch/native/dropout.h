/* The kernels of our operators of the dropout family. */
#ifndef BO_TORCH_DROPOUT_H
#define BO_TORCH_DROPOUT_H

#include "call.h"

enum { IN_PLACE = 1 };

/* A seed is either drawn, or four words that each fit an operator's signed integers. */
static outcome choose_mask(call *c, value drawn_seed, value key_words, value sample_ids, bo_mask *mask)
{
    integers key;
    tensor given, ids;
    TRY(read_integers(c, key_words, &key));
    if (drawn_seed) {
        TRY(read_tensor(c, optional(drawn_seed), &given));
        REQUIRE(given.t.dtype == BO_INT64 && given.size == 1, "a drawn seed is one int64");
        memcpy(&mask->key.seed, given.t.data, sizeof mask->key.seed);
    } else {
        REQUIRE(key.count == 4, "a key has four words");
        mask->key = (bo_key){(uint64_t)key.at[0] << 32 | (uint32_t)key.at[1], (uint32_t)key.at[2],
                             (uint32_t)key.at[3]};
    }
    if (!sample_ids) return DONE;
    TRY(read_tensor(c, optional(sample_ids), &given));
    REQUIRE(!is_float(&given) && given.t.ndim == 1, "sample_ids must have one id for each row");
    TRY(allocate(c, BO_INT64, 1, &(int64_t){given.size}, &(int64_t){1}, &ids));
    TRY(copy(c, ids.source, given.source));
    mask->sample_ids = ids.size ? ids.t.data : ids.t.shape, mask->sample_count = ids.size;
    return DONE;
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

static outcome own_dropout(call *c)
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
    TRY(read_tensor(c, arguments[X], &x));
    TRY(choose_mask(c, arguments[DRAWN_SEED], arguments[KEY], arguments[SAMPLE_IDS], &mask));
    TRY(read_integers(c, optional(arguments[NOISE_SHAPE]), &noise));
    if (arguments[NOISE_AXES])
        for (noise.count = 0; noise.count < x.t.ndim; noise.count++)
            noise.at[noise.count] = (value)noise.count < arguments[NOISE_AXES] ? BO_WHOLE_AXIS : 1;
    if (arguments[NOISE_AXES] || arguments[NOISE_SHAPE])
        mask.noise_shape = noise.at, mask.noise_ndim = noise.count;
    TRY(read_integers(c, optional(arguments[SHARD_SHAPE]), &whole));
    TRY(read_integers(c, arguments[SHARD_ORIGIN], &origin));
    REQUIRE(whole.count == origin.count, "a shard's origin needs one entry for each axis");
    if (arguments[SHARD_SHAPE]) {
        mask.shard_shape = (uint64_t *)whole.at, mask.shard_origin = (uint64_t *)origin.at;
        mask.shard_ndim = whole.count;
    }
    torch_string_c_str((handle)arguments[RULE], &name);
    TRY(read_integers(c, optional(arguments[BLOCK]), &block));
    TRY(c->variant & IN_PLACE ? write_tensor(c, x.source, &y) : allocate_like(c, &x, &y));
    if (c->variant & IN_PLACE) x.t.data = y.t.data;
    TRY_LIBRARY(apply_rule(name, mask, &block, &x.t, &y.t));
    return give(c, y.source);
}

static outcome keep_mask(call *c)
{
    enum { LIKE, DRAWN_SEED, SAMPLE_IDS, P, KEY };
    bo_mask mask = {.p = as_double(c->arguments[P])};
    tensor like, kept;
    TRY(describe(c, (handle)c->arguments[LIKE], &like));
    TRY(choose_mask(c, c->arguments[DRAWN_SEED], c->arguments[KEY], c->arguments[SAMPLE_IDS], &mask));
    TRY(allocate_dense(c, BO_BOOL, like.t.ndim, like.t.shape, false, &kept));
    TRY_LIBRARY(bo->draw_bools(&mask, &kept.t, &torch_threads));
    return give(c, kept.source);
}

#endif
