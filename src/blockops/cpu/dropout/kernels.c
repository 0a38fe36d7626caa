/* Compiled once for each target (BO_TARGET) and float dtype (BO_DTYPE). */
#include "dropout/rules.h"

#define NAMED(name) BO_PASTE(BO_PASTE(bo, BO_TARGET), BO_PASTE(random, name))

const bo_rule_kernels NAMED(BO_DTYPE) = {apply, draw_and_apply};

/* Draws are the same for every dtype, so one unit has their kernels. */
#ifdef BO_DTYPE_float32
#include "dropout/arrange_bits.h"
#include "dropout/arrange_normals.h"
#include "dropout/bools.h"
#include "dropout/grow_blocks.h"
#include "random/bernoulli.h"
#include "random/normal.h"

extern const bo_rule_kernels NAMED(float16), NAMED(bfloat16), NAMED(float64);

const bo_random_kernels NAMED(kernels) = {
    .bits = {draw_bits, arrange_bits},
    .normals = {draw_normals, arrange_normals},
    .rules = {&NAMED(float16), &NAMED(bfloat16), &NAMED(float32), &NAMED(float64),
              [BO_BOOL] = &(const bo_rule_kernels){.apply = unpack_bools}},
    .finish_uncached_stores = finish_uncached_stores,
    .pack_bools = pack_bools,
    .grow_blocks = grow_blocks,
    .count_bits = count_bits,
};
#endif
