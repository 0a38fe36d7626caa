/* The primitives of simd.h with AVX-512 F, BW, DQ and VL. */
#ifndef BO_SIMD_AVX512_H
#define BO_SIMD_AVX512_H

#define VECTOR_BYTES 64
#define VECTOR_REGISTERS 32
#ifdef __AVX512F__ /* an emulation has no such registers */
#define REGISTER_OPERAND "+v"
#endif
#define HAS_PERMUTE 1
#define HAS_MASKED_STORES 1
#define PHILOX_SETS 4
#define FUSED_SETS 5

#include "simd/vectors.h"
#include <immintrin.h>

#define FLOAT_OP(name) BY_WIDTH(name##_ps, name##_pd)
#define FLOAT_MASK_OP(name) BY_WIDTH(name##_ps_mask, name##_pd_mask)
#define INT_OP(name) BY_WIDTH(name##_epi32, name##_epi64)
#define INT_MASK_OP(name) BY_WIDTH(name##_epi32_mask, name##_epi64_mask)

#define load_low load_low
BO_INLINE bytes load_low(const void *src, const int count)
{
    if (count == 64) return (bytes)_mm512_loadu_si512(src);
    if (count == 32) return (bytes)_mm512_castsi256_si512(_mm256_loadu_si256(src));
    return (bytes)_mm512_castsi128_si512(count == 16 ? _mm_loadu_si128(src)
                                                     : _mm_cvtsi64_si128((int64_t)load_word(src, count)));
}

#define load_some load_some
BO_INLINE bytes load_some(const void *src, int64_t count)
{
    return (bytes)_mm512_maskz_loadu_epi8(~0ull >> (64 - count), src);
}

BO_INLINE void store_some(void *dst, bytes value, int64_t count)
{
    _mm512_mask_storeu_epi8(dst, ~0ull >> (64 - count), (__m512i)value);
}

#define store_uncached store_uncached
BO_INLINE void store_uncached(void *dst, bytes value) { _mm512_stream_si512(dst, (__m512i)value); }
BO_INLINE void finish_uncached_stores(void) { _mm_sfence(); }

#define gather_lanes gather_lanes
BO_INLINE bytes gather_lanes(const void *base, ivec index)
{
#if IS_64_BIT
    return (bytes)_mm512_i64gather_epi64((__m512i)index, base, 8);
#else
    return (bytes)_mm512_i32gather_epi32((__m512i)index, base, 4);
#endif
}

#define widen_lanes widen_lanes
BO_INLINE bytes widen_lanes(bytes value, const int from, const int to)
{
    if (from == to) return value;
    __m128i low = _mm512_castsi512_si128((__m512i)value);
    __m256i half = _mm512_castsi512_si256((__m512i)value);
    if (to == 2) return (bytes)_mm512_cvtepu8_epi16(half);
    if (to == 4) return (bytes)(from == 1 ? _mm512_cvtepu8_epi32(low) : _mm512_cvtepu16_epi32(half));
    return (bytes)(from == 1   ? _mm512_cvtepu8_epi64(low)
                   : from == 2 ? _mm512_cvtepu16_epi64(low)
                               : _mm512_cvtepu32_epi64(half));
}

BO_INLINE bytes narrow_lanes(bytes value, const int from, const int to)
{
    if (from == to) return value;
    __m512i wide = (__m512i)value;
    if (from == 2) return (bytes)_mm512_castsi256_si512(_mm512_cvtepi16_epi8(wide));
    if (from == 4 && to == 2) return (bytes)_mm512_castsi256_si512(_mm512_cvtepi32_epi16(wide));
    if (to == 4) return (bytes)_mm512_castsi256_si512(_mm512_cvtepi64_epi32(wide));
    return (bytes)_mm512_castsi128_si512(from == 4 ? _mm512_cvtepi32_epi8(wide)
                                         : to == 2 ? _mm512_cvtepi64_epi16(wide)
                                                   : _mm512_cvtepi64_epi8(wide));
}

#if defined(BO_DTYPE_float16)
#define from_float16 from_float16
BO_INLINE vec from_float16(bytes stored) { return _mm512_cvtph_ps(_mm512_castsi512_si256((__m512i)stored)); }

BO_INLINE bytes to_float16(vec value)
{
    return (bytes)_mm512_castsi256_si512(_mm512_maskz_cvtps_ph(0xffff, value, _MM_FROUND_TO_NEAREST_INT));
}
#elif defined(BO_DTYPE_bfloat16)
#define round_pairs round_pairs
BO_INLINE vec_u16 round_pairs(vec evens, vec odds)
{
    const __m512i swap = _mm512_set4_epi32(0x0d0c0f0e, 0x09080b0a, 0x05040706, 0x01000302);
    const __mmask64 low_halves = 0x3333333333333333;
    const vec_u16 upper = (vec_u16)_mm512_mask_shuffle_epi8((__m512i)odds, low_halves, (__m512i)evens, swap);
    const __m512i lower = _mm512_mask_shuffle_epi8((__m512i)evens, ~low_halves, (__m512i)odds, swap);
    /* A half rounds down if `upper` is even. */
    return upper + ((vec_u16)_mm512_subs_epu16(lower, (__m512i)(~upper & 1)) >> 15);
}
#endif

#define mask mask
typedef BY_WIDTH(__mmask16, __mmask8) mask;

BO_INLINE mask int_less(ivec a, ivec b) { return INT_MASK_OP(_mm512_cmplt)((__m512i)a, (__m512i)b); }
BO_INLINE mask int_equal(ivec a, ivec b) { return INT_MASK_OP(_mm512_cmpeq)((__m512i)a, (__m512i)b); }
BO_INLINE bool any(mask where) { return where != 0; }
BO_INLINE uint64_t mask_bits(mask where) { return where; }

#define int_select int_select
BO_INLINE ivec int_select(mask where, ivec chosen, ivec other)
{
    return (ivec)INT_OP(_mm512_mask_blend)(where, (__m512i)other, (__m512i)chosen);
}

BO_INLINE vec zero_unless(mask where, vec value)
{
    return (vec)INT_OP(_mm512_maskz_mov)(where, (__m512i)value);
}

#define hasty_maximum hasty_maximum
#define maximum maximum
#if IS_FLOAT
BO_INLINE mask less(vec a, vec b) { return FLOAT_MASK_OP(_mm512_cmp)(a, b, _CMP_LT_OQ); }
BO_INLINE mask equal(vec a, vec b) { return FLOAT_MASK_OP(_mm512_cmp)(a, b, _CMP_EQ_OQ); }
BO_INLINE mask either_is_nan(vec a, vec b) { return FLOAT_MASK_OP(_mm512_cmp)(a, b, _CMP_UNORD_Q); }

BO_INLINE mask beats(vec later, vec best)
{
    return FLOAT_MASK_OP(_mm512_mask_cmp)(equal(best, best), later, best, _CMP_NLE_UQ);
}

/* The instruction returns its second operand on a NaN. */
BO_INLINE vec hasty_maximum(vec best, vec later) { return FLOAT_OP(_mm512_max)(later, best); }

BO_INLINE vec maximum(vec best, vec later)
{
    return FLOAT_OP(_mm512_mask_max)(later, equal(later, later), later, best);
}

#define greater_number greater_number
BO_INLINE vec greater_number(vec best, vec later)
{
    return FLOAT_OP(_mm512_mask_max)(later, equal(best, best), later, best);
}

#define multiply_add multiply_add
BO_INLINE vec multiply_add(vec a, vec b, vec c) { return FLOAT_OP(_mm512_fmadd)(a, b, c); }

#define square_root square_root
BO_INLINE vec square_root(vec value) { return FLOAT_OP(_mm512_sqrt)(value); }
#else
BO_INLINE mask less(vec a, vec b) { return int_less(a, b); }
BO_INLINE mask equal(vec a, vec b) { return int_equal(a, b); }
BO_INLINE mask either_is_nan(vec a BO_UNUSED, vec b BO_UNUSED) { return 0; }
BO_INLINE mask beats(vec later, vec best) { return less(best, later); }
BO_INLINE vec maximum(vec best, vec later) { return (vec)INT_OP(_mm512_max)((__m512i)best, (__m512i)later); }
BO_INLINE vec hasty_maximum(vec best, vec later) { return maximum(best, later); }
#endif

#define double_roots double_roots
BO_INLINE vec_f64 double_roots(vec_f64 values) { return _mm512_sqrt_pd(values); }

#define narrow_maximum narrow_maximum
BO_INLINE bytes narrow_maximum(bytes a, bytes b, const int size)
{
    if (size == 1) return (bytes)_mm512_max_epu8((__m512i)a, (__m512i)b);
    return (bytes)_mm512_max_epu16((__m512i)a, (__m512i)b);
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
    (bytes)(is_high ? _mm512_unpackhi_epi##bits((__m512i)a, (__m512i)b) \
                    : _mm512_unpacklo_epi##bits((__m512i)a, (__m512i)b))
    return size == 1 ? UNPACK(8) : size == 2 ? UNPACK(16) : size == 4 ? UNPACK(32) : UNPACK(64);
#undef UNPACK
}

#define multiply_high multiply_high
BO_INLINE vec_u16 multiply_high(vec_u16 a, vec_u16 b)
{
    return (vec_u16)_mm512_mulhi_epu16((__m512i)a, (__m512i)b);
}

#define unzip unzip
BO_INLINE bytes unzip(bytes a, bytes b, const int size, const bool is_odd)
{
    const vec_u32 words =
        2 * (vec_u32){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15} + (uint32_t)is_odd;
    const vec_u64 longs = 2 * (vec_u64){0, 1, 2, 3, 4, 5, 6, 7} + (uint64_t)is_odd;
    if (size == 8) return (bytes)_mm512_permutex2var_epi64((__m512i)a, (__m512i)longs, (__m512i)b);
    if (size == 4) return (bytes)_mm512_permutex2var_epi32((__m512i)a, (__m512i)words, (__m512i)b);
    const uint32_t evens = size == 1 ? 0x00ff00ff : 0xffff;
    const __m512i low = (__m512i)((vec_u32)a >> 8 * size * is_odd & evens),
                  high = (__m512i)((vec_u32)b >> 8 * size * is_odd & evens);
    const __m512i packed = size == 1 ? _mm512_packus_epi16(low, high) : _mm512_packus_epi32(low, high);
    const vec_u64 order = {0, 2, 4, 6, 1, 3, 5, 7};
    return (bytes)_mm512_permutexvar_epi64((__m512i)order, packed);
}

#define load_pieces load_pieces
BO_INLINE bytes load_pieces(const char *base, const int64_t *offsets)
{
    __m512i all = (__m512i)load_low(base + offsets[0], 16);
    all = _mm512_inserti32x4(all, _mm_loadu_si128((const void *)(base + offsets[1])), 1);
    all = _mm512_inserti32x4(all, _mm_loadu_si128((const void *)(base + offsets[2])), 2);
    return (bytes)_mm512_inserti32x4(all, _mm_loadu_si128((const void *)(base + offsets[3])), 3);
}

BO_INLINE vec every_other_piece(vec a, vec b, const bool is_odd)
{
    if (is_odd) return (vec)_mm512_shuffle_i32x4((__m512i)a, (__m512i)b, 0xdd);
    return (vec)_mm512_shuffle_i32x4((__m512i)a, (__m512i)b, 0x88);
}

#define permute permute
BO_INLINE vec permute(vec low, vec high, ivec index)
{
    return (vec)INT_OP(_mm512_permutex2var)((__m512i)low, (__m512i)index, (__m512i)high);
}

/* Compressing straight into memory is very slow on AMD's cores. */
#define store_compressed store_compressed
BO_INLINE void store_compressed(void *dst, vec value, uint64_t bits)
{
    store_low(dst, (bytes)INT_OP(_mm512_maskz_compress)((mask)bits, (__m512i)value), VECTOR_BYTES);
}

BO_INLINE mask mask_from_bits(const uint8_t *bits, int64_t index)
{
    mask where;
    memcpy(&where, bits + index * (int64_t)sizeof where, sizeof where);
    return where;
}

BO_INLINE vec_u16 keep_halves(vec_u16 value, const uint8_t *bits)
{
    return (vec_u16)_mm512_maskz_mov_epi16((uint32_t)load_word(bits, 4), (__m512i)value);
}

BO_INLINE bytes bytes_from_bits(const uint8_t *bits)
{
    return (bytes)_mm512_maskz_set1_epi8(load_word(bits, 8), 1);
}

#define nonzero_bytes nonzero_bytes
BO_INLINE uint64_t nonzero_bytes(bytes value)
{
    return _mm512_test_epi8_mask((__m512i)value, (__m512i)value);
}

#define multiply_low multiply_low
BO_INLINE vec_u64 multiply_low(vec_u64 words, uint32_t factor)
{
    return (vec_u64)_mm512_mul_epu32((__m512i)words, _mm512_set1_epi64(factor));
}

#define swap_halves swap_halves
BO_INLINE vec_u64 swap_halves(vec_u64 words)
{
    return (vec_u64)_mm512_shuffle_epi32((__m512i)words, _MM_PERM_CDAB);
}

/* The last round leaves both words side by side in `pair[0]`. */
#define half_round half_round
BO_INLINE void half_round(vec_u64 words, uint32_t factor, vec_u64 other, const vec_u64 *keys, const int round,
                          vec_u64 pair[2])
{
    pair[1] = multiply_low(words, factor);
    const __m512i upper = (__m512i)swap_halves(pair[1]), key = (__m512i)keys[round];
    pair[0] = (vec_u64)(round == PHILOX_ROUNDS - 1
                            ? _mm512_mask_ternarylogic_epi32(upper, 0x5555, (__m512i)other, key, 0x96)
                            : _mm512_ternarylogic_epi64(upper, (__m512i)other, key, 0x96));
}

#define join_words join_words
BO_INLINE void join_words(const vec_u64 words[4], vec_u16 draws[2])
{
    const __m512i first = _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11);
    const __m512i second = _mm512_setr_epi64(4, 12, 5, 13, 6, 14, 7, 15);
    draws[0] = (vec_u16)_mm512_permutex2var_epi64((__m512i)words[0], first, (__m512i)words[2]);
    draws[1] = (vec_u16)_mm512_permutex2var_epi64((__m512i)words[0], second, (__m512i)words[2]);
}

#define draws_above draws_above
BO_INLINE void draws_above(const vec_u16 draws[2], vec_u16 limit, uint8_t *bits)
{
    for (int half = 0; half < 2; half++) {
        __mmask32 above = _mm512_cmpge_epu16_mask((__m512i)draws[half], (__m512i)limit);
        memcpy(bits + 4 * half, &above, 4);
    }
}

#define any_tie any_tie
BO_INLINE bool any_tie(vec_u16 draws[][2], const int sets, vec_u16 limit)
{
    __mmask32 differs[2] = {~0u, ~0u};
    BO_UNROLL
    for (int i = 0; i < 2 * sets; i++)
        differs[i % 2] =
            _mm512_mask_cmpneq_epu16_mask(differs[i % 2], (__m512i)draws[i / 2][i % 2], (__m512i)limit);
    return (differs[0] & differs[1]) != ~0u;
}

#endif
