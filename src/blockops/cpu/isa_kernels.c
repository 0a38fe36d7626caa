/* Compiled once for each instruction set (BO_ISA). */
#include "kernels.h"
#include "mask/bools.h"
#include "mask/draw.h"
#include "mask/view.h"

#define NAMED(name) BO_PASTE(BO_PASTE(bo, BO_ISA), name)
#define QUOTED_(name) #name
#define QUOTED(name) QUOTED_(name)

extern const bo_typed_kernels NAMED(float16), NAMED(bfloat16), NAMED(float32), NAMED(float64), NAMED(int8),
    NAMED(int16), NAMED(int32), NAMED(int64);

const bo_kernels NAMED(kernels) = {
    .name = QUOTED(BO_ISA),
    .draw = draw,
    .plan_view = plan_view,
    .apply_view = apply_view,
    .pack_bools = pack_bools,
    .unpack_bools = unpack_bools,
    .typed = {&NAMED(float16), &NAMED(bfloat16), &NAMED(float32), &NAMED(float64), &NAMED(int8),
              &NAMED(int16), &NAMED(int32), &NAMED(int64)},
};
