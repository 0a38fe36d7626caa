/* Vectors of the compute type: comparisons, selection and moves between lanes. */
#ifndef BO_SIMD_LANES_H
#define BO_SIMD_LANES_H

#include "target.h"
#include "traits.h"

enum { LANES = VECTOR_BYTES / sizeof(real) };

typedef VECTOR_OF(real) vec;
typedef VECTOR_OF(lane_int) ivec;
typedef VECTOR_OF(lane_uint) uvec;

/* Subtracting zero keeps the sign of -0, which adding it would lose. */
BO_INLINE vec splat(real value) { return value - (vec){0}; }
BO_INLINE ivec int_splat(int64_t value) { return (lane_int)value + (ivec){0}; }

BO_INLINE ivec lane_numbers(void)
{
    static const lane_int numbers[BO_MAX_LANES] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (ivec)load_low(numbers, VECTOR_BYTES);
}

#if IS_64_BIT
#define FLOAT_OP(name) name##_pd
#define FLOAT_MASK_OP(name) name##_pd_mask
#define INT_OP(name) name##_epi64
#define INT_MASK_OP(name) name##_epi64_mask
#else
#define FLOAT_OP(name) name##_ps
#define FLOAT_MASK_OP(name) name##_ps_mask
#define INT_OP(name) name##_epi32
#define INT_MASK_OP(name) name##_epi32_mask
#endif

#if BO_AVX512

#if IS_64_BIT
typedef __mmask8 mask;
#else
typedef __mmask16 mask;
#endif

BO_INLINE mask int_less(ivec a, ivec b) { return INT_MASK_OP(_mm512_cmplt)((__m512i)a, (__m512i)b); }
BO_INLINE mask int_equal(ivec a, ivec b) { return INT_MASK_OP(_mm512_cmpeq)((__m512i)a, (__m512i)b); }
BO_INLINE bool any(mask where) { return where != 0; }

BO_INLINE ivec int_select(mask where, ivec chosen, ivec other)
{
    return (ivec)INT_OP(_mm512_mask_blend)(where, (__m512i)other, (__m512i)chosen);
}

BO_INLINE vec zero_unless(mask where, vec value)
{
    return (vec)INT_OP(_mm512_maskz_mov)(where, (__m512i)value);
}

/* The mask of the `index`th vector that a bit string describes. */
BO_INLINE mask mask_from_bits(const uint8_t *bits, int64_t index)
{
    mask where;
    memcpy(&where, bits + index * (int64_t)sizeof where, sizeof where);
    return where;
}

#else

typedef ivec mask;

BO_INLINE mask int_less(ivec a, ivec b) { return (mask)(a < b); }
BO_INLINE mask int_equal(ivec a, ivec b) { return (mask)(a == b); }
BO_INLINE bool any(mask where) { return nonzero_bytes((bytes)where) != 0; }
BO_INLINE vec zero_unless(mask where, vec value) { return (vec)(where & (ivec)value); }

BO_INLINE ivec int_select(mask where, ivec chosen, ivec other)
{
#if BO_AVX2
    return (ivec)_mm256_blendv_ps((__m256)other, (__m256)chosen, (__m256)where);
#else
    return (where & chosen) | (~where & other);
#endif
}

BO_INLINE mask mask_from_bits(const uint8_t *bits, int64_t index)
{
    /* Neighbouring vectors test different bits of one broadcast word, in 32-bit halves. */
    uint32_t word;
    memcpy(&word, bits + (uint64_t)index * LANES / 32 * 4, 4);
    uvec places = (uvec)int_splat(1) << (uvec)lane_numbers() << ((uint64_t)index * LANES % 32);
#if IS_64_BIT
    places |= places << 32;
#endif
    return (mask)(((vec_u32)places & word) == (vec_u32)places);
}

#endif

BO_INLINE vec choose(mask where, vec chosen, vec other)
{
    return (vec)int_select(where, (ivec)chosen, (ivec)other);
}

#if IS_FLOAT && BO_AVX512
BO_INLINE mask less(vec a, vec b) { return FLOAT_MASK_OP(_mm512_cmp)(a, b, _CMP_LT_OQ); }
BO_INLINE mask equal(vec a, vec b) { return FLOAT_MASK_OP(_mm512_cmp)(a, b, _CMP_EQ_OQ); }
#elif IS_FLOAT
BO_INLINE mask less(vec a, vec b) { return (mask)(a < b); }
BO_INLINE mask equal(vec a, vec b) { return (mask)(a == b); }
#else
BO_INLINE mask less(vec a, vec b) { return int_less(a, b); }
BO_INLINE mask equal(vec a, vec b) { return int_equal(a, b); }
#endif

/* Where a later value displaces `best` under numpy.argmax: it is greater, or the first NaN. */
BO_INLINE mask beats(vec later, vec best)
{
#if !IS_FLOAT
    return less(best, later);
#elif BO_AVX512
    return FLOAT_MASK_OP(_mm512_mask_cmp)(equal(best, best), later, best, _CMP_NLE_UQ);
#else
    return ~(mask)(later <= best) & equal(best, best);
#endif
}

/* The greater value, or a NaN if either is one. x86 returns its second operand on a NaN. */
BO_INLINE vec maximum(vec best, vec later)
{
#if !IS_FLOAT && BO_AVX512
    return (vec)INT_OP(_mm512_max)((__m512i)best, (__m512i)later);
#elif !IS_FLOAT
    return choose(less(best, later), later, best);
#elif BO_AVX512
    return FLOAT_OP(_mm512_mask_max)(later, equal(later, later), later, best);
#elif BO_AVX2
    return (vec)((ivec)FLOAT_OP(_mm256_max)(later, best) | (mask)(later != later));
#elif BO_SSE2
    return (vec)((ivec)FLOAT_OP(_mm_max)(later, best) | (mask)(later != later));
#elif IS_64_BIT
    return (vec)vmaxq_f64((float64x2_t)best, (float64x2_t)later);
#else
    return (vec)vmaxq_f32((float32x4_t)best, (float32x4_t)later);
#endif
}

/* The greater value, or `best` if they are equal. A NaN may be lost. */
BO_INLINE vec hasty_maximum(vec best, vec later)
{
#if IS_FLOAT && BO_AVX512
    return FLOAT_OP(_mm512_max)(later, best);
#elif IS_FLOAT && BO_AVX2
    return FLOAT_OP(_mm256_max)(later, best);
#elif IS_FLOAT && BO_SSE2
    return FLOAT_OP(_mm_max)(later, best);
#else
    return maximum(best, later);
#endif
}

BO_INLINE bool has_nan(vec value)
{
#if IS_FLOAT && BO_AVX512
    return FLOAT_MASK_OP(_mm512_cmp)(value, value, _CMP_UNORD_Q) != 0;
#else
    return IS_FLOAT && any((mask)~equal(value, value));
#endif
}

/* SSE2 has no shuffle that takes its pattern from a register. */
#if BO_SSE2
#define HAS_PERMUTE 0
#else
#define HAS_PERMUTE 1
#endif

/* The indices of the 32-bit words that make up the lanes of `index`. */
BO_INLINE vec_u32 word_indices(ivec index)
{
#if IS_64_BIT
    return (vec_u32)((uvec)index << 1 | (uvec)index << 33 | 1ull << 32);
#else
    return (vec_u32)index;
#endif
}

/* Lane i of the result is lane index[i] of `low` followed by `high`. */
BO_INLINE vec permute(vec low, vec high, ivec index)
{
#if BO_AVX512
    return (vec)INT_OP(_mm512_permutex2var)((__m512i)low, (__m512i)index, (__m512i)high);
#elif BO_AVX2
    const vec_u32 words = word_indices(index);
    return (vec)_mm256_blendv_ps(_mm256_permutevar8x32_ps((__m256)low, (__m256i)words),
                                 _mm256_permutevar8x32_ps((__m256)high, (__m256i)words),
                                 (__m256)(words << 28));
#elif BO_NEON
    uint8x16x2_t table = {{(uint8x16_t)low, (uint8x16_t)high}};
    return (vec)vqtbl2q_u8(table, (uint8x16_t)(word_indices(index) * 0x04040404u + 0x03020100u));
#else
    vec picked = low;
    BO_UNROLL
    for (int i = 0; i < LANES; i++) picked[i] = index[i] < LANES ? low[index[i]] : high[index[i] - LANES];
    return picked;
#endif
}

/* Lane i of the result is lane index[i] of `value`. */
BO_INLINE vec shuffle(vec value, ivec index)
{
#if BO_AVX2
    return (vec)_mm256_permutevar8x32_ps((__m256)value, (__m256i)word_indices(index));
#else
    return permute(value, value, index);
#endif
}

#endif
