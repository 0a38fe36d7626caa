/* Philox4x32-10 (Salmon et al., 2011), from block numbers to one byte of keep bits a block. */
#ifndef BO_RANDOM_PHILOX_H
#define BO_RANDOM_PHILOX_H

#include "random/stream.h"
#include "simd/simd.h"

#define MULTIPLIER_0 0xD2511F53u
#define MULTIPLIER_1 0xCD9E8D57u
#define KEY_STEP_0 0x9E3779B9u
#define KEY_STEP_1 0xBB67AE85u

/* Each word of a block sits in the low half of a 64-bit lane, where the widening multiply reads
   it, and the high half is ignored. Several sets of blocks run at once to hide its latency. */
enum { ROUNDS = 10, SET_BLOCKS = VECTOR_BYTES / 8, SETS = PHILOX_SETS, GROUP_BLOCKS = SETS * SET_BLOCKS };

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
