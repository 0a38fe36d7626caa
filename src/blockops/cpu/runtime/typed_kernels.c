/* Compiled once for each target (BO_TARGET) and dtype (BO_DTYPE). */
#include "pool/reductions.h"
#include "runtime/kernels.h"
#if IS_FLOAT
#include "drop_block/apply.h"
#include "dropout/apply.h"
#include "noise/apply.h"
#include "pool/add_at.h"
#include "sparse/add_rows.h"
#include "staging/convert.h"
#endif

const bo_typed_kernels BO_PASTE(BO_PASTE(bo, BO_TARGET), BO_DTYPE) = {
    .reductions = reductions,
#if IS_FLOAT
    .apply_bits = apply_bits,
    .apply_noise = apply_noise,
    .apply_scales = apply_scales,
    .to_float32 = to_float32,
    .from_float32 = from_float32,
    .add_rows = add_rows,
    .add_at = add_at,
#endif
};
