/* Moves between arrays of the storage type and vectors of the compute type. */
#ifndef BO_SIMD_ELEMENTS_H
#define BO_SIMD_ELEMENTS_H

#include "lanes.h"

#if defined(BO_DTYPE_float16) && BO_AVX512

BO_INLINE vec decode(bytes stored) { return _mm512_cvtph_ps(_mm512_castsi512_si256((__m512i)stored)); }
BO_INLINE bytes encode(vec value)
{
    return (bytes)_mm512_castsi256_si512(_mm512_maskz_cvtps_ph(0xffff, value, _MM_FROUND_TO_NEAREST_INT));
}

#elif defined(BO_DTYPE_float16) && BO_AVX2

BO_INLINE vec decode(bytes stored) { return _mm256_cvtph_ps(_mm256_castsi256_si128((__m256i)stored)); }
BO_INLINE bytes encode(vec value)
{
    return (bytes)_mm256_castsi128_si256(_mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT));
}

#elif defined(BO_DTYPE_float16) && BO_NEON

BO_INLINE vec decode(bytes stored) { return (vec)vcvt_f32_f16(vget_low_f16((float16x8_t)stored)); }
BO_INLINE bytes encode(vec value)
{
    float16x4_t halves = vcvt_f16_f32((float32x4_t)value);
    return (bytes)vcombine_f16(halves, halves);
}

#elif defined(BO_DTYPE_float16)

enum { EXPONENT_GAP = (127 - 15) << 23 };

BO_INLINE vec decode(bytes stored)
{
    uvec half = (uvec)widen_lanes(stored, 2, 4);
    ivec size = (ivec)(half & 0x7fff);
    ivec normal = (size << 13) + EXPONENT_GAP + ((size >= 0x7c00) & EXPONENT_GAP);
    vec subnormal = __builtin_convertvector(size, vec) * 0x1p-24f;
    return (vec)((uvec)int_select(size < 0x400, (ivec)subnormal, normal) | (half & 0x8000) << 16);
}

BO_INLINE bytes encode(vec value)
{
    ivec size = (ivec)value & INT32_MAX;
    ivec half = (ivec)((uvec)size - EXPONENT_GAP + 0xfff + ((uvec)size >> 13 & 1)) >> 13;
    /* Floats near 0.5 are 2**-24 apart, as subnormal halves are, so the addition rounds for us. */
    ivec subnormal = (ivec)((vec)size + 0.5f) - (ivec)splat(0.5f);
    half = int_select(size < (ivec)splat(0x1p-14f), subnormal, half);
    half = int_select(half > 0x7c00, 0x7c00 | ((size > 0x7f800000) & 0x200), half);
    return narrow_lanes((bytes)((uvec)half | ((uvec)value >> 16 & 0x8000)), 4, 2);
}

#elif defined(BO_DTYPE_bfloat16)

BO_INLINE vec decode(bytes stored) { return (vec)((uvec)widen_lanes(stored, 2, 4) << 16); }

/* Arithmetic on bfloat16 values yields only NaNs whose low half is 0, and those round to
   themselves. The all-ones NaN of maximum() does not: see encode_exact. */
BO_INLINE uvec round_to_upper_half(vec value) { return (uvec)value + 0x7fff + ((uvec)value >> 16 & 1); }
BO_INLINE bytes encode(vec value) { return narrow_lanes((bytes)(round_to_upper_half(value) >> 16), 4, 2); }

#else

BO_INLINE vec decode(bytes stored) { return (vec)widen_lanes(stored, ELEMENT_BYTES, REAL_BYTES); }
BO_INLINE bytes encode(vec value) { return narrow_lanes((bytes)value, REAL_BYTES, ELEMENT_BYTES); }

#endif

/* For a value that needs no rounding, such as a maximum. */
BO_INLINE bytes encode_exact(vec value)
{
#if defined(BO_DTYPE_bfloat16)
    return narrow_lanes((bytes)((uvec)value >> 16), 4, 2);
#else
    return encode(value);
#endif
}

/* Flips the bits that make an integer type order as `real` does. It is its own inverse. */
BO_INLINE vec reorder(vec value, uint64_t flip)
{
    return IS_FLOAT ? value : (vec)((uvec)value ^ (lane_uint)flip);
}

/* `lanes` is 1 to LANES in the functions below, and only so many elements are touched. */
BO_INLINE bytes load_lanes(const void *src, int64_t lanes, const int size)
{
    return lanes == LANES ? load_low(src, LANES * size) : load_some(src, lanes * size);
}

BO_INLINE void store_lanes(void *dst, bytes value, int64_t lanes, const int size)
{
    if (lanes == LANES) store_low(dst, value, LANES * size);
    else store_some(dst, value, lanes * size);
}

BO_INLINE vec load(const element *src, int64_t lanes)
{
    return decode(load_lanes(src, lanes, ELEMENT_BYTES));
}
BO_INLINE vec load_reals(const real *src) { return (vec)load_low(src, VECTOR_BYTES); }
BO_INLINE ivec load_ints(const lane_int *src) { return (ivec)load_low(src, VECTOR_BYTES); }
BO_INLINE void store_reals(real *dst, vec value) { store_low(dst, (bytes)value, VECTOR_BYTES); }
BO_INLINE void store_ints(lane_int *dst, ivec value) { store_low(dst, (bytes)value, VECTOR_BYTES); }

BO_INLINE void store(element *dst, vec value, int64_t lanes)
{
    store_lanes(dst, encode(value), lanes, ELEMENT_BYTES);
}

/* The items of `size` bytes at base[index[i]], packed as load_lanes would give them. */
BO_INLINE bytes gather(const void *base, ivec index, const int size)
{
#if BO_AVX512 && IS_64_BIT
    if (size == 8) return (bytes)_mm512_i64gather_epi64((__m512i)index, base, 8);
#elif BO_AVX512
    if (size == 4) return (bytes)_mm512_i32gather_epi32((__m512i)index, base, 4);
#endif
    uvec items = {0};
    BO_UNROLL
    for (int i = 0; i < LANES; i++) {
        lane_uint item = 0;
        memcpy(&item, (const char *)base + (int64_t)index[i] * size, size);
        items[i] = item;
    }
    return narrow_lanes((bytes)items, REAL_BYTES, size);
}

#endif
