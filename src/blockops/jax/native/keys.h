/* Reads a key: the words of a Key, or those of a JAX key of the default kind. */
#ifndef BO_JAX_KEYS_H
#define BO_JAX_KEYS_H

#include "call.h"

/* Element `index` of jax.random.bits: both words of Threefry-2x32-20 (Salmon et al., 2011) at (0, index).
   XLA would run this as a loop of several kernels, which takes longer than a small dropout. */
static uint32_t random_bits(const uint32_t key[2], uint32_t index)
{
    static const int rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
    const uint32_t schedule[3] = {key[0], key[1], key[0] ^ key[1] ^ 0x1BD11BDA};
    uint32_t left = key[0], right = key[1] + index;
    for (uint32_t round = 0; round < 20; round++) {
        const int rotation = rotations[round % 8];
        const uint32_t injection = round / 4 + 1;
        left += right;
        right = (right << rotation | right >> (32 - rotation)) ^ left;
        if (round % 4 == 3)
            left += schedule[injection % 3], right += schedule[(injection + 1) % 3] + injection;
    }
    return left ^ right;
}

static failure read_key(const bo_tensor *operand, bo_key *key)
{
    const uint32_t *words = operand->data;
    if (is_vector(operand, BO_UINT32, 2)) {
        *key = (bo_key){(uint64_t)random_bits(words, 1) << 32 | random_bits(words, 0), 0, 0};
        return SUCCESS;
    }
    REQUIRE(is_vector(operand, BO_UINT32, 4), MALFORMED);
    *key = (bo_key){(uint64_t)words[1] << 32 | words[0], words[2], words[3]};
    return SUCCESS;
}

#endif
