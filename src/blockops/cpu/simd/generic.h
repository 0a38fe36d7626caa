/* Every primitive of simd.h in the vector extensions of GCC and Clang. It is a target of its own, and
   fills in what another target leaves out. */
#ifndef BO_SIMD_GENERIC_H
#define BO_SIMD_GENERIC_H

#ifndef VECTOR_BYTES
#define VECTOR_BYTES 16
#endif
#ifndef HAS_PERMUTE
#define HAS_PERMUTE 0
#endif
#ifndef HAS_MASKED_STORES
#define HAS_MASKED_STORES 0
#endif
#ifndef PHILOX_SETS
#define PHILOX_SETS 2
#endif
#ifndef FUSED_SETS
#define FUSED_SETS PHILOX_SETS
#endif
#ifndef SET_BLOCKS
#define SET_BLOCKS (VECTOR_BYTES / 8)
#endif
#define FILLS_LANES (4 * SET_BLOCKS == VECTOR_BYTES) /* with a block in each 32-bit lane */
#define DRAW_VECTORS (16 * SET_BLOCKS / VECTOR_BYTES)

#include "simd/vectors.h"

#ifndef load_low
BO_INLINE bytes load_low(const void *src, const int count)
{
    if (count <= 8) return (bytes)(vec_u64){load_word(src, count)};
    bytes value = {0};
    memcpy(&value, src, count);
    return value;
}
#endif

BO_INLINE vec kept_in_register(vec value)
{
#ifdef REGISTER_OPERAND
    __asm__("" : REGISTER_OPERAND(value));
#endif
    return value;
}

#ifndef load_some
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

BO_NOINLINE bytes load_some(const void *src, int64_t count)
{
    bytes value = {0};
    copy_short(&value, src, count);
    return value;
}

BO_NOINLINE void store_some(void *dst, bytes value, int64_t count) { copy_short(dst, &value, count); }
#endif

#ifndef store_uncached
BO_INLINE void store_uncached(void *dst, bytes value) { store_low(dst, value, VECTOR_BYTES); }
BO_INLINE void finish_uncached_stores(void) {}
#endif

#ifndef widen_lanes
BO_INLINE bytes resize_lanes(bytes value, const int from, const int to)
{
    uint8_t old[VECTOR_BYTES], resized[VECTOR_BYTES] = {0};
    store_low(old, value, VECTOR_BYTES);
    BO_UNROLL
    for (int i = 0; i < VECTOR_BYTES / bo_max(from, to); i++)
        memcpy(resized + i * to, old + i * from, (size_t)bo_min(from, to));
    return load_low(resized, VECTOR_BYTES);
}

BO_INLINE bytes widen_lanes(bytes value, const int from, const int to)
{
    return from == to ? value : resize_lanes(value, from, to);
}

BO_INLINE bytes narrow_lanes(bytes value, const int from, const int to)
{
    return from == to ? value : resize_lanes(value, from, to);
}
#endif

BO_INLINE bytes gather(const void *base, ivec index, const int size)
{
#ifdef gather_lanes
    if (size == REAL_BYTES) return gather_lanes(base, index);
#endif
    uvec items = {0};
    BO_UNROLL
    for (int i = 0; i < LANES; i++)
        items[i] = (lane_uint)load_word((const char *)base + (int64_t)index[i] * size, size);
    return narrow_lanes((bytes)items, REAL_BYTES, size);
}

#ifndef nonzero_bytes
BO_INLINE uint64_t nonzero_bytes(bytes value)
{
    const vec_u64 places = (vec_u64)(value != 0) & 0x8040201008040201u;
    uint64_t bits = 0;
    BO_UNROLL
    for (int i = 0; i < VECTOR_BYTES / 8; i++) bits |= places[i] * 0x0101010101010101u >> 56 << 8 * i;
    return bits;
}
#endif

#ifndef int_select
BO_INLINE ivec int_select(ivec where, ivec chosen, ivec other) { return (where & chosen) | (~where & other); }
#endif

/* A target with a type of its own for masks gives all of these. */
#ifndef mask
typedef ivec mask;

BO_INLINE mask less(vec a, vec b) { return (mask)(a < b); }
BO_INLINE mask equal(vec a, vec b) { return (mask)(a == b); }
BO_INLINE mask int_less(ivec a, ivec b) { return (mask)(a < b); }
BO_INLINE mask int_equal(ivec a, ivec b) { return (mask)(a == b); }
#ifndef any
BO_INLINE bool any(mask where) { return nonzero_bytes((bytes)where) != 0; }
#endif
#ifndef mask_bits
BO_INLINE uint64_t mask_bits(mask where)
{
    return nonzero_bytes(narrow_lanes((bytes)(where & 1), REAL_BYTES, 1)) & ((1u << LANES) - 1);
}
#endif
#ifndef either_is_nan
BO_INLINE mask either_is_nan(vec a, vec b) { return ~(equal(a, a) & equal(b, b)); }
#endif
BO_INLINE vec zero_unless(mask where, vec value) { return (vec)(where & (ivec)value); }

BO_INLINE mask beats(vec later, vec best)
{
    return IS_FLOAT ? ~(mask)(later <= best) & equal(best, best) : less(best, later);
}

BO_INLINE mask mask_from_bits(const uint8_t *bits, int64_t index)
{
    /* Neighbouring vectors test different bits of one broadcast word, in 32-bit halves. */
    uint32_t word;
    memcpy(&word, bits + (uint64_t)index * LANES / 32 * 4, 4);
    uvec places = (uvec)int_splat(1) << (uvec)lane_numbers() << ((uint64_t)index * LANES % 32);
#if IS_64_BIT
    places |= places << 32;
#endif
    return (mask)(((vec_u32)places & word) == (vec_u32)places);
}

BO_INLINE vec_u16 keep_halves(vec_u16 value, const uint8_t *bits)
{
    static const uint16_t each[16] = {1,   2,   4,    8,    16,   32,   64,    128,
                                      256, 512, 1024, 2048, 4096, 8192, 16384, 32768};
    const vec_u16 places = (vec_u16)load_low(each, VECTOR_BYTES);
    return value & (vec_u16)((places & (uint16_t)load_word(bits, VECTOR_BYTES / 16)) == places);
}

BO_INLINE bytes bytes_from_bits(const uint8_t *bits)
{
    vec_u64 repeated = {0};
    BO_UNROLL
    for (int i = 0; i < VECTOR_BYTES / 8; i++) repeated[i] = bits[i] * 0x0101010101010101u;
    return (bytes)((bytes)(repeated & 0x8040201008040201u) != 0) & 1;
}
#endif

#ifndef hasty_maximum
BO_INLINE vec hasty_maximum(vec best, vec later)
{
    return (vec)int_select(less(best, later), (ivec)later, (ivec)best);
}
#endif

#ifndef first_maximum
BO_INLINE vec first_maximum(vec best, vec later) { return hasty_maximum(best, later); }
#endif

#ifndef maximum
/* hasty_maximum keeps a NaN in `best`, and all ones are a NaN. */
BO_INLINE vec maximum(vec best, vec later)
{
#if IS_FLOAT
    return (vec)((ivec)hasty_maximum(best, later) | (ivec)(later != later));
#else
    return hasty_maximum(best, later);
#endif
}
#endif

#ifndef greater_number
BO_INLINE vec greater_number(vec best, vec later)
{
    return (vec)int_select(less(best, later) | ~equal(best, best), (ivec)later, (ivec)best);
}
#endif

#ifndef narrow_maximum
BO_INLINE bytes narrow_maximum(bytes a, bytes b, const int size)
{
    const bytes is_less = size == 1 ? (bytes)(a < b) : (bytes)((vec_u16)a < (vec_u16)b);
    return (is_less & b) | (~is_less & a);
}
#endif

#ifndef double_roots
BO_INLINE vec_f64 double_roots(vec_f64 values)
{
    BO_UNROLL
    for (int i = 0; i < VECTOR_BYTES / 8; i++) values[i] = __builtin_sqrt(values[i]);
    return values;
}
#endif

#if IS_FLOAT && !defined(square_root)
BO_INLINE vec square_root(vec value)
{
    BO_UNROLL
    for (int i = 0; i < LANES; i++) value[i] = (real)__builtin_sqrt(value[i]);
    return value;
}
#endif

#if IS_FLOAT && !defined(multiply_add)
BO_INLINE vec multiply_add(vec a, vec b, vec c) { return a * b + c; }
#endif

#ifndef VECTOR_REGISTERS
#define VECTOR_REGISTERS 16
#endif

#ifndef permute
BO_INLINE vec permute(vec low, vec high, ivec index)
{
    vec picked = low;
    BO_UNROLL
    for (int i = 0; i < LANES; i++) picked[i] = index[i] < LANES ? low[index[i]] : high[index[i] - LANES];
    return picked;
}
#endif

#ifndef unzip
BO_INLINE bytes unzip(bytes a, bytes b, const int size, const bool is_odd)
{
    _Static_assert(VECTOR_BYTES == 16, "a wider target gives its own unzip");
    if (size < 8) {
        const uint64_t evens = size == 1   ? 0x00ff00ff00ff00ffu
                               : size == 2 ? 0x0000ffff0000ffffu
                                           : 0xffffffffu;
        a = narrow_lanes((bytes)((vec_u64)a >> 8 * size * is_odd & evens), 2 * size, size);
        b = narrow_lanes((bytes)((vec_u64)b >> 8 * size * is_odd & evens), 2 * size, size);
    }
    return (bytes)(vec_u64){((vec_u64)a)[size == 8 && is_odd], ((vec_u64)b)[size == 8 && is_odd]};
}
#endif

#ifndef reorder_unzipped
BO_INLINE bytes reorder_unzipped(bytes value) { return value; }
#endif

#ifndef load_pieces
BO_INLINE bytes load_pieces(const char *base, const int64_t *offsets)
{
    return load_low(base + offsets[0], 16);
}
#endif

#ifndef multiply_high
BO_INLINE vec_u16 multiply_high(vec_u16 a, vec_u16 b)
{
    for (int i = 0; i < VECTOR_BYTES / 2; i++) a[i] = (uint16_t)((uint32_t)a[i] * b[i] >> 16);
    return a;
}
#endif

#ifndef shuffle
BO_INLINE vec shuffle(vec value, ivec index) { return permute(value, value, index); }
#endif

#ifndef shuffle_widened
BO_INLINE ivec shuffle_widened(bytes value, ivec index)
{
    return (ivec)shuffle((vec)widen_lanes(value, 1, REAL_BYTES), index);
}
#endif

#ifndef store_compressed
BO_INLINE void store_compressed(void *dst, vec value, uint64_t bits)
{
    real *next = dst;
    BO_UNROLL
    for (int i = 0; i < LANES; next += bits >> i++ & 1) memcpy(next, (const real *)&value + i, REAL_BYTES);
}
#endif

#ifndef pick_bytes
BO_INLINE piece pick_bytes(piece value, piece index)
{
    piece picked = {0};
    for (int i = 0; i < 16; i++) picked[i] = index[i] == BO_NO_BYTE ? 0 : value[index[i]];
    return picked;
}
#endif

// clang-format off
#ifdef __clang__
#define PICK_FROM_TWO __builtin_shufflevector
#else
#define PICK_FROM_TWO(a, b, ...) __builtin_shuffle(a, b, (piece){__VA_ARGS__})
#endif
#define TURN(size, half, i) ((i) / size % 2 * 16 + half * 8 + (i) / size / 2 * size + (i) % size)
#define FOUR_TURNS(size, half, i) \
    TURN(size, half, i), TURN(size, half, i + 1), TURN(size, half, i + 2), TURN(size, half, i + 3)
#define TURNS(size, half) PICK_FROM_TWO(a, b, FOUR_TURNS(size, half, 0), FOUR_TURNS(size, half, 4), \
                                        FOUR_TURNS(size, half, 8), FOUR_TURNS(size, half, 12))
// clang-format on

BO_INLINE piece interleave(piece a, piece b, const int size, const bool is_high)
{
    if (is_high)
        return size == 1 ? TURNS(1, 1) : size == 2 ? TURNS(2, 1) : size == 4 ? TURNS(4, 1) : TURNS(8, 1);
    return size == 1 ? TURNS(1, 0) : size == 2 ? TURNS(2, 0) : size == 4 ? TURNS(4, 0) : TURNS(8, 0);
}

#ifndef interleave_in_pieces
BO_INLINE bytes interleave_in_pieces(bytes a, bytes b, const int size, const bool is_high)
{
    return (bytes)interleave((piece)a, (piece)b, size, is_high);
}

BO_INLINE vec every_other_piece(vec a, vec b, const bool is_odd) { return is_odd ? b : a; }
#endif

#if defined(BO_DTYPE_float16) && !defined(from_float16)
enum { EXPONENT_GAP = (127 - 15) << 23 };

BO_INLINE vec from_float16(bytes stored)
{
    uvec half = (uvec)widen_lanes(stored, 2, 4);
    ivec size = (ivec)(half & 0x7fff);
    ivec normal = (size << 13) + EXPONENT_GAP + ((size >= 0x7c00) & EXPONENT_GAP);
    vec subnormal = __builtin_convertvector(size, vec) * 0x1p-24f;
    return (vec)((uvec)int_select(size < 0x400, (ivec)subnormal, normal) | (half & 0x8000) << 16);
}

BO_INLINE bytes to_float16(vec value)
{
    ivec size = (ivec)value & INT32_MAX;
    ivec half = (ivec)((uvec)size - EXPONENT_GAP + 0xfff + ((uvec)size >> 13 & 1)) >> 13;
    /* Floats near 0.5 are 2**-24 apart, as subnormal halves are, so the addition rounds for us. */
    ivec subnormal = (ivec)((vec)size + 0.5f) - (ivec)splat(0.5f);
    half = int_select(size < (ivec)splat(0x1p-14f), subnormal, half);
    half = int_select(half > 0x7c00, 0x7c00 | ((size > 0x7f800000) & 0x200), half);
    return narrow_lanes((bytes)((uvec)half | ((uvec)value >> 16 & 0x8000)), 4, 2);
}
#endif

#if defined(BO_DTYPE_bfloat16) && !defined(round_pairs)
BO_INLINE vec_u16 round_pairs(vec evens, vec odds)
{
    const vec_u16 upper = (vec_u16)((uvec)evens >> 16 | ((uvec)odds & 0xffff0000u));
    const vec_u16 lower = (vec_u16)(((uvec)evens & 0xffff) | (uvec)odds << 16);
    return upper - (vec_u16)((lower | (upper & 1)) > 0x8000);
}
#endif

/* The steps of the half_round below. */
#ifndef multiply_low
BO_INLINE vec_u64 multiply_low(vec_u64 words, uint32_t factor) { return (words & 0xffffffffu) * factor; }
#endif

#ifndef swap_halves
BO_INLINE vec_u64 swap_halves(vec_u64 words) { return words << 32 | words >> 32; }
#endif

#if !FILLS_LANES
BO_INLINE vec_u64 block_words(const uint64_t *numbers, const bool is_upper)
{
    return (vec_u64)load_low(numbers, VECTOR_BYTES) >> (is_upper ? 32 : 0);
}
#endif

BO_INLINE vec_u64 round_key(uint32_t key, uint32_t previous)
{
    return ((uint64_t)(FILLS_LANES ? key : previous) << 32 | key) + (vec_u64){0};
}

#ifndef half_round
/* A product's upper word meets this round's key and its lower word the next one's, so one xor serves two
   rounds. The last round leaves both words side by side in `pair[0]`. */
BO_INLINE void half_round(vec_u64 words, uint32_t factor, vec_u64 other, const vec_u64 *keys, const int round,
                          vec_u64 pair[2])
{
    pair[1] = multiply_low(words, factor);
    if (round % 2 == 0) pair[1] ^= keys[round + 1];
    pair[0] = swap_halves(pair[1]) ^ (round == PHILOX_ROUNDS - 1 ? other & 0xffffffffu : other);
}
#endif

BO_INLINE void finish_pair(vec_u64 pair[2] BO_UNUSED)
{
#ifdef REGISTER_OPERAND
    __asm__ volatile("" : REGISTER_OPERAND(pair[0]), REGISTER_OPERAND(pair[1]));
#endif
}

#ifndef join_words
BO_INLINE void join_words(const vec_u64 words[4], vec_u16 draws[DRAW_VECTORS])
{
    _Static_assert(FILLS_LANES || VECTOR_BYTES == 16, "a wider target gives its own join_words");
    BO_UNROLL
    for (int i = 0; i < DRAW_VECTORS; i++)
        draws[i] = (vec_u16)(FILLS_LANES ? words[i] : (vec_u64){words[0][i % 2], words[2][i % 2]});
}
#endif

#ifndef draws_above
BO_INLINE void draws_above(const vec_u16 draws[2], vec_u16 limit, uint8_t *bits)
{
    BO_UNROLL
    for (int half = 0; half < 2; half++)
        bits[half] = (uint8_t)nonzero_bytes(narrow_lanes((bytes)(draws[half] >= limit), 2, 1));
}
#endif

#ifndef FLAG_BITS
#define FLAG_BITS 1
#define FUSED_ORDER 0, 1, 2, 3, 4, 5, 6, 7
#define flags_above draws_above
#define mask_from_flags mask_from_bits
#define keep_flagged_halves keep_halves
#endif

#ifndef any_tie
BO_INLINE bool any_tie(vec_u16 draws[][DRAW_VECTORS], const int sets, vec_u16 limit)
{
    vec_u16 ties = {0};
    BO_UNROLL
    for (int i = 0; i < DRAW_VECTORS * sets; i++)
        ties |= (vec_u16)(draws[i / DRAW_VECTORS][i % DRAW_VECTORS] == limit);
    return nonzero_bytes((bytes)ties) != 0;
}
#endif

#endif
