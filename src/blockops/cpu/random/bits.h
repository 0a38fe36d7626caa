/* Reads and writes of bit strings at any bit offset. Each may touch one word past its bits. */
#ifndef BO_RANDOM_BITS_H
#define BO_RANDOM_BITS_H

#include "simd/simd.h"

/* For a count of 1 to 64. */
BO_INLINE uint64_t low_bits(int64_t count) { return ~0ull >> (64 - count); }

BO_INLINE uint64_t get_bits(const uint64_t *words, int64_t at)
{
    return words[at >> 6] >> (at & 63) | words[(at >> 6) + 1] << 1 << (~at & 63);
}

BO_INLINE void or_bits(uint64_t *words, int64_t at, uint64_t value)
{
    words[at >> 6] |= value << (at & 63);
    words[(at >> 6) + 1] |= value >> 1 >> (~at & 63);
}

/* In each group of 2 * `count` words, the second half of `a` changes places with the first half of `b`. */
BO_INLINE void trade_words(vec_u64 *a, vec_u64 *b, const int count)
{
    vec_u64 firsts = *a, seconds = *b;
#ifdef __clang__
    BO_UNROLL
    for (int i = 0; i < VECTOR_BYTES / 8; i++) {
        if (i & count) firsts[i] = (*b)[i - count];
        else seconds[i] = (*a)[i + count];
    }
#else
    static const uint64_t numbers[8] = {0, 1, 2, 3, 4, 5, 6, 7};
    const vec_u64 lanes = (vec_u64)load_low(numbers, VECTOR_BYTES);
    const vec_u64 picks = lanes + ((vec_u64)((lanes & count) != 0) & (VECTOR_BYTES / 8 - count));
    firsts = __builtin_shuffle(*a, *b, picks);
    seconds = __builtin_shuffle(*a, *b, picks + count);
#endif
    *a = firsts;
    *b = seconds;
}

/* Transposes the 64 x 64 bits of 64 words, by swapping the off-diagonal quarters of ever smaller squares.
   The words after the first `count` stand for zeros. */
BO_NOINLINE void transpose_bits(uint64_t *words, int64_t count)
{
    enum { WORDS = VECTOR_BYTES / 8, VECTORS = 64 / WORDS };
    vec_u64 rows[VECTORS];
    for (int64_t i = count; i < 64; i++) words[i] = 0;
    BO_UNROLL
    for (int i = 0; i < VECTORS; i++) rows[i] = (vec_u64)load_low(words + i * WORDS, VECTOR_BYTES);
    BO_UNROLL
    for (int level = 5; level >= 0; level--) {
        const int side = 1 << level, apart = side / WORDS;
        const uint64_t left = ~0ull / ((1ull << side) + 1);
        BO_UNROLL
        for (int pair = 0; pair < VECTORS / 2; pair++) {
            const int i = apart ? pair / apart * 2 * apart + pair % apart : 2 * pair,
                      j = i + (apart ? apart : 1);
            if (!apart) trade_words(&rows[i], &rows[j], side);
            const vec_u64 swapped = (rows[i] >> side ^ rows[j]) & left;
            rows[i] ^= swapped << side;
            rows[j] ^= swapped;
            if (!apart) trade_words(&rows[i], &rows[j], side);
        }
    }
    BO_UNROLL
    for (int i = 0; i < VECTORS; i++) store_low(words + i * WORDS, (bytes)rows[i], VECTOR_BYTES);
}

/* Appends bits without reading back what it stored, which would stall short appends. */
typedef struct {
    uint64_t *next, pending;
    int64_t used;
} bit_writer;

BO_INLINE void append_bits(bit_writer *writer, uint64_t value, int64_t count)
{
    value &= low_bits(count);
    uint64_t word = writer->pending | value << writer->used;
    bool is_full = writer->used + count >= 64;
    *writer->next = word;
    writer->next += is_full;
    writer->pending = is_full ? value >> 1 >> (63 - writer->used) : word;
    writer->used = (writer->used + count) & 63;
}

BO_INLINE void append_copies(bit_writer *writer, bool bit, int64_t count)
{
    for (; count > 0; count -= 64) append_bits(writer, -(uint64_t)bit, bo_min(count, 64));
}

BO_INLINE void append_string(bit_writer *writer, const uint64_t *words, int64_t at, int64_t count)
{
    const int64_t end = at + count;
    if (count >= 64) {
        const int64_t head = -writer->used & 63;
        if (head) append_bits(writer, get_bits(words, at), head);
        for (at += head; at + 8 * VECTOR_BYTES <= end; at += 8 * VECTOR_BYTES) {
            const vec_u64 low = (vec_u64)load_low(words + (at >> 6), VECTOR_BYTES);
            const vec_u64 high = (vec_u64)load_low(words + (at >> 6) + 1, VECTOR_BYTES);
            store_low(writer->next, (bytes)(low >> (at & 63) | high << 1 << (~at & 63)), VECTOR_BYTES);
            writer->next += VECTOR_BYTES / 8;
        }
        for (; at + 64 <= end; at += 64) *writer->next++ = get_bits(words, at);
    }
    if (at < end) append_bits(writer, get_bits(words, at), end - at);
}

BO_INLINE void finish_bits(bit_writer *writer)
{
    if (writer->used) *writer->next = writer->pending;
}

#endif
