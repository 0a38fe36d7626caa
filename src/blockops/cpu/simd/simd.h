/* The primitives that kernels are written in.

   The target's file gives those that it has instructions for, and says so by a macro of the same name.
   generic.h gives the rest. No other file names an intrinsic, and every target gives the same bits. */
#ifndef BO_SIMD_H
#define BO_SIMD_H

#include "base/common.h"

// clang-format off
#include BO_QUOTED(simd/BO_TARGET.h)
#include "simd/generic.h"
// clang-format on

/* ---- Memory ---- */

/* Reads a constant number of bytes into the low end of a vector. The rest is unspecified. */
static inline bytes load_low(const void *src, const int count);
/* For a loaded value with several uses, each of which the compiler would else give a load of its own. */
static inline vec kept_in_register(vec value);
/* These touch `count` bytes, 1 to VECTOR_BYTES, and no others. The rest of a loaded vector is 0.
   HAS_MASKED_STORES says whether they are as fast as whole vectors. */
static bytes load_some(const void *src, int64_t count);
static void store_some(void *dst, bytes value, int64_t count);
/* For an aligned vector. Other threads may see it only after finish_uncached_stores(). */
static inline void store_uncached(void *dst, bytes value);
static inline void finish_uncached_stores(void);
/* The items of `size` bytes at base[index[i]], side by side. */
static inline bytes gather(const void *base, ivec index, const int size);

/* A vector whose pieces of 16 bytes come from `base` plus each of `offsets`. */
static inline bytes load_pieces(const char *base, const int64_t *offsets);

/* ---- Widths ---- */

/* Zero-extends the low lanes from `from` bytes each to `to` bytes. */
static inline bytes widen_lanes(bytes value, const int from, const int to);
/* Its inverse. Lanes that do not fit give unspecified values. */
static inline bytes narrow_lanes(bytes value, const int from, const int to);
#if defined(BO_DTYPE_float16)
static inline vec from_float16(bytes stored);
static inline bytes to_float16(vec value);
#elif defined(BO_DTYPE_bfloat16)
/* Rounds both to bfloat16, and takes a lane from each in turn. */
static inline vec_u16 round_pairs(vec evens, vec odds);
#endif

/* ---- Masks of lanes, which take &, | and ~ ---- */

static inline mask less(vec a, vec b);
static inline mask equal(vec a, vec b);
static inline mask int_less(ivec a, ivec b);
static inline mask int_equal(ivec a, ivec b);
/* Where a later value displaces `best` under numpy.argmax: it is greater, or the first NaN. */
static inline mask beats(vec later, vec best);
static inline bool any(mask where);
/* A bit for each lane. */
static inline uint64_t mask_bits(mask where);
static inline mask either_is_nan(vec a, vec b);
static inline ivec int_select(mask where, ivec chosen, ivec other);
static inline vec zero_unless(mask where, vec value);

BO_INLINE vec choose(mask where, vec chosen, vec other)
{
    return (vec)int_select(where, (ivec)chosen, (ivec)other);
}

/* ---- Arithmetic beyond C's operators ---- */

/* The greater value, or a NaN if either is one. */
static inline vec maximum(vec best, vec later);
/* The greater value. A NaN may be lost. */
static inline vec hasty_maximum(vec best, vec later);
/* The same, and of two zeros it is `best`. */
static inline vec first_maximum(vec best, vec later);
/* The greater value, or the other if one is a NaN. */
static inline vec greater_number(vec best, vec later);
/* For unsigned lanes of 1 or 2 bytes. */
static inline bytes narrow_maximum(bytes a, bytes b, const int size);
/* The upper halves of the products. */
static inline vec_u16 multiply_high(vec_u16 a, vec_u16 b);
static inline vec_f64 double_roots(vec_f64 values);
#if IS_FLOAT
static inline vec square_root(vec value);
/* `a * b + c`, fused where the target can. Its bits differ between targets, so it is for attention alone. */
static inline vec multiply_add(vec a, vec b, vec c);
#endif

/* ---- Moves between lanes. HAS_PERMUTE says whether they are fast. ---- */

/* Lane i of the result is lane index[i] of `low` followed by `high`. */
static inline vec permute(vec low, vec high, ivec index);
static inline vec shuffle(vec value, ivec index);
/* The same for the low LANES bytes of `value`, which are widened to lanes. */
static inline ivec shuffle_widened(bytes value, ivec index);
/* Stores the lanes whose bit is set, side by side, and then anything up to a whole vector. */
static inline void store_compressed(void *dst, vec value, uint64_t bits);
/* The even or the odd lanes of `a` and then of `b`, where a lane has `size` bytes. They come in an order of
   the target's choosing, which `reorder_unzipped` takes either to or from the natural one. Both are fast
   everywhere. */
static inline bytes unzip(bytes a, bytes b, const int size, const bool is_odd);
static inline bytes reorder_unzipped(bytes value);
/* Byte i of the result is byte index[i], or 0 if that is BO_NO_BYTE. */
static inline piece pick_bytes(piece value, piece index);
/* Items of `size` bytes from each in turn, out of their low or high halves. This is fast everywhere. */
static inline piece interleave(piece a, piece b, const int size, const bool is_high);

/* The same within each piece of two vectors. */
static inline bytes interleave_in_pieces(bytes a, bytes b, const int size, const bool is_high);
/* The even or the odd pieces of `a`, and then those of `b`. */
static inline vec every_other_piece(vec a, vec b, const bool is_odd);

/* ---- Strings of bits ---- */

/* The mask of the `index`th vector that a string describes. */
static inline mask mask_from_bits(const uint8_t *bits, int64_t index);
/* Zeroes each 16-bit lane whose bit is clear. */
static inline vec_u16 keep_halves(vec_u16 value, const uint8_t *bits);
/* A byte of 0 or 1 for each of the first VECTOR_BYTES bits, and the way back. */
static inline bytes bytes_from_bits(const uint8_t *bits);
static inline uint64_t nonzero_bytes(bytes value);

/* ---- Philox. A vector holds one word of each of SET_BLOCKS blocks, and PHILOX_SETS sets run at once. A word
   is the low half of a 64-bit lane, where a widening multiply reads it, unless the target fills its lanes.
   ---- */

/* The lower or upper words of SET_BLOCKS numbers. */
static inline vec_u64 block_words(const uint64_t *numbers, const bool is_upper);
/* A round's key in the form that half_round takes. */
static inline vec_u64 round_key(uint32_t key, uint32_t previous);
/* `pair[0]` is the product's upper word ^ `other` ^ the key, and `pair[1]` its lower word. `keys` has one for
   each round, and `other` is the same half's `pair[1]` of the round before. */
static inline void half_round(vec_u64 words, uint32_t factor, vec_u64 other, const vec_u64 *keys,
                              const int round, vec_u64 pair[2]);
/* Makes the compiler finish a pair here. Left alone, it puts products off, and then runs out of registers. */
static inline void finish_pair(vec_u64 pair[2]);
/* The eight draws of each block after the last round. If lanes are filled, vector i has word i of each block,
   and else the draws are in the order of their elements. */
static inline void join_words(const vec_u64 words[4], vec_u16 draws[DRAW_VECTORS]);
/* Writes a bit for each draw that is at least `limit`. */
static inline void draws_above(const vec_u16 draws[DRAW_VECTORS], vec_u16 limit, uint8_t *bits);
static inline bool any_tie(vec_u16 draws[][DRAW_VECTORS], const int sets, vec_u16 limit);

/* ---- Flags: keep bits in the form that is quickest to write and read back, each repeated FLAG_BITS times.
   They are for the loop that draws and applies, whose FUSED_SETS sets each list their blocks in FUSED_ORDER.
   ---- */

/* As draws_above, mask_from_bits and keep_halves. */
static inline void flags_above(const vec_u16 draws[DRAW_VECTORS], vec_u16 limit, uint8_t *flags);
static inline mask mask_from_flags(const uint8_t *flags, int64_t index);
static inline vec_u16 keep_flagged_halves(vec_u16 value, const uint8_t *flags);

#endif
