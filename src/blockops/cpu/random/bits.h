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
