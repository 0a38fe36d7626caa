/* Conversions between masks of one bit and of one byte an element. */
#ifndef BO_DROPOUT_BOOLS_H
#define BO_DROPOUT_BOOLS_H

#include "simd/simd.h"

static void unpack_bools(const uint64_t *words, int64_t count, uint8_t *out)
{
    const uint8_t *bits = (const uint8_t *)words;
    int64_t i = 0;
    for (; i + VECTOR_BYTES <= count; i += VECTOR_BYTES)
        store_low(out + i, bytes_from_bits(bits + i / 8), VECTOR_BYTES);
    if (i < count) store_some(out + i, bytes_from_bits(bits + i / 8), count - i);
}

static void pack_bools(const uint8_t *bools, int64_t count, uint8_t *packed)
{
    int64_t i = 0;
    for (; i + VECTOR_BYTES <= count; i += VECTOR_BYTES) {
        uint64_t bits = nonzero_bytes(load_low(bools + i, VECTOR_BYTES));
        memcpy(packed + i / 8, &bits, VECTOR_BYTES / 8);
    }
    if (i < count) {
        uint64_t bits = nonzero_bytes(load_some(bools + i, count - i));
        memcpy(packed + i / 8, &bits, (size_t)(count - i + 7) / 8);
    }
}

#endif
