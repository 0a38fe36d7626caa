/* Compiled once for each target (BO_TARGET) and dtype (BO_DTYPE). */
#include "pool/reductions.h"
#include "runtime/kernels.h"
#include "staging/convert.h"
#if IS_FLOAT
#include "pool/add_at.h"
#include "select/midpoints.h"
#include "sparse/add_rows.h"
#else
#include "select/network.h"
#include "select/partition.h"
#endif

const bo_typed_kernels BO_PASTE(BO_PASTE(bo, BO_TARGET), BO_DTYPE) = {
    .reductions = reductions,
#if IS_FLOAT
    .to_float32 = to_float32,
    .from_float32 = from_float32,
    .add_rows = add_rows,
    .add_at = add_at,
    .midpoints = midpoints,
#else
    .to_floats = to_floats,
    .sort_in_lanes = sort_in_lanes,
    .partition = select_by_partitions,
#endif
};
