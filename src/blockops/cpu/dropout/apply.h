/* The arithmetic of the dropout family, given the keep bits. */
#ifndef BO_DROPOUT_APPLY_H
#define BO_DROPOUT_APPLY_H

#include "dropout/job.h"
#include "simd/elements.h"

enum { APPLY_AHEAD = 2048 };

typedef struct {
    const element *x, *residual, *bias;
    element *out;
    vec scale, shift, dropped;
} operands;

BO_INLINE void apply_vector(const operands *o, const bo_formula formula, const bool has_bias, int64_t i,
                            const bool is_uncached, mask kept, int64_t lanes)
{
    vec value = load(o->x + i, lanes);
    if (has_bias) value += load(o->bias + i, lanes);
    if (formula == BO_AFFINE) value = choose(kept, value, o->dropped) * o->scale + o->shift;
    else value = zero_unless(kept, value * o->scale);
    if (formula == BO_ADD) value = load(o->residual + i, lanes) + value;
    if (is_uncached) store_uncached(o->out + i, (bytes)value);
    else store(o->out + i, value, lanes);
}

#if defined(BO_DTYPE_bfloat16)
/* Scales a whole vector of stored values, the even and the odd ones apart, which moves no lane. */
BO_INLINE void scale_pairs(const operands *o, int64_t i, const uint8_t *bits)
{
    const uvec pairs = (uvec)load_low(o->x + i, VECTOR_BYTES);
    const uvec even = round_to_upper_half((vec)(pairs << 16) * o->scale);
    const uvec odd = round_to_upper_half((vec)(pairs & 0xffff0000u) * o->scale);
    store_low(o->out + i, (bytes)keep_halves((vec_u16)(even >> 16 | (odd & 0xffff0000u)), bits),
              VECTOR_BYTES);
}
#endif

BO_INLINE void apply_range(const bo_stretch *stretch, const bo_formula formula, const bool has_bias,
                           int64_t count, const uint8_t *bits)
{
    const operands o = {
        .x = stretch->x,
        .residual = stretch->residual,
        .bias = stretch->bias,
        .out = stretch->out,
        .scale = splat((real)stretch->rule->scale),
        .shift = splat((real)stretch->rule->shift),
        .dropped = splat((real)stretch->rule->dropped),
    };
    int64_t i = 0;
    const bool is_uncached =
        ELEMENT_BYTES == REAL_BYTES && stretch->stores_uncached && (uintptr_t)o.out % BO_CACHE_LINE == 0;
    for (; is_uncached && i + 32 <= count; i += 32, bits += 4) {
        BO_UNROLL
        for (int line = 0; line < 32 * ELEMENT_BYTES; line += BO_CACHE_LINE)
            bo_prefetch(o.x + i, APPLY_AHEAD + line);
        BO_UNROLL
        for (int v = 0; v < 32 / LANES; v++)
            apply_vector(&o, formula, has_bias, i + v * LANES, true, mask_from_bits(bits, v), LANES);
    }
    for (; i + 32 <= count; i += 32, bits += 4) {
        BO_UNROLL
        for (int line = 0; line < 32 * ELEMENT_BYTES; line += BO_CACHE_LINE) {
            bo_prefetch(o.x + i, APPLY_AHEAD + line);
            bo_prefetch(o.out + i, APPLY_AHEAD + line);
        }
#if defined(BO_DTYPE_bfloat16)
        if (formula == BO_SCALE) {
            BO_UNROLL
            for (int at = 0; at < 32; at += 2 * LANES) scale_pairs(&o, i + at, bits + at / 8);
            continue;
        }
#endif
        BO_UNROLL
        for (int v = 0; v < 32 / LANES; v++)
            apply_vector(&o, formula, has_bias, i + v * LANES, false, mask_from_bits(bits, v), LANES);
    }
    for (int v = 0; i < count; i += LANES, v++)
        apply_vector(&o, formula, has_bias, i, false, mask_from_bits(bits, v), bo_min(LANES, count - i));
}

static void apply_bits(const bo_stretch *stretch, int64_t count, const uint64_t *words)
{
    const uint8_t *bits = (const uint8_t *)words;
    const bo_formula formula = stretch->rule->formula;
    if (formula == BO_SCALE) apply_range(stretch, BO_SCALE, false, count, bits);
    else if (formula == BO_AFFINE) apply_range(stretch, BO_AFFINE, false, count, bits);
    else if (formula == BO_ADD && stretch->bias) apply_range(stretch, BO_ADD, true, count, bits);
    else if (formula == BO_ADD) apply_range(stretch, BO_ADD, false, count, bits);
    else BO_ASSERT(!"an unknown formula");
}

#endif
