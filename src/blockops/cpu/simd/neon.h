/* The primitives of simd.h on ARMv8.0. Its cores detect a long sequence of stores themselves. */
#ifndef BO_SIMD_NEON_H
#define BO_SIMD_NEON_H

#define VECTOR_BYTES 16
#define VECTOR_REGISTERS 32
#define HAS_PERMUTE 1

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

#define multiply_add multiply_add
BO_INLINE vec multiply_add(vec a, vec b, vec c)
{
    return (vec)BY_WIDTH(vfmaq_f32, vfmaq_f64)((native_floats)c, (native_floats)a, (native_floats)b);
}

#define square_root square_root
BO_INLINE vec square_root(vec value) { return (vec)BY_WIDTH(vsqrtq_f32, vsqrtq_f64)((native_floats)value); }
#endif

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

#define multiply_low multiply_low
BO_INLINE vec_u64 multiply_low(vec_u64 words, uint32_t factor)
{
    return (vec_u64)vmull_n_u32(vmovn_u64((uint64x2_t)words), factor);
}

#define swap_halves swap_halves
BO_INLINE vec_u64 swap_halves(vec_u64 words) { return (vec_u64)vrev64q_u32((uint32x4_t)words); }

#define draws_above draws_above
BO_INLINE void draws_above(const vec_u16 draws[2], vec_u16 limit, uint8_t *bits)
{
    const uint8x16_t first = (uint8x16_t)(draws[0] >= limit), second = (uint8x16_t)(draws[1] >= limit);
    const uint64_t above = nonzero_bytes((bytes)vuzp1q_u8(first, second));
    memcpy(bits, &above, 2);
}

#endif
