/* Compiled once for each target (BO_TARGET) and dtype (BO_DTYPE). */
#include "pool/reductions.h"
#include "runtime/kernels.h"
#if IS_FLOAT
#include "pool/add_at.h"
#include "sparse/add_rows.h"
#include "staging/convert.h"
#endif

const bo_typed_kernels BO_PASTE(BO_PASTE(bo, BO_TARGET), BO_DTYPE) = {
    .reductions = reductions,
#if IS_FLOAT
    .to_float32 = to_float32,
    .from_float32 = from_float32,
    .add_rows = add_rows,
    .add_at = add_at,
#endif
};
