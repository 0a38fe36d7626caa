/* Turns one of XLA's call frames into tensors and attributes, and runs a kernel on each item of its batch.

   The attribute `depth` counts the leading axes that vmap has added. On those, an operand may have size 1. */
#ifndef BO_JAX_CALL_H
#define BO_JAX_CALL_H

#include "../../native/huge_pages.h"
#include "threads.h"

#include <stdio.h>
#include <string.h>

static const bo_function_table *bo;

typedef struct {
    int code; /* XLA's, or 0 for none */
    const char *message;
} failure;

#define SUCCESS ((failure){0, NULL})
#define REQUIRE(condition, message)                                                   \
    do {                                                                              \
        if (!(condition)) return (failure){xla_Error_Code_INVALID_ARGUMENT, message}; \
    } while (0)
#define TRY(call)                     \
    do {                              \
        const failure tried = (call); \
        if (tried.code) return tried; \
    } while (0)

static const char MALFORMED[] = "a blockops handler got operands, results or attributes that do not suit it";

static failure outcome(bo_status status)
{
    if (status == BO_OK) return SUCCESS;
    return (failure){status == BO_NO_MEMORY ? xla_Error_Code_RESOURCE_EXHAUSTED
                                            : xla_Error_Code_INVALID_ARGUMENT,
                     bo->last_error()};
}

/* ---- Attributes: arrays of int64, but for `numbers`, which are doubles. One that is absent is empty. ----
 */

// clang-format off
#define ATTRIBUTES(X) \
    X(depth) X(may_fail_alone) X(numbers) \
    X(formula) X(is_alpha) X(noise_shape) X(whole_shape) X(origin) X(block_size) \
    X(is_causal) X(wanted) \
    X(reduction) X(counts_padding) X(skips_nan) X(first_axis) X(axes) X(form)
// clang-format on

#define ATTRIBUTE_FIELD(name) xla_Array name;
typedef struct {
    ATTRIBUTES(ATTRIBUTE_FIELD)
} attributes;

static failure read_attributes(const xla_Attrs *given, attributes *into)
{
    memset(into, 0, sizeof *into);
    for (int64_t i = 0; i < given->size; i++) {
        const xla_ByteSpan *name = given->names[i];
        const xla_Array *value = given->attrs[i];
        xla_Array *field = NULL;
#define MATCH_ATTRIBUTE(known) \
    if (name->len == sizeof #known - 1 && !memcmp(name->ptr, #known, sizeof #known - 1)) field = &into->known;
        ATTRIBUTES(MATCH_ATTRIBUTE)
        REQUIRE(field && given->types[i] == xla_AttrType_ARRAY, MALFORMED);
        REQUIRE(value->dtype == (field == &into->numbers ? xla_DataType_F64 : xla_DataType_S64), MALFORMED);
        *field = *value;
    }
    return SUCCESS;
}

static int64_t integer(xla_Array attribute) { return attribute.size ? *(const int64_t *)attribute.data : 0; }

/* ---- Tensors ---- */

static const struct {
    int code, bytes;
} DTYPES[BO_DTYPES] = {
    [BO_FLOAT16] = {xla_DataType_F16, 2}, [BO_BFLOAT16] = {xla_DataType_BF16, 2},
    [BO_FLOAT32] = {xla_DataType_F32, 4}, [BO_FLOAT64] = {xla_DataType_F64, 8},
    [BO_INT8] = {xla_DataType_S8, 1},     [BO_INT16] = {xla_DataType_S16, 2},
    [BO_INT32] = {xla_DataType_S32, 4},   [BO_INT64] = {xla_DataType_S64, 8},
    [BO_UINT8] = {xla_DataType_U8, 1},    [BO_UINT16] = {xla_DataType_U16, 2},
    [BO_UINT32] = {xla_DataType_U32, 4},  [BO_UINT64] = {xla_DataType_U64, 8},
    [BO_BOOL] = {xla_DataType_PRED, 1},
};

/* An axis of size 1 gets the stride 0, so that it can stand for any size. */
static failure read_buffer(const xla_Buffer *buffer, bo_tensor *tensor, int64_t *strides)
{
    int dtype = 0;
    while (dtype < BO_DTYPES && DTYPES[dtype].code != buffer->dtype) dtype++;
    REQUIRE(dtype < BO_DTYPES && buffer->rank <= BO_MAX_DIMS, MALFORMED);
    *tensor = (bo_tensor){buffer->data, (bo_dtype)dtype, (int32_t)buffer->rank, buffer->dims, strides, false};
    uint64_t stride = (uint64_t)DTYPES[dtype].bytes;
    for (int32_t axis = tensor->ndim - 1; axis >= 0; stride *= (uint64_t)buffer->dims[axis--])
        strides[axis] = buffer->dims[axis] == 1 ? 0 : (int64_t)stride;
    return SUCCESS;
}

static size_t bytes_of(const bo_tensor *tensor)
{
    size_t bytes = (size_t)DTYPES[tensor->dtype].bytes;
    for (int32_t axis = 0; axis < tensor->ndim; axis++) bytes *= (size_t)tensor->shape[axis];
    return bytes;
}

static bool is_vector(const bo_tensor *tensor, bo_dtype dtype, int64_t length)
{
    return tensor->dtype == dtype && tensor->ndim == 1 && tensor->shape[0] == length;
}

/* JAX may have 64-bit types turned off, so an int64 comes as its low and its high word. */
static failure read_int64s(const bo_tensor *words, const int64_t **values, int64_t *count)
{
    REQUIRE(words->dtype == BO_UINT32 && words->ndim == 2 && words->shape[1] == 2, MALFORMED);
    static const int64_t none;
    *count = words->shape[0];
    *values = *count ? words->data : &none;
    return SUCCESS;
}

/* ---- Items ---- */

enum { MOST_TENSORS = 16 };

/* One call of the library. */
typedef struct {
    const attributes *given;
    const bo_tensor *operands, *results;
    int operand_count, result_count;
    const bo_executor *executor;
} item;

typedef failure (*kernel)(const item *);

typedef struct {
    kernel run;
    attributes given;
    bo_tensor tensors[MOST_TENSORS]; /* the operands, and then the results */
    int64_t strides[MOST_TENSORS][BO_MAX_DIMS];
    int operand_count, result_count;
    int32_t depth, shares;
    int64_t items;
    double bytes;
    const bo_executor *item_executor;
    atomic_int code; /* of the first failure */
    char message[512];
} batch;

static failure read_batch(const xla_CallFrame *frame, batch *b)
{
    const int64_t operands = frame->args.size, count = operands + frame->rets.size;
    REQUIRE(frame->stage == xla_ExecutionStage_EXECUTE, MALFORMED);
    REQUIRE(0 < operands && operands < count && count <= MOST_TENSORS, MALFORMED);
    TRY(read_attributes(&frame->attrs, &b->given));
    const int64_t depth = integer(b->given.depth);
    b->bytes = 0;
    for (int64_t i = 0; i < count; i++) {
        const bool is_operand = i < operands;
        REQUIRE(is_operand ? frame->args.types[i] == xla_ArgType_BUFFER
                           : frame->rets.types[i - operands] == xla_RetType_BUFFER,
                MALFORMED);
        TRY(read_buffer(is_operand ? frame->args.args[i] : frame->rets.rets[i - operands], &b->tensors[i],
                        b->strides[i]));
        b->bytes += (double)bytes_of(&b->tensors[i]);
        REQUIRE(0 <= depth && depth <= b->tensors[i].ndim, MALFORMED);
    }
    b->operand_count = (int)operands, b->result_count = (int)(count - operands), b->depth = (int32_t)depth;
    b->items = 1;
    for (int32_t axis = 0; axis < depth; axis++) {
        const int64_t size = b->tensors[operands].shape[axis];
        for (int64_t i = 0; i < count; i++)
            REQUIRE(b->tensors[i].shape[axis] == size || (i < operands && b->tensors[i].shape[axis] == 1),
                    MALFORMED);
        REQUIRE(!__builtin_mul_overflow(b->items, size, &b->items), MALFORMED);
    }
    return SUCCESS;
}

static bool has_nan(bo_dtype dtype)
{
    return dtype == BO_FLOAT16 || dtype == BO_BFLOAT16 || dtype == BO_FLOAT32 || dtype == BO_FLOAT64;
}

/* Bytes of all ones are a NaN of every float type. */
static void spoil(const bo_tensor *result)
{
    if (bytes_of(result)) memset(result->data, 0xFF, bytes_of(result));
}

/* If one device fails alone, the others wait for it until XLA ends the process. So there it gives NaN.
   For a result that has no NaN, `require` has already failed on every device. */
static failure run_item(const batch *b, int64_t index)
{
    const int count = b->operand_count + b->result_count;
    const int64_t *sizes = b->tensors[b->operand_count].shape;
    bo_tensor tensors[MOST_TENSORS];
    for (int i = 0; i < count; i++) {
        tensors[i] = b->tensors[i];
        tensors[i].ndim -= b->depth;
        if (b->depth) tensors[i].shape += b->depth, tensors[i].strides += b->depth;
    }
    for (int32_t axis = b->depth - 1; index; index /= sizes[axis--])
        for (int i = 0; i < count; i++)
            if (b->strides[i][axis])
                tensors[i].data = (char *)tensors[i].data + index % sizes[axis] * b->strides[i][axis];
    const failure failed = b->run(&(item){&b->given, tensors, tensors + b->operand_count, b->operand_count,
                                          b->result_count, b->item_executor});
    const bool gives_nan = integer(b->given.may_fail_alone) && has_nan(tensors[b->operand_count].dtype);
    if (failed.code != xla_Error_Code_INVALID_ARGUMENT || !gives_nan) return failed;
    for (int i = b->operand_count; i < count; i++) spoil(&tensors[i]);
    return SUCCESS;
}

/* The library's message belongs to the thread that failed, so it is copied. */
static void note_failure(batch *b, failure failed)
{
    if (failed.code && atomic_compare_exchange_strong(&b->code, &(int){0}, failed.code))
        snprintf(b->message, sizeof b->message, "%s", failed.message);
}

static void run_items(void *untyped, int32_t share)
{
    batch *b = untyped;
    const int64_t each = (b->items + b->shares - 1) / b->shares;
    for (int64_t index = share * each; index < b->items && index < (share + 1) * each && !b->code; index++)
        note_failure(b, run_item(b, index));
}

/* What a small item costs before it moves a byte. */
enum { ITEM_WORK = 4096 };

/* Threads share out the items if there are enough of them, and otherwise each item in turn. */
static void run_batch(xla_CallFrame *frame, batch *b)
{
    const bo_executor pool = {frame, count_shares, run_on_pool, NULL};
    for (int i = b->operand_count; i < b->operand_count + b->result_count; i++)
        bo_ask_for_huge_pages(b->tensors[i].data, bytes_of(&b->tensors[i]));
    const int32_t shares = b->items > 1 ? count_shares(frame, b->bytes + (double)b->items * ITEM_WORK) : 1;
    b->shares = b->items >= shares ? shares : 1;
    b->item_executor = b->shares > 1 ? NULL : &pool;
    if (b->shares > 1) run_on_pool(frame, b->shares, run_items, b);
    else run_items(b, 0);
}

static xla_Error *handle(xla_CallFrame *frame, kernel run)
{
    if (frame->extension_start && frame->extension_start->type == xla_Extension_Metadata) {
        xla_Metadata *metadata = ((xla_Metadata_Extension *)frame->extension_start)->metadata;
        metadata->api_version =
            (xla_Api_Version){sizeof(xla_Api_Version), NULL, xla_API_MAJOR, xla_API_MINOR};
        metadata->traits = 0;
        return NULL;
    }
    batch b;
    b.run = run;
    atomic_init(&b.code, 0);
    note_failure(&b, read_batch(frame, &b));
    if (!b.code) run_batch(frame, &b);
    if (!b.code) return NULL;
    return frame->api->XLA_FFI_Error_Create(
        &(xla_Error_Create_Args){sizeof(xla_Error_Create_Args), NULL, b.message, b.code});
}

#endif
