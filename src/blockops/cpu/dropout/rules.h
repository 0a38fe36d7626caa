/* The arithmetic of each rule, and the loop that applies one to a stretch. */
#ifndef BO_DROPOUT_RULES_H
#define BO_DROPOUT_RULES_H

#include "dropout/job.h"
#include "random/bits.h"
#include "random/philox.h"
#include "simd/elements.h"

/* A turn is the elements that the loop takes at once. */
enum { TURN = 32, TURN_VECTORS = TURN / LANES };

/* It holds a copy of the stretch, which the compiler can keep in registers while it stores results. */
typedef struct {
    bo_stretch s;
    vec scale, shift, dropped;
    const real *scales; /* DropBlock's, one an element */
} operands;

BO_INLINE operands operands_of(const bo_stretch *s)
{
    return (operands){*s, splat((real)s->rule->scale), splat((real)s->rule->shift),
                      splat((real)s->rule->dropped), NULL};
}

#define AT(array, i) ((element *)o->s.array + (i))

BO_INLINE vec normals_at(const operands *o, int64_t i)
{
    float __attribute__((vector_size(LANES * sizeof(float)))) normals;
    memcpy(&normals, (const float *)o->s.draws + (o->s.first_draw + i), sizeof normals);
    return __builtin_convertvector(normals, vec);
}

BO_INLINE vec result_of(const operands *o, const bo_rule_kind kind, int64_t i, int64_t lanes, mask kept)
{
    vec x = load(AT(x, i), lanes);
    if (kind == BO_BIAS_DROPOUT_ADD) x += load(AT(bias, i), lanes);
    if (kind == BO_DROPOUT) return zero_unless(kept, x * o->scale);
    if (kind == BO_ALPHA_DROPOUT) return choose(kept, x, o->dropped) * o->scale + o->shift;
    if (kind == BO_DROP_BLOCK) return zero_unless(kept, x * load_reals(o->scales + i));
    if (kind == BO_GAUSSIAN_DROPOUT) return x * (1 + normals_at(o, i) * o->scale);
    if (kind == BO_GAUSSIAN_NOISE) return x + normals_at(o, i) * o->scale;
    return load(AT(residual, i), lanes) + zero_unless(kept, x * o->scale);
}

/* Applies a rule to the turn from element `i`. `keeps` are bits, or the flags of simd.h. */
BO_INLINE void apply_turn(const operands *o, const bo_rule_kind kind, int64_t i, const bool has_flags,
                          const uint8_t *keeps)
{
    const bool is_uncached = ELEMENT_BYTES == REAL_BYTES && o->s.is_uncached;
    BO_UNROLL
    for (int line = 0; line < TURN * ELEMENT_BYTES; line += BO_CACHE_LINE) {
        if (!o->s.ahead) break;
        bo_prefetch(AT(x, i), o->s.ahead + line);
        if (kind == BO_DROPOUT_ADD || kind == BO_BIAS_DROPOUT_ADD)
            bo_prefetch(AT(residual, i), o->s.ahead + line);
        if (!BO_RARELY(is_uncached)) bo_prefetch(AT(out, i), o->s.ahead + line);
    }
#if defined(BO_DTYPE_bfloat16)
    /* Scales a whole vector of stored values, the even and the odd ones apart, which moves no lane. */
    if (kind == BO_DROPOUT) {
        BO_UNROLL
        for (int v = 0; v < TURN_VECTORS / 2; v++, i += 2 * LANES) {
            const uvec pairs = (uvec)load_low(AT(x, i), VECTOR_BYTES);
            const vec_u16 scaled =
                round_pairs((vec)(pairs << 16) * o->scale, (vec)(pairs & 0xffff0000u) * o->scale);
            const vec_u16 kept = has_flags ? keep_flagged_halves(scaled, keeps + v * LANES / 4 * FLAG_BITS)
                                           : keep_halves(scaled, keeps + v * LANES / 4);
            store_low(AT(out, i), (bytes)kept, VECTOR_BYTES);
        }
        return;
    }
#endif
    vec results[TURN_VECTORS];
    BO_UNROLL
    for (int v = 0; v < TURN_VECTORS; v++) {
        const mask kept = has_flags ? mask_from_flags(keeps, v) : mask_from_bits(keeps, v);
        results[v] = result_of(o, kind, i + v * LANES, LANES, kept);
    }
    if (BO_RARELY(is_uncached)) {
        BO_UNROLL
        for (int v = 0; v < TURN_VECTORS; v++) store_uncached(AT(out, i + v * LANES), (bytes)results[v]);
    } else {
        BO_UNROLL
        for (int v = 0; v < TURN_VECTORS; v++) store(AT(out, i + v * LANES), results[v], LANES);
    }
}

BO_INLINE void apply_range(const operands *o, const bo_rule_kind kind, int64_t count)
{
    const bool has_bits = !bo_takes_normals(kind);
    int64_t i = 0;
    for (; i + TURN <= count; i += TURN) {
        const uint64_t word = has_bits ? get_bits(o->s.draws, o->s.first_draw + i) : 0;
        apply_turn(o, kind, i, false, (const uint8_t *)&word);
    }
    for (; i < count; i += LANES) {
        const uint64_t word = has_bits ? get_bits(o->s.draws, o->s.first_draw + i) : 0;
        const int64_t lanes = bo_min(LANES, count - i);
        store(AT(out, i), result_of(o, kind, i, lanes, mask_from_bits((const uint8_t *)&word, 0)), lanes);
    }
}

/* ---- DropBlock, whose scale is that of the element's sample ---- */

/* The scales of `count` elements from `first`. It writes up to a vector more. */
BO_INLINE void spread_scales(const bo_stretch *s, int64_t first, int64_t count, real *each)
{
    const real *scales = s->rule->sample_scales;
    const int64_t pitch = s->sample_pitch, samples = s->rule->samples;
    int64_t sample = first / pitch % samples;
    for (int64_t at = 0; pitch == 1 && at < count; sample = 0) {
        const int64_t length = bo_min(count - at, samples - sample);
        for (int64_t i = 0; i < length; i += LANES)
            store_reals(each + at + i, load_reals(scales + sample + i));
        at += length;
    }
    for (int64_t at = 0, end = pitch - first % pitch; pitch > 1 && at < count; at = end, end += pitch) {
        for (; at < bo_min(end, count); at += LANES) store_reals(each + at, splat(scales[sample]));
        if (++sample == samples) sample = 0;
    }
}

BO_NOINLINE void apply_sample_scales(const bo_stretch *s)
{
    _Alignas(BO_CACHE_LINE) real each[BO_MASK_CHUNK + LANES];
    operands o = operands_of(s);
    for (int64_t done = 0, count; done < s->count; done += count) {
        const int64_t first = s->first + done, row = bo_div(first, s->sample_pitch);
        count = bo_min(BO_MASK_CHUNK, s->count - done);
        if (s->rule->samples == 1 || first + count <= (row + 1) * s->sample_pitch) {
            o.scale = splat(((const real *)s->rule->sample_scales)[row % s->rule->samples]);
            apply_range(&o, BO_DROPOUT, count);
        } else {
            spread_scales(s, first, count, each);
            o.scales = each;
            apply_range(&o, BO_DROP_BLOCK, count);
        }
        o.s.x = (const element *)o.s.x + count, o.s.out = (element *)o.s.out + count;
        o.s.first_draw += count;
    }
}

/* ---- The kernels ---- */

static void apply(const bo_stretch *s)
{
    const operands o = operands_of(s);
    const bo_rule_kind kind = s->rule->kind;
    if (kind == BO_DROPOUT) apply_range(&o, BO_DROPOUT, s->count);
    else if (kind == BO_ALPHA_DROPOUT) apply_range(&o, BO_ALPHA_DROPOUT, s->count);
    else if (kind == BO_DROPOUT_ADD) apply_range(&o, BO_DROPOUT_ADD, s->count);
    else if (kind == BO_BIAS_DROPOUT_ADD) apply_range(&o, BO_BIAS_DROPOUT_ADD, s->count);
    else if (kind == BO_GAUSSIAN_DROPOUT) apply_range(&o, BO_GAUSSIAN_DROPOUT, s->count);
    else if (kind == BO_GAUSSIAN_NOISE) apply_range(&o, BO_GAUSSIAN_NOISE, s->count);
    else apply_sample_scales(s);
}

/* Philox waits on its multiplies, so the turns of each group are spread among the rounds of the next. The
   first pass has nothing to apply, and the draws of the last go unused. */
static void draw_and_apply(const bo_stretch *s)
{
    enum { TURNS = FUSED_GROUP / TURN };
    static const uint64_t order[] = {FUSED_ORDER};
    _Alignas(VECTOR_BYTES) uint8_t flags[TURNS][TURN / 8 * FLAG_BITS];
    generator gen;
    start_generator(&gen, s->draws);
    const operands o = operands_of(s);
    const bo_rule_kind kind = s->rule->kind;
    uint64_t block = (uint64_t)s->first_draw / 8;
    const uint64_t upper = block >> 32;
    for (int64_t i = -FUSED_GROUP, count = s->count; i < count; i += FUSED_GROUP, block += FUSED_GROUP / 8) {
        vec_u64 word[FUSED_SETS][4];
        count_from(block, upper, order, FUSED_SETS, word);
        BO_UNROLL
        for (int turn = 0; turn < TURNS; turn++) {
            run_rounds(&gen, turn * ROUNDS / TURNS, (turn + 1) * ROUNDS / TURNS, FUSED_SETS, word);
            if (BO_RARELY(i < 0)) continue;
            const int64_t at = i + turn * TURN;
            if (!BO_RARELY(kind != BO_DROPOUT)) apply_turn(&o, BO_DROPOUT, at, true, flags[turn]);
            else if (kind == BO_ALPHA_DROPOUT) apply_turn(&o, BO_ALPHA_DROPOUT, at, true, flags[turn]);
            else apply_turn(&o, BO_DROPOUT_ADD, at, true, flags[turn]);
        }
        store_kept(&gen, FUSED_SETS, word, order, false, block, true, (uint8_t *)flags);
    }
}

#endif
