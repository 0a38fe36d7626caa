/* One call of an operator: its arguments, the tensors that it makes, and the ways in which it ends. */
#ifndef BO_TORCH_CALL_H
#define BO_TORCH_CALL_H

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "../../native/huge_pages.h"
#include "threads.h"

static const bo_function_table *bo;
static int32_t torch_dtypes[BO_DTYPES]; /* -1 for those that we leave to PyTorch */

typedef enum {
    DONE,
    REFUSED,    /* the arguments do not suit our kernel, and `cause` may say why */
    FAILED,     /* a function of PyTorch's raised, unless there is a `cause` */
    INTERRUPTED /* a signal's handler raised, and its exception is pending */
} outcome;

typedef struct {
    const value *arguments;
    int variant, owned_count, result_count;
    handle owned[16], results[4];
    void *scratch; /* freed when the call ends */
    const char *cause;
} call;

#define TRY(step)                          \
    do {                                   \
        const outcome ending = (step);     \
        if (ending != DONE) return ending; \
    } while (0)
/* These three need the call to be named `c`. */
#define REQUIRE(holds, why) TRY((holds) ? DONE : (c->cause = (why), REFUSED))
#define TRY_LIBRARY(status) TRY(library_outcome(c, status))
#define TRY_TORCH(status) TRY((status) ? (c->cause = NULL, FAILED) : DONE)

static outcome library_outcome(call *c, bo_status status)
{
    if (was_interrupted) return was_interrupted = false, INTERRUPTED;
    REQUIRE(status == BO_OK, bo->last_error());
    return DONE;
}

/* ---- Arguments ---- */

static value optional(value boxed) { return boxed ? *(value *)boxed : 0; }

static double as_double(value bits)
{
    double number;
    return memcpy(&number, &bits, sizeof number), number;
}

typedef struct {
    int32_t count;
    int64_t at[BO_MAX_DIMS];
} integers;

static outcome read_integers(call *c, value list, integers *numbers)
{
    size_t count = 0;
    if (list) torch_list_size((handle)list, &count);
    REQUIRE(count <= BO_MAX_DIMS, "a list has more entries than a tensor can have axes");
    for (size_t i = 0; i < count; i++) torch_list_get_item((handle)list, i, (value *)&numbers->at[i]);
    numbers->count = (int32_t)count;
    return DONE;
}

/* ---- Tensors ---- */

typedef struct {
    bo_tensor t;
    handle source;
    const int64_t *steps; /* strides in elements */
    int64_t strides[BO_MAX_DIMS], size;
} tensor;

static size_t itemsize(const tensor *x) { return aoti_torch_dtype_element_size(torch_dtypes[x->t.dtype]); }

/* All but the data. */
static outcome describe(call *c, handle source, tensor *x)
{
    int64_t ndim;
    int32_t dtype, layout, device, ours = 0;
    x->t = (bo_tensor){.strides = x->strides}, x->source = source, x->size = 1;
    REQUIRE(!aoti_torch_get_layout(source, &layout) && layout == aoti_torch_layout_strided() &&
                !aoti_torch_get_device_type(source, &device) && device == aoti_torch_device_type_cpu() &&
                !aoti_torch_get_dim(source, &ndim) && ndim <= BO_MAX_DIMS &&
                !aoti_torch_get_sizes(source, &x->t.shape) && !aoti_torch_get_strides(source, &x->steps) &&
                !aoti_torch_get_dtype(source, &dtype),
            "blockops needs a dense CPU tensor of at most 64 axes");
    while (ours < BO_DTYPES && torch_dtypes[ours] != dtype) ours++;
    REQUIRE(ours < BO_DTYPES, "blockops has no kernels for this dtype");
    x->t.dtype = (bo_dtype)ours, x->t.ndim = (int32_t)ndim;
    for (int axis = 0; axis < ndim; axis++) {
        x->strides[axis] = (int64_t)((uint64_t)x->steps[axis] * itemsize(x));
        x->size = (int64_t)((uint64_t)x->size * (uint64_t)x->t.shape[axis]);
    }
    return DONE;
}

static bool is_float(const tensor *x) { return x->t.dtype <= BO_FLOAT64; }

static bool has_shape(const tensor *x, int32_t ndim, const int64_t *shape)
{
    return x->t.ndim == ndim && (!ndim || !memcmp(x->t.shape, shape, (size_t)ndim * sizeof *shape));
}

/* Asking for a constant pointer leaves a copy-on-write tensor uncopied. */
static outcome read_tensor(call *c, value source, tensor *x)
{
    TRY(describe(c, (handle)source, x));
    REQUIRE(!torch_get_const_data_ptr(x->source, &x->t.data) && (x->t.data || !x->size),
            "the tensor has no data");
    return DONE;
}

static outcome write_tensor(call *c, handle target, tensor *y)
{
    TRY(describe(c, target, y));
    TRY_TORCH(torch_get_mutable_data_ptr(target, &y->t.data));
    return DONE;
}

/* The slot for a handle that is to be deleted when the call ends. */
static handle *own(call *c)
{
    assert(c->owned_count < (int)(sizeof c->owned / sizeof *c->owned));
    c->owned[c->owned_count] = NULL;
    return &c->owned[c->owned_count++];
}

static outcome give(call *c, handle result) { return c->results[c->result_count++] = result, DONE; }

static value share(handle source)
{
    handle copy = NULL;
    aoti_torch_new_tensor_handle(source, &copy);
    return (value)copy;
}

/* Calls an operator that returns one tensor, which it leaves in `stack[0]`. It consumes the arguments. */
static outcome dispatch(call *c, const char *name, const char *overload, value *stack)
{
    TRY_TORCH(torch_call_dispatcher(name, overload, stack, SHIM_VERSION));
    *own(c) = (handle)stack[0];
    return DONE;
}

static outcome copy(call *c, handle target, handle source)
{
    return dispatch(c, "aten::copy_", "", (value[]){share(target), share(source), false});
}

/* `y` has no gaps. */
static void ask_for_huge_pages(const tensor *y)
{
    bo_ask_for_huge_pages(y->t.data, (size_t)y->size * itemsize(y));
}

static outcome adopt_result(call *c, handle made, tensor *y)
{
    TRY(write_tensor(c, made, y));
    return ask_for_huge_pages(y), DONE;
}

static outcome allocate(call *c, bo_dtype dtype, int32_t ndim, const int64_t *shape, const int64_t *steps,
                        tensor *y)
{
    handle *made = own(c);
    TRY_TORCH(aoti_torch_empty_strided(ndim, shape, steps, torch_dtypes[dtype], aoti_torch_device_type_cpu(),
                                       0, made));
    return adopt_result(c, *made, y);
}

static int axis_from_inside(int place, int32_t ndim, bool channels_last)
{
    if (!channels_last) return ndim - 1 - place;
    return place == 0 ? 1 : place == ndim - 1 ? 0 : ndim - place;
}

static void dense_steps(int32_t ndim, const int64_t *shape, bool channels_last, int64_t *steps)
{
    for (int64_t place = 0, step = 1; place < ndim; place++) {
        const int axis = axis_from_inside((int)place, ndim, channels_last);
        steps[axis] = step, step *= shape[axis] ? shape[axis] : 1;
    }
}

static outcome allocate_dense(call *c, bo_dtype dtype, int32_t ndim, const int64_t *shape, bool channels_last,
                              tensor *y)
{
    int64_t steps[BO_MAX_DIMS];
    dense_steps(ndim, shape, channels_last, steps);
    return allocate(c, dtype, ndim, shape, steps, y);
}

static bool is_dense(const tensor *x, bool channels_last)
{
    int64_t steps[BO_MAX_DIMS];
    dense_steps(x->t.ndim, x->t.shape, channels_last, steps);
    return !x->t.ndim || !memcmp(steps, x->steps, (size_t)x->t.ndim * sizeof *steps);
}

static bool has_usual_layout(const tensor *x)
{
    return is_dense(x, false) || (x->t.ndim > 2 && is_dense(x, true));
}

/* The usual layouts spare a call of the dispatcher. */
static outcome allocate_like(call *c, const tensor *x, tensor *y)
{
    if (has_usual_layout(x)) return allocate(c, x->t.dtype, x->t.ndim, x->t.shape, x->steps, y);
    value stack[6] = {share(x->source)};
    TRY(dispatch(c, "aten::empty_like", "", stack));
    return adopt_result(c, (handle)stack[0], y);
}

#endif
