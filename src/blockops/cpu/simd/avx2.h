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

#define mask_bits mask_bits
BO_INLINE uint64_t mask_bits(ivec where)
{
    return (uint32_t)BY_WIDTH(_mm256_movemask_ps((__m256)where), _mm256_movemask_pd((__m256d)where));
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

#define either_is_nan either_is_nan
BO_INLINE ivec either_is_nan(vec a, vec b)
{
    return (ivec)BY_WIDTH(_mm256_cmp_ps, _mm256_cmp_pd)(a, b, _CMP_UNORD_Q);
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

#define double_roots double_roots
BO_INLINE vec_f64 double_roots(vec_f64 values) { return _mm256_sqrt_pd(values); }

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
BO_INLINE bytes interleave_in_pieces(bytes a, bytes b, const int size, const bool is_high)
{
#define UNPACK(bits)                                                    \
    (bytes)(is_high ? _mm256_unpackhi_epi##bits((__m256i)a, (__m256i)b) \
                    : _mm256_unpacklo_epi##bits((__m256i)a, (__m256i)b))
    return size == 1 ? UNPACK(8) : size == 2 ? UNPACK(16) : size == 4 ? UNPACK(32) : UNPACK(64);
#undef UNPACK
}

#define multiply_high multiply_high
BO_INLINE vec_u16 multiply_high(vec_u16 a, vec_u16 b)
{
    return (vec_u16)_mm256_mulhi_epu16((__m256i)a, (__m256i)b);
}

BO_INLINE vec every_other_piece(vec a, vec b, const bool is_odd)
{
    if (is_odd) return (vec)_mm256_permute2x128_si256((__m256i)a, (__m256i)b, 0x31);
    return (vec)_mm256_permute2x128_si256((__m256i)a, (__m256i)b, 0x20);
}

/* These instructions work within each half of a vector, which leaves the middle two quarters swapped. */
#define unzip unzip
BO_INLINE bytes unzip(bytes a, bytes b, const int size, const bool is_odd)
{
    if (size == 8) return interleave_in_pieces(a, b, size, is_odd);
    if (size == 4)
        return (bytes)(is_odd ? _mm256_shuffle_ps((__m256)a, (__m256)b, 0xdd)
                              : _mm256_shuffle_ps((__m256)a, (__m256)b, 0x88));
#define HALVES(value) (__m256i)(is_odd ? (vec_u32)value >> 16 : (vec_u32)value & 0xffff)
    if (size == 2) return (bytes)_mm256_packus_epi32(HALVES(a), HALVES(b));
#undef HALVES
    return (bytes)_mm256_packus_epi16((__m256i)(is_odd ? (vec_u16)a >> 8 : (vec_u16)a & 0xff),
                                      (__m256i)(is_odd ? (vec_u16)b >> 8 : (vec_u16)b & 0xff));
}

#define reorder_unzipped reorder_unzipped
BO_INLINE bytes reorder_unzipped(bytes value) { return (bytes)_mm256_permute4x64_pd((__m256d)value, 0xd8); }

#define load_pieces load_pieces
BO_INLINE bytes load_pieces(const char *base, const int64_t *offsets)
{
    return (bytes)_mm256_inserti128_si256((__m256i)load_low(base + offsets[0], 16),
                                          _mm_loadu_si128((const void *)(base + offsets[1])), 1);
}

#define shuffle shuffle
BO_INLINE vec shuffle(vec value, ivec index)
{
    return (vec)_mm256_permutevar8x32_ps((__m256)value, (__m256i)word_indices(index));
}

/* Within each half of a vector, which is faster than across them. */
#define shuffle_widened shuffle_widened
BO_INLINE ivec shuffle_widened(bytes value, ivec index)
{
    const __m256i twice = _mm256_broadcastq_epi64(_mm256_castsi256_si128((__m256i)value));
    return (ivec)_mm256_shuffle_epi8(twice, (__m256i)(index | ~0xff));
}

/* Entry m has the numbers of the set bits of m, in four bits each. */
#define PLACED(m, i) ((uint32_t)((m) >> i & 1) * i << 4 * __builtin_popcount((m) & ((1 << i) - 1)))
#define ORDERS_1(m) \
    PLACED(m, 1) | PLACED(m, 2) | PLACED(m, 3) | PLACED(m, 4) | PLACED(m, 5) | PLACED(m, 6) | PLACED(m, 7)
#define ORDERS_4(m) ORDERS_1(m), ORDERS_1(m + 1), ORDERS_1(m + 2), ORDERS_1(m + 3)
#define ORDERS_16(m) ORDERS_4(m), ORDERS_4(m + 4), ORDERS_4(m + 8), ORDERS_4(m + 12)
#define ORDERS_64(m) ORDERS_16(m), ORDERS_16(m + 16), ORDERS_16(m + 32), ORDERS_16(m + 48)

#define store_compressed store_compressed
BO_INLINE void store_compressed(void *dst, vec value, uint64_t bits)
{
    static const uint32_t orders[256] = {ORDERS_64(0), ORDERS_64(64), ORDERS_64(128), ORDERS_64(192)};
    const uvec order = (uvec)int_splat(orders[bits]) >> 4 * (uvec)lane_numbers();
    store_low(dst, (bytes)shuffle(value, (ivec)BY_WIDTH(order, order & 7)), VECTOR_BYTES);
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
