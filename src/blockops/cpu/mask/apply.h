/* The arithmetic of the dropout family, given the keep bits. */
#ifndef BO_MASK_APPLY_H
#define BO_MASK_APPLY_H

#include "../simd/elements.h"
#include "mask.h"

enum { APPLY_AHEAD = 2048 };

typedef struct {
    const element *x, *residual, *bias;
    element *out;
    int64_t bias_at, bias_period;
    vec scale, shift, dropped;
} operands;

BO_INLINE void apply_vector(operands *o, const bo_elementwise_op op, const bool has_bias, int64_t i,
                            const bool streams, mask kept, int64_t lanes)
{
    vec value = load(o->x + i, lanes);
    if (has_bias) {
        value += load(o->bias + o->bias_at, LANES);
        o->bias_at += LANES;
        if (o->bias_at >= o->bias_period) o->bias_at -= o->bias_period;
    }
    if (op == BO_AFFINE) value = choose(kept, value, o->dropped) * o->scale + o->shift;
    else value = zero_unless(kept, value * o->scale);
    if (op == BO_ADD) value = load(o->residual + i, lanes) + value;
    if (streams) store_streaming(o->out + i, (bytes)value);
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

BO_INLINE void apply_range(const bo_elementwise *job, const bo_elementwise_op op, const bool has_bias,
                           int64_t first, int64_t count, const uint8_t *bits)
{
    operands o = {
        .x = (const element *)job->x + first,
        .residual = op == BO_ADD ? (const element *)job->residual + first : NULL,
        .bias = job->bias,
        .out = (element *)job->out + first,
        .bias_at = has_bias ? first % job->bias_period : 0,
        .bias_period = job->bias_period,
        .scale = splat((real)job->scale),
        .shift = splat((real)job->shift),
        .dropped = splat((real)job->dropped),
    };
    int64_t i = 0;
    const bool streams = ELEMENT_BYTES == REAL_BYTES && job->streams && (uintptr_t)o.out % BO_CACHE_LINE == 0;
    for (; streams && i + 32 <= count; i += 32, bits += 4) {
        BO_UNROLL
        for (int line = 0; line < 32 * ELEMENT_BYTES; line += BO_CACHE_LINE)
            bo_prefetch(o.x + i, APPLY_AHEAD + line);
        BO_UNROLL
        for (int v = 0; v < 32 / LANES; v++)
            apply_vector(&o, op, has_bias, i + v * LANES, true, mask_from_bits(bits, v), LANES);
    }
    for (; i + 32 <= count; i += 32, bits += 4) {
        BO_UNROLL
        for (int line = 0; line < 32 * ELEMENT_BYTES; line += BO_CACHE_LINE) {
            bo_prefetch(o.x + i, APPLY_AHEAD + line);
            bo_prefetch(o.out + i, APPLY_AHEAD + line);
        }
#if defined(BO_DTYPE_bfloat16)
        if (op == BO_SCALE) {
            BO_UNROLL
            for (int at = 0; at < 32; at += 2 * LANES) scale_pairs(&o, i + at, bits + at / 8);
            continue;
        }
#endif
        BO_UNROLL
        for (int v = 0; v < 32 / LANES; v++)
            apply_vector(&o, op, has_bias, i + v * LANES, false, mask_from_bits(bits, v), LANES);
    }
    for (int v = 0; i < count; i += LANES, v++)
        apply_vector(&o, op, has_bias, i, false, mask_from_bits(bits, v), bo_min(LANES, count - i));
}

static void apply_bits(const bo_elementwise *job, int64_t first, int64_t count, const uint64_t *words)
{
    const uint8_t *bits = (const uint8_t *)words;
    if (job->op == BO_SCALE) apply_range(job, BO_SCALE, false, first, count, bits);
    else if (job->op == BO_AFFINE) apply_range(job, BO_AFFINE, false, first, count, bits);
    else if (job->bias) apply_range(job, BO_ADD, true, first, count, bits);
    else apply_range(job, BO_ADD, false, first, count, bits);
}

#endif
