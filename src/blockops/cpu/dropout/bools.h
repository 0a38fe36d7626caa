/* Conversions between masks of one bit and of one byte an element. */
#ifndef BO_DROPOUT_BOOLS_H
#define BO_DROPOUT_BOOLS_H

#include "dropout/job.h"
#include "random/bits.h"

static void unpack_bools(const bo_stretch *stretch)
{
    const bo_stretch s = *stretch;
    for (int64_t i = 0; i < s.count; i += VECTOR_BYTES) {
        const uint64_t word = get_bits(s.draws, s.first_draw + i);
        const bytes bools = bytes_from_bits((const uint8_t *)&word);
        if (i + VECTOR_BYTES <= s.count) store_low((uint8_t *)s.out + i, bools, VECTOR_BYTES);
        else store_some((uint8_t *)s.out + i, bools, s.count - i);
    }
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
