/* The primitives of simd.h on any x86-64 CPU. It has no shuffle that takes its pattern from a register. */
#ifndef BO_SIMD_SSE2_H
#define BO_SIMD_SSE2_H

#define VECTOR_BYTES 16

#include "simd/vectors.h"
#include <emmintrin.h>

#define store_uncached store_uncached
BO_INLINE void store_uncached(void *dst, bytes value) { _mm_stream_si128(dst, (__m128i)value); }
BO_INLINE void finish_uncached_stores(void) { _mm_sfence(); }

#define widen_lanes widen_lanes
BO_INLINE bytes widen_lanes(bytes value, const int from, const int to)
{
    if (from == to) return value;
    __m128i wide = (__m128i)value, zero = _mm_setzero_si128();
    if (from == 1) wide = _mm_unpacklo_epi8(wide, zero);
    if (from <= 2 && to > 2) wide = _mm_unpacklo_epi16(wide, zero);
    return (bytes)(to == 8 ? _mm_unpacklo_epi32(wide, zero) : wide);
}

BO_INLINE bytes narrow_lanes(bytes value, const int from, const int to)
{
    if (from == to) return value;
    __m128i low = from == 8 ? _mm_shuffle_epi32((__m128i)value, 0x88) : (__m128i)value;
    /* SSE2 packs 32 bits with signed saturation only, so extend the sign first. */
    if (to == 2) low = _mm_srai_epi32(_mm_slli_epi32(low, 16), 16);
    if (to <= 2 && from > 2) low = _mm_packs_epi32(low, low);
    return (bytes)(to == 1 ? _mm_packus_epi16(low, low) : low);
}

#define any any
BO_INLINE bool any(ivec where) { return _mm_movemask_ps((__m128)where) != 0; }

#define nonzero_bytes nonzero_bytes
BO_INLINE uint64_t nonzero_bytes(bytes value) { return (uint16_t)~_mm_movemask_epi8((__m128i)(value == 0)); }

#if IS_FLOAT
#define hasty_maximum hasty_maximum
BO_INLINE vec hasty_maximum(vec best, vec later) { return BY_WIDTH(_mm_max_ps, _mm_max_pd)(later, best); }

#define square_root square_root
BO_INLINE vec square_root(vec value) { return BY_WIDTH(_mm_sqrt_ps, _mm_sqrt_pd)(value); }
#endif

#define multiply_high multiply_high
BO_INLINE vec_u16 multiply_high(vec_u16 a, vec_u16 b)
{
    return (vec_u16)_mm_mulhi_epu16((__m128i)a, (__m128i)b);
}

#define double_roots double_roots
BO_INLINE vec_f64 double_roots(vec_f64 values) { return _mm_sqrt_pd(values); }

#define narrow_maximum narrow_maximum
BO_INLINE bytes narrow_maximum(bytes a, bytes b, const int size)
{
    if (size == 1) return (bytes)_mm_max_epu8((__m128i)a, (__m128i)b);
    return (bytes)_mm_add_epi16((__m128i)a, _mm_subs_epu16((__m128i)b, (__m128i)a));
}

#define multiply_low multiply_low
BO_INLINE vec_u64 multiply_low(vec_u64 words, uint32_t factor)
{
    return (vec_u64)_mm_mul_epu32((__m128i)words, _mm_set1_epi64x(factor));
}

#define swap_halves swap_halves
BO_INLINE vec_u64 swap_halves(vec_u64 words) { return (vec_u64)_mm_shuffle_epi32((__m128i)words, 0xB1); }

#define draws_above draws_above
BO_INLINE void draws_above(const vec_u16 draws[2], vec_u16 limit, uint8_t *bits)
{
    const __m128i first = (__m128i)(draws[0] >= limit), second = (__m128i)(draws[1] >= limit);
    const int above = _mm_movemask_epi8(_mm_packs_epi16(first, second));
    memcpy(bits, &above, 2);
}

#endif
