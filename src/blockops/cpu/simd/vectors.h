/* The vector types, for a target file that has set VECTOR_BYTES. */
#ifndef BO_SIMD_VECTORS_H
#define BO_SIMD_VECTORS_H

#include "simd/types.h"

#define VECTOR_OF(type) type __attribute__((vector_size(VECTOR_BYTES)))

typedef VECTOR_OF(uint8_t) bytes;
typedef VECTOR_OF(uint16_t) vec_u16;
typedef VECTOR_OF(uint32_t) vec_u32;
typedef VECTOR_OF(uint64_t) vec_u64;
typedef VECTOR_OF(double) vec_f64;

/* Bytes that every target can shuffle at once. */
typedef uint8_t piece __attribute__((vector_size(16)));

/* Lanes of the compute type, and of integers as wide. */
typedef VECTOR_OF(real) vec;
typedef VECTOR_OF(lane_int) ivec;
typedef VECTOR_OF(lane_uint) uvec;

enum { LANES = VECTOR_BYTES / sizeof(real), PHILOX_ROUNDS = 10 };

/* Subtracting zero keeps the sign of -0, which adding it would lose. */
BO_INLINE vec splat(real value) { return value - (vec){0}; }
BO_INLINE ivec int_splat(int64_t value) { return (lane_int)value + (ivec){0}; }

/* A literal, so that what is worked out from it is a constant too. */
BO_INLINE ivec lane_numbers(void)
{
#if VECTOR_BYTES == BY_WIDTH(64, 128)
    return (ivec){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
#elif VECTOR_BYTES == BY_WIDTH(32, 64)
    return (ivec){0, 1, 2, 3, 4, 5, 6, 7};
#elif VECTOR_BYTES == BY_WIDTH(16, 32)
    return (ivec){0, 1, 2, 3};
#else
    return (ivec){0, 1};
#endif
}

/* The indices of the 32-bit words that make up the lanes of `index`. */
BO_INLINE vec_u32 word_indices(ivec index)
{
#if IS_64_BIT
    return (vec_u32)((uvec)index << 1 | (uvec)index << 33 | 1ull << 32);
#else
    return (vec_u32)index;
#endif
}

/* For a constant count of at most 8 bytes. */
BO_INLINE uint64_t load_word(const void *src, const int count)
{
    uint64_t word = 0;
    memcpy(&word, src, count);
    return word;
}

BO_INLINE void store_low(void *dst, bytes value, const int count) { memcpy(dst, &value, count); }

#endif
