/* The primitives of simd.h with AVX2 and F16C. */
#ifndef BO_SIMD_AVX2_H
#define BO_SIMD_AVX2_H

#define VECTOR_BYTES 32
#define REGISTER_OPERAND "+x"
#define HAS_PERMUTE 1
#define SET_BLOCKS 8
#define PHILOX_SETS 4
#define FUSED_SETS 2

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
#elif defined(BO_DTYPE_bfloat16)
#define round_pairs round_pairs
BO_INLINE vec_u16 round_pairs(vec evens, vec odds)
{
    const vec_u16 upper = (vec_u16)_mm256_blend_epi16((__m256i)((uvec)evens >> 16), (__m256i)odds, 0xAA);
    const __m256i lower = _mm256_blend_epi16((__m256i)evens, (__m256i)((uvec)odds << 16), 0xAA);
    /* A half rounds down if `upper` is even. */
    return upper + ((vec_u16)_mm256_subs_epu16(lower, (__m256i)(~upper & 1)) >> 15);
}
#endif

#define nonzero_bytes nonzero_bytes
BO_INLINE uint64_t nonzero_bytes(bytes value)
{
    return ~(uint32_t)_mm256_movemask_epi8((__m256i)(value == 0));
}

#define any any
BO_INLINE bool any(ivec where) { return _mm256_movemask_ps((__m256)where) != 0; }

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

#define interleave_in_pieces interleave_in_pieces
BO_INLINE vec interleave_in_pieces(vec a, vec b, const bool is_high)
{
    if (is_high) return (vec)BY_WIDTH(_mm256_unpackhi_epi32, _mm256_unpackhi_epi64)((__m256i)a, (__m256i)b);
    return (vec)BY_WIDTH(_mm256_unpacklo_epi32, _mm256_unpacklo_epi64)((__m256i)a, (__m256i)b);
}

BO_INLINE vec every_other_piece(vec a, vec b, const bool is_odd)
{
    if (is_odd) return (vec)_mm256_permute2x128_si256((__m256i)a, (__m256i)b, 0x31);
    return (vec)_mm256_permute2x128_si256((__m256i)a, (__m256i)b, 0x20);
}

#define every_other_lane every_other_lane
BO_INLINE vec every_other_lane(vec a, vec b, const bool is_odd)
{
    const __m256 low = (__m256)a, high = (__m256)b;
    const __m256d mixed =
        (__m256d)BY_WIDTH((is_odd ? _mm256_shuffle_ps(low, high, 0xdd) : _mm256_shuffle_ps(low, high, 0x88)),
                          interleave_in_pieces((vec)low, (vec)high, is_odd));
    return (vec)_mm256_permute4x64_pd(mixed, 0xd8);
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

/* Two lanes of `a` and then two of `b`, in each half of the vector. */
#define PICK_WORDS(a, b, lanes) ((vec_u64)_mm256_shuffle_ps((__m256)(a), (__m256)(b), lanes))
enum { EVEN_WORDS = 0x88, ODD_WORDS = 0xDD, MIDDLE_SWAPPED = 0xD8 };

/* The blocks lie in the order 0 1 4 5 2 3 6 7, which draws_above undoes. */
#define block_words block_words
BO_INLINE vec_u64 block_words(const uint64_t *numbers, const bool is_upper)
{
    const bytes front = load_low(numbers, 32), back = load_low(numbers + 4, 32);
    return is_upper ? PICK_WORDS(front, back, ODD_WORDS) : PICK_WORDS(front, back, EVEN_WORDS);
}

/* Picking the upper words out of the products swaps the middle two of every four. The lower words keep their
   places, where the next round's swap brings the upper ones back. */
#define half_round half_round
BO_INLINE void half_round(vec_u64 words, uint32_t factor, vec_u64 other, const vec_u64 *keys, const int round,
                          vec_u64 pair[2])
{
    const __m256i factors = _mm256_set1_epi32((int)factor), even = _mm256_mul_epu32((__m256i)words, factors);
    const __m256i odd = _mm256_mul_epu32(_mm256_shuffle_epi32((__m256i)words, 0xB1), factors);
    if (round == 0) other = (vec_u64)_mm256_shuffle_epi32((__m256i)other, MIDDLE_SWAPPED);
    pair[0] = PICK_WORDS(even, odd, ODD_WORDS) ^ (other ^ keys[round]);
    pair[1] =
        round == PHILOX_ROUNDS - 1 ? PICK_WORDS(even, odd, EVEN_WORDS) : (vec_u64)((vec_u32)words * factor);
}

#define draws_above draws_above
BO_INLINE void draws_above(const vec_u16 draws[4], vec_u16 limit, uint8_t *bits)
{
    __m256i short_by[4];
    BO_UNROLL
    for (int i = 0; i < 4; i++) short_by[i] = _mm256_subs_epu16((__m256i)limit, (__m256i)draws[i]);
    const __m256i even = (__m256i)((bytes)_mm256_packs_epi16(short_by[0], short_by[2]) == 0);
    const __m256i odd = (__m256i)((bytes)_mm256_packs_epi16(short_by[1], short_by[3]) == 0);
    const __m256i front = _mm256_unpacklo_epi16(even, odd), back = _mm256_unpackhi_epi16(even, odd);
    const int first = _mm256_movemask_epi8(_mm256_unpacklo_epi32(front, back));
    const int second = _mm256_movemask_epi8(_mm256_unpackhi_epi32(front, back));
    memcpy(bits, &first, 4);
    memcpy(bits + 4, &second, 4);
}

/* In this order, transposing the words of each half of the vectors puts the flags in order. */
#define FUSED_ORDER 0, 2, 1, 3, 4, 6, 5, 7
#define FLAG_BITS 16
BO_INLINE void flags_above(const vec_u16 draws[4], vec_u16 limit, uint8_t *flags)
{
    __m256i above[4];
    BO_UNROLL
    for (int i = 0; i < 4; i++) above[i] = (__m256i)(draws[i] >= limit);
    const __m256i pairs[4] = {
        _mm256_unpacklo_epi32(above[0], above[1]), _mm256_unpacklo_epi32(above[2], above[3]),
        _mm256_unpackhi_epi32(above[0], above[1]), _mm256_unpackhi_epi32(above[2], above[3])};
    BO_UNROLL
    for (int i = 0; i < 4; i += 2) {
        store_low(flags + 32 * i, (bytes)_mm256_unpacklo_epi64(pairs[i], pairs[i + 1]), 32);
        store_low(flags + 32 * i + 32, (bytes)_mm256_unpackhi_epi64(pairs[i], pairs[i + 1]), 32);
    }
}

BO_INLINE ivec mask_from_flags(const uint8_t *flags, int64_t index)
{
    const __m128i *own = (const __m128i *)(flags + index * 2 * LANES);
    return (ivec)BY_WIDTH(_mm256_cvtepi16_epi32(_mm_loadu_si128(own)),
                          _mm256_cvtepi16_epi64(_mm_loadl_epi64(own)));
}

BO_INLINE vec_u16 keep_flagged_halves(vec_u16 value, const uint8_t *flags)
{
    return value & (vec_u16)load_low(flags, 32);
}

#endif
