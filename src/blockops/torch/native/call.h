/* One call of an operator: its arguments, the tensors that it makes, and the ways in which it ends. */
#ifndef BO_TORCH_CALL_H
#define BO_TORCH_CALL_H

#include <assert.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

#include "../../native/huge_pages.h"
#include "blockops.h"
#include "shim.h"

static const bo_function_table *bo;
static const bo_executor *default_executor;
static int32_t torch_dtypes[BO_DTYPES]; /* -1 for those that we leave to PyTorch */

/* A call that is REFUSED goes to PyTorch's own kernel, or is an error if the operator is ours. */
typedef enum { DONE, REFUSED, FAILED } outcome;

typedef struct {
    const value *arguments;
    int variant, owned_count, result_count;
    handle owned[24], results[4];
    void *scratch; /* freed when the call ends */
    const char *cause;
    jmp_buf exit;
} call;

static void require(call *c, bool holds, const char *cause)
{
    if (holds) return;
    c->cause = cause;
    longjmp(c->exit, REFUSED);
}

/* A signal's handler has raised during this thread's call, and its exception is pending. */
static _Thread_local bool was_interrupted;

static void require_ok(call *c, bo_status status)
{
    if (was_interrupted) was_interrupted = false, longjmp(c->exit, FAILED);
    require(c, !status, status ? bo->last_error() : NULL);
}

static void check(call *c, int32_t shim_status)
{
    if (shim_status) longjmp(c->exit, FAILED);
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

static void read_integers(call *c, value list, integers *numbers)
{
    size_t count = 0;
    if (list) torch_list_size((handle)list, &count);
    require(c, count <= BO_MAX_DIMS, "a list has more entries than a tensor can have axes");
    for (size_t i = 0; i < count; i++) torch_list_get_item((handle)list, i, (value *)&numbers->at[i]);
    numbers->count = (int32_t)count;
}

/* ---- Tensors ---- */

typedef struct {
    bo_tensor t;
    handle source;
    const int64_t *steps; /* strides in elements */
    int64_t strides[BO_MAX_DIMS], size;
} tensor;

/* Safe on any tensor, even one that only stands for data. */
static void describe(call *c, handle source, tensor *x)
{
    int64_t ndim;
    int32_t dtype, layout, device, ours = 0;
    x->t = (bo_tensor){.strides = x->strides}, x->source = source, x->size = 1;
    require(c,
            !aoti_torch_get_layout(source, &layout) && layout == aoti_torch_layout_strided() &&
                !aoti_torch_get_device_type(source, &device) && device == aoti_torch_device_type_cpu() &&
                !aoti_torch_get_dim(source, &ndim) && ndim <= BO_MAX_DIMS &&
                !aoti_torch_get_sizes(source, &x->t.shape) && !aoti_torch_get_strides(source, &x->steps) &&
                !aoti_torch_get_dtype(source, &dtype),
            "blockops needs a dense CPU tensor of at most 64 axes");
    while (ours < BO_DTYPES && torch_dtypes[ours] != dtype) ours++;
    require(c, ours < BO_DTYPES, "blockops has no kernels for this dtype");
    x->t.dtype = (bo_dtype)ours, x->t.ndim = (int32_t)ndim;
    for (int axis = 0; axis < ndim; axis++) {
        x->strides[axis] = (int64_t)((uint64_t)x->steps[axis] * aoti_torch_dtype_element_size(dtype));
        x->size = (int64_t)((uint64_t)x->size * (uint64_t)x->t.shape[axis]);
    }
}

static bool is_float(const tensor *x) { return x->t.dtype <= BO_FLOAT64; }

static bool has_shape(const tensor *x, int32_t ndim, const int64_t *shape)
{
    return x->t.ndim == ndim && (!ndim || !memcmp(x->t.shape, shape, (size_t)ndim * sizeof *shape));
}

/* Asking for a constant pointer leaves a lazy clone lazy. */
static bool has_data(tensor *x)
{
    return !torch_get_const_data_ptr(x->source, &x->t.data) && (x->t.data || !x->size);
}

static void read_tensor(call *c, value source, tensor *x)
{
    describe(c, (handle)source, x);
    require(c, has_data(x), "the tensor has no data");
}

static void write_tensor(call *c, handle target, tensor *y)
{
    describe(c, target, y);
    check(c, torch_get_mutable_data_ptr(target, &y->t.data));
}

/* The slot for a handle that is to be deleted when the call ends. */
static handle *own(call *c)
{
    assert(c->owned_count < (int)(sizeof c->owned / sizeof *c->owned));
    c->owned[c->owned_count] = NULL;
    return &c->owned[c->owned_count++];
}

static void give(call *c, handle result) { c->results[c->result_count++] = result; }

static value share(handle source)
{
    handle copy = NULL;
    aoti_torch_new_tensor_handle(source, &copy);
    return (value)copy;
}

static value share_argument(const call *c, int place) { return share((handle)c->arguments[place]); }

/* An optional that is present. */
static value box(value content)
{
    value *boxed = NULL;
    if (!torch_new_stable_ivalue(&boxed)) *boxed = content;
    return (value)boxed;
}

/* Calls an operator that has one tensor for a result, or for its first. It consumes the stack. */
static handle dispatch(call *c, const char *name, const char *overload, value *stack)
{
    check(c, torch_call_dispatcher(name, overload, stack, SHIM_VERSION));
    return *own(c) = (handle)stack[0];
}

static handle copy(call *c, handle target, handle source)
{
    return dispatch(c, "aten::copy_", "", (value[]){share(target), share(source), false});
}

/* PyTorch takes a large result from malloc, often on fresh pages. Faulting in small ones would take several
   times as long as the kernel that fills them. */
static void adopt_result(call *c, handle made, tensor *y)
{
    write_tensor(c, made, y);
#ifdef MADV_HUGEPAGE
    const uintptr_t huge_page = 2 << 20, start = (uintptr_t)y->t.data;
    const uintptr_t end =
        start + (uintptr_t)y->size * aoti_torch_dtype_element_size(torch_dtypes[y->t.dtype]);
    const uintptr_t first = (start + huge_page - 1) & -huge_page, last = end & -huge_page;
    if (first < last && bo_wants_huge_pages()) madvise((void *)first, last - first, MADV_HUGEPAGE);
#endif
}

static void allocate(call *c, bo_dtype dtype, int32_t ndim, const int64_t *shape, const int64_t *steps,
                     tensor *y)
{
    handle *made = own(c);
    check(c, aoti_torch_empty_strided(ndim, shape, steps, torch_dtypes[dtype], aoti_torch_device_type_cpu(),
                                      0, made));
    adopt_result(c, *made, y);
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

static void allocate_dense(call *c, bo_dtype dtype, int32_t ndim, const int64_t *shape, bool channels_last,
                           tensor *y)
{
    int64_t steps[BO_MAX_DIMS];
    dense_steps(ndim, shape, channels_last, steps);
    allocate(c, dtype, ndim, shape, steps, y);
}

static bool is_dense(const tensor *x, bool channels_last)
{
    int64_t steps[BO_MAX_DIMS];
    dense_steps(x->t.ndim, x->t.shape, channels_last, steps);
    return !x->t.ndim || !memcmp(steps, x->steps, (size_t)x->t.ndim * sizeof *steps);
}

/* The usual layouts spare a call of the dispatcher. */
static void allocate_like(call *c, const tensor *x, tensor *y)
{
    if (is_dense(x, false) || (x->t.ndim > 2 && is_dense(x, true)))
        allocate(c, x->t.dtype, x->t.ndim, x->t.shape, x->steps, y);
    else adopt_result(c, dispatch(c, "aten::empty_like", "", (value[6]){share(x->source)}), y);
}

/* For a kernel above autograd, which is about to call an operator that has no rule for forward-mode AD. */
static void require_no_tangent(call *c, const tensor *x)
{
    value stack[2] = {share(x->source), 0};
    bool has_tangent = true;
    require(c, !torch_call_dispatcher("aten::_unpack_dual", "", stack, SHIM_VERSION), NULL);
    aoti_torch_is_defined((handle)stack[1], &has_tangent);
    aoti_torch_delete_tensor_object((handle)stack[0]), aoti_torch_delete_tensor_object((handle)stack[1]);
    require(c, !has_tangent, NULL);
}

/* ---- PyTorch's threads ---- */

/* Asking PyTorch first also applies its limit to a thread that has not yet run one of its operators. */
static int32_t count_threads(void *context, double work)
{
    uint32_t limit = 1;
    torch_get_num_threads(&limit);
    const int32_t ours = default_executor->threads(default_executor->context, work);
    return (void)context, ours < (int32_t)limit ? ours : (int32_t)limit;
}

typedef struct {
    bo_task task;
    void *job;
} region;

static void run_shares(int64_t begin, int64_t end, void *context)
{
    const region *shared = context;
    while (begin < end) shared->task(shared->job, (int32_t)begin++);
}

static void run_region(void *context, int32_t shares, bo_task task, void *job)
{
    (void)context, torch_parallel_for(0, shares, 1, run_shares, &(region){task, job});
}

static bool is_interrupted(void *context)
{
    return (void)context, was_interrupted = default_executor->is_interrupted(default_executor->context);
}

static const bo_executor torch_threads = {NULL, count_threads, run_region, is_interrupted};

#endif
