/* The argmax of max pooling, as a flat tensor of taps or as scratch memory. */
#ifndef BO_TORCH_ARGMAX_H
#define BO_TORCH_ARGMAX_H

#include "call.h"

/* Gives it the output's shape and layout. */
static outcome lay_out_argmax(call *c, const bo_geometry *geometry, bool channels_last, tensor *argmax,
                              int64_t *bytes)
{
    TRY_LIBRARY(bo->argmax_dtype(geometry, &argmax->t.dtype));
    const int64_t width = argmax->t.dtype == BO_UINT8 ? 1 : argmax->t.dtype == BO_UINT16 ? 2 : 4;
    *bytes = width;
    argmax->t.ndim = geometry->ndim, argmax->t.shape = geometry->output_shape;
    dense_steps(geometry->ndim, geometry->output_shape, channels_last, argmax->strides);
    for (int axis = 0; axis < geometry->ndim; axis++)
        argmax->strides[axis] *= width, *bytes *= geometry->output_shape[axis];
    return DONE;
}

/* Lays a flat tensor of taps over the output. It may be wider than they need. */
static outcome view_argmax(call *c, const bo_geometry *geometry, bool channels_last, tensor *argmax)
{
    const int64_t room = argmax->size * (int64_t)itemsize(argmax);
    int64_t bytes;
    REQUIRE(argmax->t.ndim == 1 && (argmax->size < 2 || argmax->steps[0] == 1), "an argmax is flat");
    TRY(lay_out_argmax(c, geometry, channels_last, argmax, &bytes));
    REQUIRE(bytes <= room, "the argmax is too small for these windows");
    return DONE;
}

/* One that lasts only for the call. */
static outcome borrow_argmax(call *c, const bo_geometry *geometry, bool channels_last, tensor *argmax)
{
    int64_t bytes;
    argmax->t = (bo_tensor){.strides = argmax->strides};
    TRY(lay_out_argmax(c, geometry, channels_last, argmax, &bytes));
    argmax->t.data = c->scratch = malloc((size_t)bytes);
    REQUIRE(c->scratch, NULL);
    return DONE;
}

/* Its type goes by a bound on adaptive windows, which torch.compile can work out from symbolic sizes. */
static outcome allocate_argmax(call *c, const bo_geometry *geometry, bool is_adaptive, bool channels_last,
                               int64_t size, tensor *argmax)
{
    double taps = 1;
    for (const bo_axis *axis = geometry->axes; axis < geometry->axes + geometry->rank; axis++)
        taps *= (double)(is_adaptive ? axis->size / axis->outputs + 2 : axis->kernel);
    const bo_dtype dtype = taps <= 256 ? BO_UINT8 : taps <= 65536 ? BO_INT16 : BO_INT32;
    TRY(allocate_dense(c, dtype, 1, &size, false, argmax));
    if (taps > 256) memset(argmax->t.data, 0, (size_t)(size * argmax->strides[0]));
    return view_argmax(c, geometry, channels_last, argmax);
}

#endif
