/* The primitives of simd.h on ARMv8.0. Its cores detect a long sequence of stores themselves. */
#ifndef BO_SIMD_NEON_H
#define BO_SIMD_NEON_H

#define VECTOR_BYTES 16
#define VECTOR_REGISTERS 32
#define HAS_PERMUTE 1
#define SET_BLOCKS 4
#define PHILOX_SETS 3

#include "simd/vectors.h"
#include <arm_neon.h>

#define widen_lanes widen_lanes
BO_INLINE bytes widen_lanes(bytes value, const int from, const int to)
{
    if (from == to) return value;
    if (from == 1) value = (bytes)vmovl_u8(vget_low_u8((uint8x16_t)value));
    if (from <= 2 && to > 2) value = (bytes)vmovl_u16(vget_low_u16((uint16x8_t)value));
    return to == 8 ? (bytes)vmovl_u32(vget_low_u32((uint32x4_t)value)) : value;
}

BO_INLINE bytes narrow_lanes(bytes value, const int from, const int to)
{
    if (from == to) return value;
    if (from == 8) value = (bytes)vuzp1q_u32((uint32x4_t)value, (uint32x4_t)value);
    if (to <= 2 && from > 2) value = (bytes)vuzp1q_u16((uint16x8_t)value, (uint16x8_t)value);
    return to == 1 ? (bytes)vuzp1q_u8((uint8x16_t)value, (uint8x16_t)value) : value;
}

#if defined(BO_DTYPE_float16)
#define from_float16 from_float16
BO_INLINE vec from_float16(bytes stored) { return (vec)vcvt_f32_f16(vget_low_f16((float16x8_t)stored)); }

BO_INLINE bytes to_float16(vec value)
{
    float16x4_t halves = vcvt_f16_f32((float32x4_t)value);
    return (bytes)vcombine_f16(halves, halves);
}
#endif

#define any any
BO_INLINE bool any(ivec where) { return vmaxvq_u32((uint32x4_t)where) != 0; }

#define nonzero_bytes nonzero_bytes
BO_INLINE uint64_t nonzero_bytes(bytes value)
{
    const uint8x16_t places = {1, 2, 4, 8, 16, 32, 64, 128, 1, 2, 4, 8, 16, 32, 64, 128};
    uint8x16_t bits = vandq_u8(vtstq_u8((uint8x16_t)value, (uint8x16_t)value), places);
    return vaddv_u8(vget_low_u8(bits)) | (uint64_t)vaddv_u8(vget_high_u8(bits)) << 8;
}

#if IS_FLOAT
typedef BY_WIDTH(float32x4_t, float64x2_t) native_floats;

#define maximum maximum
BO_INLINE vec maximum(vec best, vec later)
{
    return (vec)BY_WIDTH(vmaxq_f32, vmaxq_f64)((native_floats)best, (native_floats)later);
}

#define hasty_maximum hasty_maximum
BO_INLINE vec hasty_maximum(vec best, vec later) { return maximum(best, later); }

/* The instruction puts +0 above -0. */
#define first_maximum first_maximum
BO_INLINE vec first_maximum(vec best, vec later)
{
    return (vec)BY_WIDTH(vbslq_f32, vbslq_f64)((BY_WIDTH(uint32x4_t, uint64x2_t))(best < later),
                                               (native_floats)later, (native_floats)best);
}

#define multiply_add multiply_add
BO_INLINE vec multiply_add(vec a, vec b, vec c)
{
    return (vec)BY_WIDTH(vfmaq_f32, vfmaq_f64)((native_floats)c, (native_floats)a, (native_floats)b);
}

#define square_root square_root
BO_INLINE vec square_root(vec value) { return (vec)BY_WIDTH(vsqrtq_f32, vsqrtq_f64)((native_floats)value); }
#endif

#define double_roots double_roots
BO_INLINE vec_f64 double_roots(vec_f64 values) { return (vec_f64)vsqrtq_f64((float64x2_t)values); }

#define narrow_maximum narrow_maximum
BO_INLINE bytes narrow_maximum(bytes a, bytes b, const int size)
{
    if (size == 1) return (bytes)vmaxq_u8((uint8x16_t)a, (uint8x16_t)b);
    return (bytes)vmaxq_u16((uint16x8_t)a, (uint16x8_t)b);
}

#define pick_bytes pick_bytes
BO_INLINE piece pick_bytes(piece value, piece index)
{
    return (piece)vqtbl1q_u8((uint8x16_t)value, (uint8x16_t)index);
}

#define permute permute
BO_INLINE vec permute(vec low, vec high, ivec index)
{
    uint8x16x2_t table = {{(uint8x16_t)low, (uint8x16_t)high}};
    return (vec)vqtbl2q_u8(table, (uint8x16_t)(word_indices(index) * 0x04040404u + 0x03020100u));
}

#define block_words block_words
BO_INLINE vec_u64 block_words(const uint64_t *numbers, const bool is_upper)
{
    uint32x4_t halves[2];
    memcpy(halves, numbers, sizeof halves);
    return (vec_u64)(is_upper ? vuzp2q_u32(halves[0], halves[1]) : vuzp1q_u32(halves[0], halves[1]));
}

#define half_round half_round
BO_INLINE void half_round(vec_u64 words, uint32_t factor, vec_u64 other, const vec_u64 *keys, const int round,
                          vec_u64 pair[2])
{
    const uint32x4_t factors = vdupq_n_u32(factor);
    const uint32x4_t first = (uint32x4_t)vmull_u32(vget_low_u32((uint32x4_t)words), vget_low_u32(factors));
    const uint32x4_t second = (uint32x4_t)vmull_high_u32((uint32x4_t)words, factors);
    pair[0] = (vec_u64)vuzp2q_u32(first, second) ^ (other ^ keys[round]);
    pair[1] = (vec_u64)vuzp1q_u32(first, second);
}

/* A block keeps its lane, in which each word gives two bits. */
#define draws_above draws_above
BO_INLINE void draws_above(const vec_u16 draws[4], vec_u16 limit, uint8_t *bits)
{
    uint16x8_t above = vsliq_n_u16((uint16x8_t)(draws[0] >= limit), (uint16x8_t)(draws[1] >= limit), 2);
    above = vsliq_n_u16(above, (uint16x8_t)(draws[2] >= limit), 4);
    above = vsliq_n_u16(above, (uint16x8_t)(draws[3] >= limit), 6);
    const vec_u32 spaced = (vec_u32)above & 0x00aa0055u;
    const piece joined = pick_bytes((piece)(spaced + (spaced >> 16)), (piece){0, 4, 8, 12});
    memcpy(bits, &joined, 4);
}

#endif
