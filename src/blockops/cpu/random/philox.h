/* Philox4x32-10 (Salmon et al., 2011), from block numbers to the draws of their elements. */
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
/* The elements of one pass of the loop that draws and applies. */
enum { FUSED_GROUP = 8 * SET_BLOCKS * FUSED_SETS };

static const uint64_t IN_ORDER[8] = {0, 1, 2, 3, 4, 5, 6, 7};

typedef struct {
    vec_u64 keys[2][ROUNDS], stream_word, step_word;
    vec_u16 upper_threshold, lower_threshold;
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
    gen->lower_threshold = (uint16_t)stream->threshold + (vec_u16){0};
}

/* The first two words of the counters of consecutive sets from block `first`, each listed in `order`. A
   caller whose blocks all have one `upper` word keeps much of the first two rounds out of its loop. */
BO_INLINE void count_from(uint64_t first, uint64_t upper, const uint64_t *order, const int sets,
                          vec_u64 word[][4])
{
    BO_UNROLL
    for (int set = 0; set < sets; set++) {
        word[set][0] =
            (vec_u64)((vec_u32)block_words(order, false) + (uint32_t)(set * SET_BLOCKS) + (uint32_t)first);
        word[set][1] = splat_word((uint32_t)upper);
    }
}

/* The same for one set of listed blocks, in any plane. */
BO_INLINE void count_listed(const uint64_t *blocks, uint32_t plane, vec_u64 word[4])
{
    word[0] = block_words(blocks, false);
    word[1] = block_words(blocks, true) | splat_word(plane << 28);
}

/* All the rounds turn the first two words of each set's counters into the blocks' four words. */
BO_INLINE void run_rounds(const generator *gen, const int begin, const int end, const int sets,
                          vec_u64 word[][4])
{
    BO_UNROLL
    for (int round = begin; round < end; round++) {
        BO_UNROLL
        for (int set = 0; set < sets; set++) {
            vec_u64 *w = word[set];
            const vec_u64 word_0 = w[0], word_3 = round ? w[3] : gen->step_word;
            half_round(round ? w[2] : gen->stream_word, MULTIPLIER_1, w[1], gen->keys[0], round, w);
            if (round > 1) finish_pair(w);
            half_round(word_0, MULTIPLIER_0, word_3, gen->keys[1], round, w + 2);
            if (round > 1) finish_pair(w + 2);
        }
    }
}

BO_INLINE void store_above(const vec_u16 *draws, vec_u16 limit, const bool as_flags, int set, uint8_t *kept)
{
    if (as_flags) flags_above(draws, limit, kept + set * SET_BLOCKS * FLAG_BITS);
    else draws_above(draws, limit, kept + set * SET_BLOCKS);
}

/* Plane 1 decides a draw that ties with the threshold's upper half, so this draws sets again from both
 planes. `blocks` lists their blocks, or else it is the order in which count_from took them from `first`. */
BO_NOINLINE void mend_ties(const generator *gen, int sets, const uint64_t *blocks, bool is_list,
                           uint64_t first, bool as_flags, uint8_t *kept)
{
    for (int set = 0; set < sets; set++) {
        uint64_t own[SET_BLOCKS];
        for (int i = 0; i < SET_BLOCKS; i++)
            own[i] = is_list ? blocks[set * SET_BLOCKS + i] : first + set * SET_BLOCKS + blocks[i];
        vec_u64 word[2][4];
        vec_u16 upper[DRAW_VECTORS], lower[DRAW_VECTORS];
        count_listed(own, 0, word[0]), count_listed(own, 1, word[1]);
        run_rounds(gen, 0, ROUNDS, 2, word);
        join_words(word[0], upper), join_words(word[1], lower);
        for (int i = 0; i < DRAW_VECTORS; i++)
            upper[i] = (vec_u16)((upper[i] > gen->upper_threshold) |
                                 ((upper[i] == gen->upper_threshold) & (lower[i] >= gen->lower_threshold)));
        store_above(upper, ~(vec_u16){0}, as_flags, set, kept);
    }
}

/* Turns the words of plane 0 into keep bits, or into flags. The blocks are as mend_ties takes them. */
BO_INLINE void store_kept(const generator *gen, const int sets, vec_u64 word[][4], const uint64_t *blocks,
                          bool is_list, uint64_t first, const bool as_flags, uint8_t *kept)
{
    vec_u16 draws[SETS + FUSED_SETS][DRAW_VECTORS];
    BO_UNROLL
    for (int set = 0; set < sets; set++) {
        join_words(word[set], draws[set]);
        store_above(draws[set], gen->upper_threshold, as_flags, set, kept);
    }
    if (BO_RARELY(any_tie(draws, sets, gen->upper_threshold)))
        mend_ties(gen, sets, blocks, is_list, first, as_flags, kept);
}

#endif
