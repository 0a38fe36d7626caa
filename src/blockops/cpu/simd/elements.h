/* Moves between arrays of the storage type and vectors of the compute type. */
#ifndef BO_SIMD_ELEMENTS_H
#define BO_SIMD_ELEMENTS_H

#include "simd/simd.h"

#if defined(BO_DTYPE_float16)

BO_INLINE vec decode(bytes stored) { return from_float16(stored); }
BO_INLINE bytes encode(vec value) { return to_float16(value); }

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

#if IS_FLOAT
/* Rounding could carry out of a NaN's payload. */
BO_INLINE vec with_plain_nans(vec value)
{
    return choose(equal(value, value), value, splat((real)__builtin_nan("")));
}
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

/* As load_some and store_some, but for a constant half or quarter of a vector, which needs no mask. */
#define IS_FIXED_PART(count) \
    (__builtin_constant_p(count) && ((count) == 16 || (count) == 32) && (count) <= VECTOR_BYTES)
BO_INLINE bytes load_part(const void *src, int64_t count)
{
    return IS_FIXED_PART(count) ? load_low(src, (int)count) : load_some(src, count);
}
BO_INLINE void store_part(void *dst, bytes value, int64_t count)
{
    if (IS_FIXED_PART(count)) store_low(dst, value, (int)count);
    else store_some(dst, value, count);
}

/* `lanes` is 1 to LANES in the functions below, and only so many elements are touched. */
BO_INLINE bytes load_lanes(const void *src, int64_t lanes, const int size)
{
    return lanes == LANES ? load_low(src, LANES * size) : load_part(src, lanes * size);
}

BO_INLINE void store_lanes(void *dst, bytes value, int64_t lanes, const int size)
{
    if (lanes == LANES) store_low(dst, value, LANES * size);
    else store_part(dst, value, lanes * size);
}

/* With a cast from another type of vector, GCC may pass the value through the stack. */
BO_INLINE vec load_reals(const real *src)
{
    typedef vec unaligned __attribute__((aligned(1)));
    return *(const unaligned *)src;
}

BO_INLINE vec load(const element *src, int64_t lanes)
{
    if (ELEMENT_BYTES == REAL_BYTES && lanes == LANES) return load_reals((const real *)src);
    return decode(load_lanes(src, lanes, ELEMENT_BYTES));
}

BO_INLINE ivec load_ints(const lane_int *src) { return (ivec)load_low(src, VECTOR_BYTES); }
BO_INLINE void store_reals(real *dst, vec value) { store_low(dst, (bytes)value, VECTOR_BYTES); }
BO_INLINE void store_ints(lane_int *dst, ivec value) { store_low(dst, (bytes)value, VECTOR_BYTES); }

BO_INLINE void store(element *dst, vec value, int64_t lanes)
{
    store_lanes(dst, encode(value), lanes, ELEMENT_BYTES);
}

#endif
