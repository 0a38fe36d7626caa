/* Compiled once for each target (BO_TARGET). */
#include "drop_block/grow.h"
#include "dropout/bit_view.h"
#include "dropout/bools.h"
#include "noise/arrange.h"
#include "pool/index_taps.h"
#include "pool/transpose.h"
#include "random/bernoulli.h"
#include "random/normal.h"
#include "runtime/kernels.h"
#include "staging/shuffles.h"

#define NAMED(name) BO_PASTE(BO_PASTE(bo, BO_TARGET), name)

extern const bo_typed_kernels NAMED(float16), NAMED(bfloat16), NAMED(float32), NAMED(float64), NAMED(int8),
    NAMED(int16), NAMED(int32), NAMED(int64);
extern const struct bo_attention_kernels NAMED(attention_float32), NAMED(attention_float64);

const bo_kernels NAMED(kernels) = {
    .attention = {&NAMED(attention_float32), &NAMED(attention_float64)},
    .index_taps = index_taps,
    .draw = draw,
    .plan_view = plan_view,
    .apply_view = apply_view,
    .draw_normals = draw_normals,
    .arrange_normals = arrange_normals,
    .grow_blocks = grow_blocks,
    .count_bits = count_bits,
    .pack_bools = pack_bools,
    .unpack_bools = unpack_bools,
    .shuffle_pieces = HAS_PERMUTE ? shuffle_pieces : NULL,
    .transpose = transpose,
    .rows_to_lanes = rows_to_lanes,
    .lanes_to_rows = lanes_to_rows,
    .typed = {&NAMED(float16), &NAMED(bfloat16), &NAMED(float32), &NAMED(float64), &NAMED(int8),
              &NAMED(int16), &NAMED(int32), &NAMED(int64), &NAMED(int8), &NAMED(int16), &NAMED(int32),
              &NAMED(int64), &NAMED(int8)},
};
