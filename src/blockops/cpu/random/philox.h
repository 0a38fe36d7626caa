/* Philox4x32-10 (Salmon et al., 2011), from block numbers to one byte of keep bits a block. */
#ifndef BO_RANDOM_PHILOX_H
#define BO_RANDOM_PHILOX_H

#include "random/stream.h"
#include "simd/simd.h"

#define MULTIPLIER_0 0xD2511F53u
#define MULTIPLIER_1 0xCD9E8D57u
#define KEY_STEP_0 0x9E3779B9u
#define KEY_STEP_1 0xBB67AE85u

/* Several sets of blocks run at once, to hide the latency of the multiply. */
enum { ROUNDS = PHILOX_ROUNDS, SETS = PHILOX_SETS, GROUP_BLOCKS = SETS * SET_BLOCKS };

static const uint64_t IN_ORDER[32] = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                                      16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31};

typedef struct {
    vec_u64 keys[2][ROUNDS], stream_word, step_word;
    vec_u16 upper_threshold;
    const bo_stream *stream;
} generator;

BO_INLINE vec_u64 splat_word(uint32_t word) { return (vec_u64)(word + (vec_u32){0}); }

BO_INLINE void start_generator(generator *gen, const bo_stream *stream)
{
    uint32_t key_0 = (uint32_t)stream->seed, key_1 = (uint32_t)(stream->seed >> 32);
    BO_UNROLL
    for (int round = 0; round < ROUNDS; round++, key_0 += KEY_STEP_0, key_1 += KEY_STEP_1) {
        gen->keys[0][round] = round_key(key_0, key_0 - KEY_STEP_0);
        gen->keys[1][round] = round_key(key_1, key_1 - KEY_STEP_1);
    }
    gen->stream_word = splat_word(stream->stream);
    gen->step_word = splat_word(stream->step);
    gen->upper_threshold = (uint16_t)(stream->threshold >> 16) + (vec_u16){0};
    gen->stream = stream;
}

/* Turns the first two words of each set's counters into the blocks' four words. */
BO_INLINE void run_rounds(const generator *gen, const int sets, vec_u64 word[SETS][4])
{
    BO_UNROLL
    for (int round = 0; round < ROUNDS; round++) {
        BO_UNROLL
        for (int set = 0; set < sets; set++) {
            vec_u64 *w = word[set];
            const vec_u64 word_0 = w[0], word_3 = round ? w[3] : gen->step_word;
            half_round(round ? w[2] : gen->stream_word, MULTIPLIER_1, w[1], gen->keys[0], round, w);
            half_round(word_0, MULTIPLIER_0, word_3, gen->keys[1], round, w + 2);
        }
    }
}

/* Lists the `count` blocks from `first`. It may write a vector's worth more. */
BO_INLINE void list_blocks(uint64_t *blocks, uint64_t first, int64_t count)
{
    const vec_u64 numbers = (vec_u64)load_low(IN_ORDER, VECTOR_BYTES) + first;
    int64_t i = 0;
    do store_low(blocks + i, (bytes)(numbers + (uint64_t)i), VECTOR_BYTES);
    while ((i += VECTOR_BYTES / 8) < count);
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
    vec_u64 word[SETS][4];
    vec_u16 draws[SETS][DRAW_VECTORS];
    BO_UNROLL
    for (int set = 0; set < sets; set++) {
        const uint64_t *blocks = (is_listed ? listed : IN_ORDER) + set * SET_BLOCKS;
        word[set][0] = (vec_u64)((vec_u32)block_words(blocks, false) + (uint32_t)(is_listed ? 0 : first));
        word[set][1] = is_listed ? block_words(blocks, true) : splat_word((uint32_t)upper);
    }
    run_rounds(gen, sets, word);
    BO_UNROLL
    for (int set = 0; set < sets; set++) {
        join_words(word[set], draws[set]);
        draws_above(draws[set], gen->upper_threshold, bits + set * SET_BLOCKS);
    }
    if (!BO_RARELY(any_tie(draws, sets, gen->upper_threshold))) return;

    uint64_t ties[SETS] = {0};
    BO_UNROLL
    for (int set = 0; set < sets; set++) {
        /* Only a tie gives all ones here. */
        vec_u16 alike[DRAW_VECTORS];
        BO_UNROLL
        for (int i = 0; i < DRAW_VECTORS; i++) alike[i] = ~draws[set][i] ^ gen->upper_threshold;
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
