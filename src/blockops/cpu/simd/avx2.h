/* The primitives of simd.h with AVX2 and F16C. BMI2's bit deposit is left out: older AMD cores are slow at
 * it. */
#ifndef BO_SIMD_AVX2_H
#define BO_SIMD_AVX2_H

#define VECTOR_BYTES 32
#define HAS_PERMUTE 1

#include "simd/vectors.h"
#include <immintrin.h>

#define load_low load_low
BO_INLINE bytes load_low(const void *src, const int count)
{
    if (count == 32) return (bytes)_mm256_loadu_si256(src);
    return (bytes)_mm256_castsi128_si256(count == 16 ? _mm_loadu_si128(src)
                                                     : _mm_cvtsi64_si128((int64_t)load_word(src, count)));
}

#define store_uncached store_uncached
BO_INLINE void store_uncached(void *dst, bytes value) { _mm256_stream_si256(dst, (__m256i)value); }
BO_INLINE void finish_uncached_stores(void) { _mm_sfence(); }

#define widen_lanes widen_lanes
BO_INLINE bytes widen_lanes(bytes value, const int from, const int to)
{
    if (from == to) return value;
    __m128i low = _mm256_castsi256_si128((__m256i)value);
    if (to == 2) return (bytes)_mm256_cvtepu8_epi16(low);
    if (to == 4) return (bytes)(from == 1 ? _mm256_cvtepu8_epi32(low) : _mm256_cvtepu16_epi32(low));
    return (bytes)(from == 1   ? _mm256_cvtepu8_epi64(low)
                   : from == 2 ? _mm256_cvtepu16_epi64(low)
                               : _mm256_cvtepu32_epi64(low));
}

BO_INLINE bytes narrow_lanes(bytes value, const int from, const int to)
{
    if (from == to) return value;
    __m256i wide = (__m256i)value;
    if (from == 8) wide = _mm256_permutevar8x32_epi32(wide, _mm256_setr_epi32(0, 2, 4, 6, 0, 2, 4, 6));
    if (to == 4) return (bytes)wide;
    __m128i low = _mm256_castsi256_si128(wide);
    if (from == 2)
        return (bytes)_mm256_castsi128_si256(_mm_packus_epi16(low, _mm256_extracti128_si256(wide, 1)));
    low = _mm_packus_epi32(low, from == 8 ? low : _mm256_extracti128_si256(wide, 1));
    return (bytes)_mm256_castsi128_si256(to == 1 ? _mm_packus_epi16(low, low) : low);
}

#if defined(BO_DTYPE_float16)
#define from_float16 from_float16
BO_INLINE vec from_float16(bytes stored) { return _mm256_cvtph_ps(_mm256_castsi256_si128((__m256i)stored)); }

BO_INLINE bytes to_float16(vec value)
{
    return (bytes)_mm256_castsi128_si256(_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}
#endif

#define nonzero_bytes nonzero_bytes
BO_INLINE uint64_t nonzero_bytes(bytes value)
{
    return ~(uint32_t)_mm256_movemask_epi8((__m256i)(value == 0));
}

#define int_select int_select
BO_INLINE ivec int_select(ivec where, ivec chosen, ivec other)
{
    return (ivec)_mm256_blendv_ps((__m256)other, (__m256)chosen, (__m256)where);
}

#if IS_FLOAT
#define hasty_maximum hasty_maximum
BO_INLINE vec hasty_maximum(vec best, vec later)
{
    return BY_WIDTH(_mm256_max_ps, _mm256_max_pd)(later, best);
}

#define greater_number greater_number
BO_INLINE vec greater_number(vec best, vec later)
{
    return (vec)int_select((ivec)(best == best), (ivec)hasty_maximum(best, later), (ivec)later);
}

#define multiply_add multiply_add
BO_INLINE vec multiply_add(vec a, vec b, vec c)
{
    return BY_WIDTH(_mm256_fmadd_ps, _mm256_fmadd_pd)(a, b, c);
}

#define square_root square_root
BO_INLINE vec square_root(vec value) { return BY_WIDTH(_mm256_sqrt_ps, _mm256_sqrt_pd)(value); }
#elif !IS_64_BIT
#define hasty_maximum hasty_maximum
BO_INLINE vec hasty_maximum(vec best, vec later)
{
    return (vec)_mm256_max_epi32((__m256i)best, (__m256i)later);
}
#endif

#define narrow_maximum narrow_maximum
BO_INLINE bytes narrow_maximum(bytes a, bytes b, const int size)
{
    if (size == 1) return (bytes)_mm256_max_epu8((__m256i)a, (__m256i)b);
    return (bytes)_mm256_max_epu16((__m256i)a, (__m256i)b);
}

#define pick_bytes pick_bytes
BO_INLINE piece pick_bytes(piece value, piece index)
{
    return (piece)_mm_shuffle_epi8((__m128i)value, (__m128i)index);
}

#define shuffle shuffle
BO_INLINE vec shuffle(vec value, ivec index)
{
    return (vec)_mm256_permutevar8x32_ps((__m256)value, (__m256i)word_indices(index));
}

#define permute permute
BO_INLINE vec permute(vec low, vec high, ivec index)
{
    return (vec)_mm256_blendv_ps((__m256)shuffle(low, index), (__m256)shuffle(high, index),
                                 (__m256)(word_indices(index) << 28));
}

#define multiply_low multiply_low
BO_INLINE vec_u64 multiply_low(vec_u64 words, uint32_t factor)
{
    return (vec_u64)_mm256_mul_epu32((__m256i)words, _mm256_set1_epi64x(factor));
}

#define swap_halves swap_halves
BO_INLINE vec_u64 swap_halves(vec_u64 words) { return (vec_u64)_mm256_shuffle_epi32((__m256i)words, 0xB1); }

#define join_words join_words
BO_INLINE void join_words(vec_u64 front, vec_u64 back, vec_u16 draws[2])
{
    draws[0] = (vec_u16)_mm256_unpacklo_epi64((__m256i)front, (__m256i)back);
    draws[1] = (vec_u16)_mm256_unpackhi_epi64((__m256i)front, (__m256i)back);
}

#define join_planes join_planes
BO_INLINE void join_planes(const vec_u64 upper[2], const vec_u64 lower[2], vec_u32 draws[4])
{
    __m256i even[2], odd[2];
    BO_UNROLL
    for (int i = 0; i < 2; i++) {
        even[i] = _mm256_unpacklo_epi16((__m256i)lower[i], (__m256i)upper[i]);
        odd[i] = _mm256_unpackhi_epi16((__m256i)lower[i], (__m256i)upper[i]);
    }
    draws[0] = (vec_u32)_mm256_permute2x128_si256(even[0], even[1], 0x20);
    draws[1] = (vec_u32)_mm256_permute2x128_si256(odd[0], odd[1], 0x20);
    draws[2] = (vec_u32)_mm256_permute2x128_si256(even[0], even[1], 0x31);
    draws[3] = (vec_u32)_mm256_permute2x128_si256(odd[0], odd[1], 0x31);
}

#define draws_above draws_above
BO_INLINE void draws_above(const vec_u16 draws[2], vec_u16 limit, uint8_t *bits)
{
    const __m256i first = (__m256i)(draws[0] >= limit), second = (__m256i)(draws[1] >= limit);
    const int above = _mm256_movemask_epi8(_mm256_packs_epi16(first, second));
    memcpy(bits, &above, 4);
}

#endif
