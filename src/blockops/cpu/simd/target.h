/* The instruction set of this translation unit, and its untyped vectors. */
#ifndef BO_SIMD_TARGET_H
#define BO_SIMD_TARGET_H

#include "../common.h"

#if defined(BO_ISA_avx512)
#include <immintrin.h>
#define BO_AVX512 1
#define VECTOR_BYTES 64
#elif defined(BO_ISA_avx2)
#include <immintrin.h>
#define BO_AVX2 1
#define VECTOR_BYTES 32
#elif defined(__x86_64__)
#include <emmintrin.h>
#define BO_SSE2 1
#define VECTOR_BYTES 16
#elif defined(__aarch64__)
#include <arm_neon.h>
#define BO_NEON 1
#define VECTOR_BYTES 16
#else
#error "blockops supports x86-64 and AArch64"
#endif

#define VECTOR_OF(type) type __attribute__((vector_size(VECTOR_BYTES)))

typedef VECTOR_OF(uint8_t) bytes;
typedef VECTOR_OF(uint16_t) vec_u16;
typedef VECTOR_OF(uint32_t) vec_u32;
typedef VECTOR_OF(uint64_t) vec_u64;

/* Two overlapping moves copy any length from `size` to twice `size`. */
BO_INLINE void copy_ends(uint8_t *dst, const uint8_t *src, int64_t count, const int size)
{
    memcpy(dst, src, size);
    int64_t rest = count - size;
    __asm__("" : "+r"(rest)); /* or GCC warns of ranges that the caller's test rules out */
    memcpy(dst + rest, src + rest, size);
}

BO_INLINE void copy_short(void *dst, const void *src, int64_t count)
{
    if (VECTOR_BYTES > 16 && count >= 16) copy_ends(dst, src, count, 16);
    else if (count >= 8) copy_ends(dst, src, count, 8);
    else if (count >= 4) copy_ends(dst, src, count, 4);
    else if (count >= 2) copy_ends(dst, src, count, 2);
    else if (count == 1) memcpy(dst, src, 1);
}

/* Reads a constant number of bytes into the low end of a vector. The rest is unspecified. */
BO_INLINE bytes load_low(const void *src, const int count)
{
    if (count == VECTOR_BYTES) {
        bytes all;
        memcpy(&all, src, VECTOR_BYTES);
        return all;
    }
    uint64_t word = 0;
    if (count <= 8) memcpy(&word, src, count);
#if BO_AVX512
    if (count == 32) return (bytes)_mm512_castsi256_si512(_mm256_loadu_si256(src));
    return (bytes)_mm512_castsi128_si512(count == 16 ? _mm_loadu_si128(src)
                                                     : _mm_cvtsi64_si128((int64_t)word));
#elif BO_AVX2
    return (bytes)_mm256_castsi128_si256(count == 16 ? _mm_loadu_si128(src)
                                                     : _mm_cvtsi64_si128((int64_t)word));
#else
    return (bytes)(vec_u64){word, 0};
#endif
}

BO_INLINE void store_low(void *dst, bytes value, const int count) { memcpy(dst, &value, count); }

/* Writes an aligned vector past the cache. Other threads may see it only after finish_streaming(). */
BO_INLINE void store_streaming(void *dst, bytes value)
{
#if BO_AVX512
    _mm512_stream_si512(dst, (__m512i)value);
#elif BO_AVX2
    _mm256_stream_si256(dst, (__m256i)value);
#elif BO_SSE2
    _mm_stream_si128(dst, (__m128i)value);
#else
    store_low(dst, value, VECTOR_BYTES); /* Arm cores detect such a run of stores themselves */
#endif
}

BO_INLINE void finish_streaming(void)
{
#if !BO_NEON
    _mm_sfence();
#endif
}

/* Reads `count` bytes, 1 to VECTOR_BYTES, and touches no others. The rest of the vector is 0. */
BO_INLINE bytes load_some(const void *src, int64_t count)
{
#if BO_AVX512
    return (bytes)_mm512_maskz_loadu_epi8(~0ull >> (64 - count), src);
#else
    bytes value = {0};
    copy_short(&value, src, count);
    return value;
#endif
}

BO_INLINE void store_some(void *dst, bytes value, int64_t count)
{
#if BO_AVX512
    _mm512_mask_storeu_epi8(dst, ~0ull >> (64 - count), (__m512i)value);
#else
    copy_short(dst, &value, count);
#endif
}

/* Zero-extends the low lanes from `from` bytes each to `to` bytes (4 or 8). */
BO_INLINE bytes widen_lanes(bytes value, const int from, const int to)
{
    if (from == to) return value;
#if BO_AVX512
    __m128i low = _mm512_castsi512_si128((__m512i)value);
    __m256i half = _mm512_castsi512_si256((__m512i)value);
    if (to == 4) return (bytes)(from == 1 ? _mm512_cvtepu8_epi32(low) : _mm512_cvtepu16_epi32(half));
    return (bytes)(from == 1   ? _mm512_cvtepu8_epi64(low)
                   : from == 2 ? _mm512_cvtepu16_epi64(low)
                               : _mm512_cvtepu32_epi64(half));
#elif BO_AVX2
    __m128i low = _mm256_castsi256_si128((__m256i)value);
    if (to == 4) return (bytes)(from == 1 ? _mm256_cvtepu8_epi32(low) : _mm256_cvtepu16_epi32(low));
    return (bytes)(from == 1   ? _mm256_cvtepu8_epi64(low)
                   : from == 2 ? _mm256_cvtepu16_epi64(low)
                               : _mm256_cvtepu32_epi64(low));
#elif BO_SSE2
    __m128i wide = (__m128i)value, zero = _mm_setzero_si128();
    if (from == 1) wide = _mm_unpacklo_epi8(wide, zero);
    if (from <= 2) wide = _mm_unpacklo_epi16(wide, zero);
    return (bytes)(to == 8 ? _mm_unpacklo_epi32(wide, zero) : wide);
#else
    if (from == 1) value = (bytes)vmovl_u8(vget_low_u8((uint8x16_t)value));
    if (from <= 2) value = (bytes)vmovl_u16(vget_low_u16((uint16x8_t)value));
    return to == 8 ? (bytes)vmovl_u32(vget_low_u32((uint32x4_t)value)) : value;
#endif
}

/* The inverse of widen_lanes. Lanes that do not fit give unspecified values. */
BO_INLINE bytes narrow_lanes(bytes value, const int from, const int to)
{
    if (from == to) return value;
#if BO_AVX512
    __m512i wide = (__m512i)value;
    if (from == 4 && to == 2) return (bytes)_mm512_castsi256_si512(_mm512_cvtepi32_epi16(wide));
    if (to == 4) return (bytes)_mm512_castsi256_si512(_mm512_cvtepi64_epi32(wide));
    return (bytes)_mm512_castsi128_si512(from == 4 ? _mm512_cvtepi32_epi8(wide)
                                         : to == 2 ? _mm512_cvtepi64_epi16(wide)
                                                   : _mm512_cvtepi64_epi8(wide));
#elif BO_AVX2
    __m256i wide = (__m256i)value;
    if (from == 8) wide = _mm256_permutevar8x32_epi32(wide, _mm256_setr_epi32(0, 2, 4, 6, 0, 2, 4, 6));
    if (to == 4) return (bytes)wide;
    __m128i low = _mm256_castsi256_si128(wide);
    low = _mm_packus_epi32(low, from == 8 ? low : _mm256_extracti128_si256(wide, 1));
    return (bytes)_mm256_castsi128_si256(to == 1 ? _mm_packus_epi16(low, low) : low);
#elif BO_SSE2
    __m128i low = from == 8 ? _mm_shuffle_epi32((__m128i)value, 0x88) : (__m128i)value;
    /* SSE2 packs 32 bits with signed saturation only, so extend the sign first. */
    if (to == 2) low = _mm_srai_epi32(_mm_slli_epi32(low, 16), 16);
    if (to <= 2) low = _mm_packs_epi32(low, low);
    return (bytes)(to == 1 ? _mm_packus_epi16(low, low) : low);
#else
    if (from == 8) value = (bytes)vuzp1q_u32((uint32x4_t)value, (uint32x4_t)value);
    if (to <= 2) value = (bytes)vuzp1q_u16((uint16x8_t)value, (uint16x8_t)value);
    return to == 1 ? (bytes)vuzp1q_u8((uint8x16_t)value, (uint8x16_t)value) : value;
#endif
}

/* One bit for each byte that is not 0. */
BO_INLINE uint64_t nonzero_bytes(bytes value)
{
#if BO_AVX512
    return _mm512_test_epi8_mask((__m512i)value, (__m512i)value);
#elif BO_AVX2
    return ~(uint32_t)_mm256_movemask_epi8((__m256i)(value == 0));
#elif BO_SSE2
    return (uint16_t)~_mm_movemask_epi8((__m128i)(value == 0));
#else
    const uint8x16_t places = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    uint8x16_t bits = vandq_u8(vtstq_u8((uint8x16_t)value, (uint8x16_t)value), places);
    return vaddv_u8(vget_low_u8(bits)) | (uint64_t)vaddv_u8(vget_high_u8(bits)) << 8;
#endif
}

/* Zeroes each 16-bit lane whose bit is clear. */
BO_INLINE vec_u16 keep_halves(vec_u16 value, const uint8_t *bits)
{
    uint32_t word = 0;
    memcpy(&word, bits, VECTOR_BYTES / 16);
#if BO_AVX512
    return (vec_u16)_mm512_maskz_mov_epi16(word, (__m512i)value);
#else
    static const uint16_t each[16] = {1,   2,   4,    8,    16,   32,   64,    128,
                                      256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
    const vec_u16 places = (vec_u16)load_low(each, VECTOR_BYTES);
    return value & (vec_u16)((places & (uint16_t)word) == places);
#endif
}

/* A byte of 0 or 1 for each of the first VECTOR_BYTES bits. */
BO_INLINE bytes bytes_from_bits(const uint8_t *bits)
{
#if BO_AVX512
    uint64_t word;
    memcpy(&word, bits, 8);
    return (bytes)_mm512_maskz_set1_epi8(word, 1);
#else
    vec_u64 repeated = {0};
    BO_UNROLL
    for (int i = 0; i < VECTOR_BYTES / 8; i++) repeated[i] = bits[i] * 0x0101010101010101u;
    return (bytes)((bytes)(repeated & 0x8040201008040201u) != 0) & 1;
#endif
}

#endif
