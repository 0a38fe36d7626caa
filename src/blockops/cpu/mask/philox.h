/* Philox4x32-10 (Salmon et al., 2011), from block numbers to one byte of keep bits a block. */
#ifndef BO_MASK_PHILOX_H
#define BO_MASK_PHILOX_H

#include "../simd/target.h"
#include "mask.h"

#define MULTIPLIER_0 0xD2511F53u
#define MULTIPLIER_1 0xCD9E8D57u
#define KEY_STEP_0 0x9E3779B9u
#define KEY_STEP_1 0xBB67AE85u

/* Each word of a block sits in the low half of a 64-bit lane, where the widening multiply reads
   it, and the high half is ignored. Several sets of blocks run at once to hide its latency. */
enum {
    ROUNDS = 10,
    SET_BLOCKS = VECTOR_BYTES / 8,
    SETS = VECTOR_BYTES == 64 ? 4 : 2,
    GROUP_BLOCKS = SETS * SET_BLOCKS
};

typedef struct {
    vec_u64 keys[ROUNDS][2];
    vec_u16 upper_threshold;
    const bo_stream *stream;
} generator;

BO_INLINE void start_generator(generator *gen, const bo_stream *stream)
{
    vec_u64 key_0 = stream->seed + (vec_u64){0}, key_1 = key_0 >> 32;
    BO_UNROLL
    for (int round = 0; round < ROUNDS; round++, key_0 += KEY_STEP_0, key_1 += KEY_STEP_1) {
        gen->keys[round][0] = key_0;
        gen->keys[round][1] = key_1;
    }
    gen->upper_threshold = (uint16_t)(stream->threshold >> 16) + (vec_u16){0};
    gen->stream = stream;
}

/* Plane 1 decides an element whose plane 0 equals the threshold's upper half. */
BO_NOINLINE bool loses_tie(const bo_stream *stream, uint64_t block, int lane)
{
    uint32_t word[4] = {(uint32_t)block, (uint32_t)(block >> 32) | 1u << 28, stream->stream, stream->step};
    uint32_t key_0 = (uint32_t)stream->seed, key_1 = (uint32_t)(stream->seed >> 32);
    for (int round = 0; round < ROUNDS; round++, key_0 += KEY_STEP_0, key_1 += KEY_STEP_1) {
        uint64_t product_0 = (uint64_t)word[0] * MULTIPLIER_0, product_1 = (uint64_t)word[2] * MULTIPLIER_1;
        word[0] = (uint32_t)(product_1 >> 32) ^ word[1] ^ key_0;
        word[1] = (uint32_t)product_1;
        word[2] = (uint32_t)(product_0 >> 32) ^ word[3] ^ key_1;
        word[3] = (uint32_t)product_0;
    }
    return (uint16_t)(word[lane / 2] >> 16 * (lane % 2)) < (uint16_t)stream->threshold;
}

BO_INLINE vec_u64 multiply_low(vec_u64 words, uint32_t factor)
{
#if BO_AVX512
    return (vec_u64)_mm512_mul_epu32((__m512i)words, _mm512_set1_epi64(factor));
#elif BO_AVX2
    return (vec_u64)_mm256_mul_epu32((__m256i)words, _mm256_set1_epi64x(factor));
#elif BO_SSE2
    return (vec_u64)_mm_mul_epu32((__m128i)words, _mm_set1_epi64x(factor));
#else
    return (vec_u64)vmull_n_u32(vmovn_u64((uint64x2_t)words), factor);
#endif
}

BO_INLINE vec_u64 swap_halves(vec_u64 words)
{
#if BO_AVX512
    return (vec_u64)_mm512_shuffle_epi32((__m512i)words, _MM_PERM_CDAB);
#elif BO_AVX2
    return (vec_u64)_mm256_shuffle_epi32((__m256i)words, 0xB1);
#elif BO_SSE2
    return (vec_u64)_mm_shuffle_epi32((__m128i)words, 0xB1);
#else
    return (vec_u64)vrev64q_u32((uint32x4_t)words);
#endif
}

BO_INLINE vec_u64 xor_three(vec_u64 a, vec_u64 b, vec_u64 c)
{
#if BO_AVX512
    return (vec_u64)_mm512_ternarylogic_epi64((__m512i)a, (__m512i)b, (__m512i)c, 0x96);
#else
    return a ^ (b ^ c);
#endif
}

/* The last round of half a block, which leaves its two words side by side in the lane. */
BO_INLINE vec_u64 last_round(vec_u64 product, vec_u64 word, vec_u64 key)
{
#if BO_AVX512
    return (vec_u64)_mm512_mask_ternarylogic_epi32((__m512i)swap_halves(product), 0x5555, (__m512i)word,
                                                   (__m512i)key, 0x96);
#else
    return swap_halves(product) ^ ((word ^ key) & 0xffffffffu);
#endif
}

/* Puts the eight draws of each block together, in the order that draws_above expects. */
BO_INLINE void join_words(vec_u64 front, vec_u64 back, vec_u16 draws[2])
{
#if BO_AVX512
    const __m512i first = _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11);
    const __m512i second = _mm512_setr_epi64(4, 12, 5, 13, 6, 14, 7, 15);
    draws[0] = (vec_u16)_mm512_permutex2var_epi64((__m512i)front, first, (__m512i)back);
    draws[1] = (vec_u16)_mm512_permutex2var_epi64((__m512i)front, second, (__m512i)back);
#elif BO_AVX2
    draws[0] = (vec_u16)_mm256_unpacklo_epi64((__m256i)front, (__m256i)back);
    draws[1] = (vec_u16)_mm256_unpackhi_epi64((__m256i)front, (__m256i)back);
#else
    draws[0] = (vec_u16)(vec_u64){front[0], back[0]};
    draws[1] = (vec_u16)(vec_u64){front[1], back[1]};
#endif
}

/* Writes a bit for each draw of a set that is at least `limit`. */
BO_INLINE void draws_above(const vec_u16 draws[2], vec_u16 limit, uint8_t *bits)
{
#if BO_AVX512
    for (int half = 0; half < 2; half++) {
        __mmask32 above = _mm512_cmpge_epu16_mask((__m512i)draws[half], (__m512i)limit);
        memcpy(bits + 4 * half, &above, 4);
    }
#else
    vec_u16 first = (vec_u16)(draws[0] >= limit), second = (vec_u16)(draws[1] >= limit);
#if BO_AVX2
    uint32_t above = (uint32_t)_mm256_movemask_epi8(_mm256_packs_epi16((__m256i)first, (__m256i)second));
#elif BO_SSE2
    uint32_t above = (uint32_t)_mm_movemask_epi8(_mm_packs_epi16((__m128i)first, (__m128i)second));
#else
    uint32_t above = (uint32_t)nonzero_bytes((bytes)vuzp1q_u8((uint8x16_t)first, (uint8x16_t)second));
#endif
    memcpy(bits, &above, SET_BLOCKS);
#endif
}

BO_INLINE bool any_tie(vec_u16 draws[SETS][2], const int sets, vec_u16 limit)
{
#if BO_AVX512
    __mmask32 differs[2] = {~0u, ~0u};
    BO_UNROLL
    for (int i = 0; i < 2 * sets; i++)
        differs[i % 2] =
            _mm512_mask_cmpneq_epu16_mask(differs[i % 2], (__m512i)draws[i / 2][i % 2], (__m512i)limit);
    return (differs[0] & differs[1]) != ~0u;
#else
    vec_u16 ties = {0};
    BO_UNROLL
    for (int i = 0; i < 2 * sets; i++) ties |= (vec_u16)(draws[i / 2][i % 2] == limit);
    return nonzero_bytes((bytes)ties) != 0;
#endif
}

/* Draws `sets` sets of blocks: those of `listed`, or else those from `first`, which must then share
   their upper 32 bits. That keeps much of the first two rounds out of the caller's loop. */
BO_INLINE void draw_group(const generator *gen, const int sets, const bool is_listed, const uint64_t *listed,
                          uint64_t first, uint64_t upper, uint8_t *bits)
{
    static const uint64_t in_order[32] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                                          16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31};
    vec_u64 word[SETS][4];
    vec_u16 draws[SETS][2];
    BO_UNROLL
    for (int set = 0; set < sets; set++) {
        vec_u64 blocks = (vec_u64)load_low((is_listed ? listed : in_order) + set * SET_BLOCKS, VECTOR_BYTES);
        word[set][0] = is_listed ? blocks : blocks + first;
        word[set][1] = is_listed ? blocks >> 32 : upper + (vec_u64){0};
        word[set][2] = gen->stream->stream + (vec_u64){0};
        word[set][3] = gen->stream->step + (vec_u64){0};
    }
    BO_UNROLL
    for (int round = 0; round < ROUNDS; round++) {
        const vec_u64 *key = gen->keys[round];
        BO_UNROLL
        for (int set = 0; set < sets; set++) {
            vec_u64 *w = word[set];
            vec_u64 product_0 = multiply_low(w[0], MULTIPLIER_0),
                    product_1 = multiply_low(w[2], MULTIPLIER_1);
            if (round == ROUNDS - 1) {
                join_words(last_round(product_1, w[1], key[0]), last_round(product_0, w[3], key[1]),
                           draws[set]);
                draws_above(draws[set], gen->upper_threshold, bits + set * SET_BLOCKS);
                continue;
            }
            w[0] = xor_three(swap_halves(product_1), w[1], key[0]);
            w[1] = product_1;
            w[2] = xor_three(swap_halves(product_0), w[3], key[1]);
            w[3] = product_0;
        }
    }
    if (!BO_RARELY(any_tie(draws, sets, gen->upper_threshold))) return;

    uint64_t ties[SETS] = {0};
    BO_UNROLL
    for (int set = 0; set < sets; set++) {
        /* Only a tie gives all ones here. */
        vec_u16 alike[2] = {~draws[set][0] ^ gen->upper_threshold, ~draws[set][1] ^ gen->upper_threshold};
        draws_above(alike, ~(vec_u16){0}, (uint8_t *)&ties[set]);
    }
    for (int set = 0; set < sets; set++)
        for (uint64_t left = ties[set]; left; left &= left - 1) {
            int place = __builtin_ctzll(left), block = set * SET_BLOCKS + place / 8;
            if (loses_tie(gen->stream, is_listed ? listed[block] : first + block, place % 8))
                bits[block] &= (uint8_t) ~(1 << place % 8);
        }
}

#endif
