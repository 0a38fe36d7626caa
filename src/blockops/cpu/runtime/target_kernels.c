/* Compiled once for each target (BO_TARGET). */
#include "pool/index_taps.h"
#include "pool/transpose.h"
#include "runtime/kernels.h"
#include "staging/shuffles.h"

#define NAMED(name) BO_PASTE(BO_PASTE(bo, BO_TARGET), name)

extern const bo_typed_kernels NAMED(float16), NAMED(bfloat16), NAMED(float32), NAMED(float64), NAMED(int8),
    NAMED(int16), NAMED(int32), NAMED(int64);
extern const struct bo_attention_kernels NAMED(attention_float32), NAMED(attention_float64);
extern const struct bo_random_kernels NAMED(random_kernels);

const bo_kernels NAMED(kernels) = {
    .vector_bytes = VECTOR_BYTES,
    .attention = {&NAMED(attention_float32), &NAMED(attention_float64)},
    .index_taps = index_taps,
    .random = &NAMED(random_kernels),
    .shuffle_pieces = HAS_PERMUTE ? shuffle_pieces : NULL,
    .transpose = transpose,
    .rows_to_lanes = rows_to_lanes,
    .lanes_to_rows = lanes_to_rows,
    .typed = {&NAMED(float16), &NAMED(bfloat16), &NAMED(float32), &NAMED(float64), &NAMED(int8),
              &NAMED(int16), &NAMED(int32), &NAMED(int64), &NAMED(int8), &NAMED(int16), &NAMED(int32),
              &NAMED(int64), &NAMED(int8)},
};
