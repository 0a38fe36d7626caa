/* Included ahead of every source, this makes the AVX-512 kernels run on an AVX2 CPU. */
#ifndef AVX512_EMULATION_H
#define AVX512_EMULATION_H

#define __builtin_cpu_supports(feature) \
    (__builtin_strncmp(feature, "avx512", 6) == 0 || __builtin_cpu_supports(feature))

#ifdef BO_TARGET_avx512

#include <immintrin.h>
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#include <string.h>

/* The rest is what SIMDe 0.7 lacks, as Intel's Intrinsics Guide defines it. */
#define EMULATED static inline __attribute__((unused))
#define LANES_OF(type, count) type __attribute__((vector_size(sizeof(type) * (count))))

/* Converts the low lanes by zero extension or truncation. The rest of the result is 0. */
#define CONVERSION(name, result, to, argument, from, count)                                  \
    EMULATED result name(argument a)                                                         \
    {                                                                                        \
        LANES_OF(from, count) lanes;                                                         \
        memcpy(&lanes, &a, sizeof lanes);                                                    \
        LANES_OF(to, count) converted = __builtin_convertvector(lanes, LANES_OF(to, count)); \
        result r = {0};                                                                      \
        memcpy(&r, &converted, sizeof converted);                                            \
        return r;                                                                            \
    }

CONVERSION(emulated_cvtepu8_epi16, __m512i, uint16_t, __m256i, uint8_t, 32)
CONVERSION(emulated_cvtepi16_epi8, __m256i, uint8_t, __m512i, uint16_t, 32)
CONVERSION(emulated_cvtepu8_epi32, __m512i, uint32_t, __m128i, uint8_t, 16)
CONVERSION(emulated_cvtepu16_epi32, __m512i, uint32_t, __m256i, uint16_t, 16)
CONVERSION(emulated_cvtepu8_epi64, __m512i, uint64_t, __m128i, uint8_t, 8)
CONVERSION(emulated_cvtepu16_epi64, __m512i, uint64_t, __m128i, uint16_t, 8)
CONVERSION(emulated_cvtepu32_epi64, __m512i, uint64_t, __m256i, uint32_t, 8)
CONVERSION(emulated_cvtepi32_epi8, __m128i, uint8_t, __m512i, uint32_t, 16)
CONVERSION(emulated_cvtepi32_epi16, __m256i, uint16_t, __m512i, uint32_t, 16)
CONVERSION(emulated_cvtepi64_epi8, __m128i, uint8_t, __m512i, uint64_t, 8)
CONVERSION(emulated_cvtepi64_epi16, __m128i, uint16_t, __m512i, uint64_t, 8)

typedef union {
    __m512 whole;
    __m256 halves[2];
} float_halves;

EMULATED __m512 emulated_cvtph_ps(__m256i a)
{
    float_halves r = {.halves = {_mm256_cvtph_ps(_mm256_extracti128_si256(a, 0)),
                                 _mm256_cvtph_ps(_mm256_extracti128_si256(a, 1))}};
    return r.whole;
}

EMULATED __m256i emulated_maskz_cvtps_ph(__mmask16 k, __m512 a, int rounding)
{
    if (rounding != _MM_FROUND_TO_NEAREST_INT) __builtin_trap();
    float_halves kept = {simde_mm512_maskz_mov_ps(k, a)};
    return _mm256_set_m128i(_mm256_cvtps_ph(kept.halves[1], _MM_FROUND_TO_NEAREST_INT),
                            _mm256_cvtps_ph(kept.halves[0], _MM_FROUND_TO_NEAREST_INT));
}

/* Out of line, as unrolled copies of these loops would take minutes to compile. */
#define EMULATED_LOOP static __attribute__((noinline, unused))

EMULATED_LOOP void copy_masked_bytes(void *dst, const void *src, uint64_t k)
{
    for (int i = 0; i < 64; i++)
        if (k >> i & 1) ((uint8_t *)dst)[i] = ((const uint8_t *)src)[i];
}

EMULATED __m512i emulated_maskz_loadu_epi8(uint64_t k, const void *src)
{
    __m512i r = {0};
    copy_masked_bytes(&r, src, k);
    return r;
}

EMULATED void emulated_mask_storeu_epi8(void *dst, uint64_t k, __m512i a) { copy_masked_bytes(dst, &a, k); }

#define GATHER(name, type, count)                                                                       \
    EMULATED_LOOP __m512i name(__m512i index, const void *base, int64_t scale)                          \
    {                                                                                                   \
        LANES_OF(type, count) r = {0};                                                                  \
        for (int i = 0; i < count; i++) {                                                               \
            type item;                                                                                  \
            memcpy(&item, (const char *)base + ((LANES_OF(type, count))index)[i] * scale, sizeof item); \
            r[i] = item;                                                                                \
        }                                                                                               \
        return (__m512i)r;                                                                              \
    }

GATHER(emulated_i32gather_epi32, int32_t, 16)
GATHER(emulated_i64gather_epi64, int64_t, 8)

EMULATED __m512i emulated_shuffle_epi32(__m512i a, int control)
{
    LANES_OF(uint32_t, 16) words = (LANES_OF(uint32_t, 16))a, r = {0};
    for (int i = 0; i < 16; i++) r[i] = words[i / 4 * 4 + (control >> 2 * (i % 4) & 3)];
    return (__m512i)r;
}

EMULATED __mmask32 emulated_mask_cmpneq_epu16_mask(__mmask32 k, __m512i a, __m512i b)
{
    return k & ~(simde_mm512_cmpge_epu16_mask(a, b) & simde_mm512_cmpge_epu16_mask(b, a));
}

EMULATED __m512i emulated_mulhi_epu16(__m512i a, __m512i b)
{
    LANES_OF(uint16_t, 32) product = (LANES_OF(uint16_t, 32))a, other = (LANES_OF(uint16_t, 32))b;
    for (int i = 0; i < 32; i++) product[i] = (uint16_t)((uint32_t)product[i] * other[i] >> 16);
    return (__m512i)product;
}

/* The compiler's own header defines these as macros. */
#undef _mm512_cvtph_ps
#undef _mm512_maskz_cvtps_ph
#undef _mm512_i32gather_epi32
#undef _mm512_i64gather_epi64
#undef _mm512_shuffle_epi32
#undef _mm512_mask_cmpneq_epu16_mask
#undef _mm512_cmplt_epi32_mask
#undef _mm512_cmplt_epi64_mask
#undef _mm512_mask_cmp_ps_mask
#undef _mm512_mask_cmp_pd_mask

#define _mm512_mulhi_epu16 emulated_mulhi_epu16
#define _mm512_stream_si512 simde_mm512_store_si512
#undef _mm512_cvtepi16_epi8
#define _mm512_cvtepi16_epi8 emulated_cvtepi16_epi8
#define _mm512_cvtepu8_epi16 emulated_cvtepu8_epi16
#define _mm512_cvtepu8_epi32 emulated_cvtepu8_epi32
#define _mm512_cvtepu16_epi32 emulated_cvtepu16_epi32
#define _mm512_cvtepu8_epi64 emulated_cvtepu8_epi64
#define _mm512_cvtepu16_epi64 emulated_cvtepu16_epi64
#define _mm512_cvtepu32_epi64 emulated_cvtepu32_epi64
#define _mm512_cvtepi32_epi8 emulated_cvtepi32_epi8
#define _mm512_cvtepi32_epi16 emulated_cvtepi32_epi16
#define _mm512_cvtepi64_epi8 emulated_cvtepi64_epi8
#define _mm512_cvtepi64_epi16 emulated_cvtepi64_epi16
#define _mm512_cvtph_ps emulated_cvtph_ps
#define _mm512_maskz_cvtps_ph emulated_maskz_cvtps_ph
#define _mm512_maskz_loadu_epi8 emulated_maskz_loadu_epi8
#define _mm512_mask_storeu_epi8 emulated_mask_storeu_epi8
#define _mm512_i32gather_epi32 emulated_i32gather_epi32
#define _mm512_i64gather_epi64 emulated_i64gather_epi64
#define _mm512_shuffle_epi32 emulated_shuffle_epi32
#define _mm512_mask_cmpneq_epu16_mask emulated_mask_cmpneq_epu16_mask
#define _mm512_cmplt_epi32_mask(a, b) simde_mm512_cmpgt_epi32_mask(b, a)
#define _mm512_cmplt_epi64_mask(a, b) simde_mm512_cmpgt_epi64_mask(b, a)
#define _mm512_mask_cmp_ps_mask(k, a, b, test) ((k) & simde_mm512_cmp_ps_mask(a, b, test))
#define _mm512_mask_cmp_pd_mask(k, a, b, test) ((k) & simde_mm512_cmp_pd_mask(a, b, test))

#endif
#endif
