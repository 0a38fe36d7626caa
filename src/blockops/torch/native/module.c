/* Registers our kernels with PyTorch's dispatcher. No call of one runs Python, unless it fails or is
   left to PyTorch. */
#include <Python.h>

#include "attention.h"
#include "dropout.h"
#include "gil.h"
#include "pooling.h"
#include "sequences.h"

/* A signature has a letter for each argument: Tensor, List, String or Number, in lower case if optional. */
#define WINDOWS "LLNLLLLNNN"
#define ATTENTION "TTTtttNLNn"
// clang-format off
#define DROPOUTS(X, name, variant) \
    X(aten, name, composite_dropout, variant, "TNN") X(aten, name##_, composite_dropout, variant | IN_PLACE, "TNN")
#define POOLS(X, d, variant) \
    X(aten, max_pool##d##_with_indices, stock_pool, variant | MAXIMUM, "TLLLLN") \
    X(aten, max_pool##d##_with_indices_backward, stock_pool, variant | MAXIMUM | BACKWARD, "TTLLLLNT") \
    X(aten, avg_pool##d, stock_pool, variant, "TLLLNNn") \
    X(aten, avg_pool##d##_backward, stock_pool, variant | BACKWARD, "TTLLLNNn") \
    X(aten, adaptive_max_pool##d, stock_pool, variant | ADAPTIVE | MAXIMUM, "TL") \
    X(aten, adaptive_max_pool##d##_backward, stock_pool, variant | ADAPTIVE | MAXIMUM | BACKWARD, "TTT") \
    X(aten, _adaptive_avg_pool##d, stock_pool, variant | ADAPTIVE, "TL") \
    X(aten, _adaptive_avg_pool##d##_backward, stock_pool, variant | ADAPTIVE | BACKWARD, "TT")
#define OPERATORS(X) \
    DROPOUTS(X, dropout, 0) DROPOUTS(X, feature_dropout, CHANNELS) \
    DROPOUTS(X, alpha_dropout, ALPHA) DROPOUTS(X, feature_alpha_dropout, CHANNELS | ALPHA) \
    X(aten, native_dropout, native_dropout, 0, "TNn") \
    X(aten, native_dropout_backward, native_dropout_backward, 0, "TTN") \
    POOLS(X, 2d, 0) POOLS(X, 3d, VOLUMES) \
    X(aten, _scaled_dot_product_attention_math, unfused_attention, 0, "TTTtNNtnN") \
    X(aten, _scaled_dot_product_efficient_attention, fused_attention, 0, "TTTtNNNn") \
    X(aten, _scaled_dot_product_efficient_attention_backward, fused_attention_backward, 0, "TTTTTTTTTNLNn") \
    X(blockops, apply_mask, apply_mask, 0, "TTN") \
    X(blockops, attention, own_attention, 0, ATTENTION) \
    X(blockops, attention_backward, own_attention_backward, 0, "TTTN" ATTENTION) \
    X(blockops, keep_mask, keep_mask, 0, "TttNL") X(blockops, draw_seed, own_seed, 0, "T") \
    X(blockops, dropout, own_dropout, 0, "TttSNNLlLll") \
    X(blockops, dropout_, own_dropout, IN_PLACE, "TttSNNLlLll") \
    X(blockops, avg_pool, own_pool, 0, "T" WINDOWS) X(blockops, avg_pool_backward, own_pool, BACKWARD, "T" WINDOWS) \
    X(blockops, max_pool, own_pool, MAXIMUM, "T" WINDOWS) \
    X(blockops, max_pool_backward, own_pool, MAXIMUM | BACKWARD, "TT" WINDOWS) \
    X(blockops, sequence_sum, own_sequences, 0, "TTLN") \
    X(blockops, sequence_sum_backward, own_sequences, SEQUENCE_GRADIENT, "TTLN") \
    X(blockops, sequence_extremum, own_sequences, SEQUENCE_EXTREMUM, "TTLN") \
    X(blockops, max_pool_indices, own_pool, INDICES, "T" WINDOWS)
// clang-format on

static void release_arguments(const char *signature, const value *stack)
{
    for (; *signature; signature++, stack++) {
        const bool is_optional = *signature >= 'a';
        if (!*stack) continue;
        const handle owned = (handle)(is_optional ? optional(*stack) : *stack);
        if (*signature == 'T' || *signature == 't') aoti_torch_delete_tensor_object(owned);
        if (*signature == 'L' || *signature == 'l') torch_delete_list(owned);
        if (*signature == 'S') torch_delete_string(owned);
        if (is_optional) torch_delete_stable_ivalue((value *)*stack);
    }
}

static PyObject *minus_one; /* the tuple (-1,) */

/* The shim keeps only the text of what Python raises in a call that is handed back, so Python leaves it here.
 */
static _Thread_local PyObject *kept_error;
static _Thread_local bool is_error_fresh; /* or else it was raised outside our kernels */

/* Throws a C++ exception. The shim has swallowed PyTorch's, but one that came from Python is still pending,
   and keeps its type. A RuntimeError goes as text, for callers that know nothing of Python. */
static __attribute__((noinline)) void throw_error(const char *refusal)
{
    char message[4096];
    snprintf(message, sizeof message, "%s", torch_exception_get_what_without_backtrace());
    HOLD_GIL_UNTIL_THROW();
    if (refusal) PyErr_SetString(PyExc_ValueError, refusal);
    else if (kept_error && is_error_fresh) PyErr_SetObject((PyObject *)Py_TYPE(kept_error), kept_error);
    Py_CLEAR(kept_error);
    if (PyErr_Occurred() && PyErr_Occurred() != PyExc_RuntimeError) unpack_longs(minus_one);
    if (PyErr_Occurred()) {
        PyObject *type, *error, *traceback;
        PyErr_Fetch(&type, &error, &traceback);
        PyObject *text = error ? PyObject_Str(error) : NULL;
        const char *bytes = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
        if (bytes) snprintf(message, sizeof message, "%s", bytes);
        Py_XDECREF(text), Py_XDECREF(type), Py_XDECREF(error), Py_XDECREF(traceback), PyErr_Clear();
    }
    aoti_torch_check(false, __func__, __FILE__, __LINE__, message);
}

static __attribute__((noinline)) outcome attempt(call *c, void (*body)(call *))
{
    switch (setjmp(c->exit)) {
    case REFUSED:
        return REFUSED;
    case FAILED:
        return FAILED;
    }
    return body(c), DONE;
}

/* `stock` names the operator that holds PyTorch's own kernel, if there is one. */
static void run(void (*body)(call *), int variant, const char *signature, const char *stock, value *stack)
{
    call c = {.arguments = stack, .variant = variant};
    is_error_fresh = false;
    outcome ending = attempt(&c, body);
    value results[sizeof c.results / sizeof *c.results];
    const int result_count = ending == DONE ? c.result_count : 0;
    for (int i = 0; i < result_count; i++) results[i] = share(c.results[i]);
    free(c.scratch);
    while (c.owned_count--)
        if (c.owned[c.owned_count]) aoti_torch_delete_tensor_object(c.owned[c.owned_count]);
    if (ending == REFUSED && stock) {
        if (torch_call_dispatcher(stock, "", stack, SHIM_VERSION)) throw_error(NULL);
        return;
    }
    release_arguments(signature, stack);
    if (ending != DONE) throw_error(ending == REFUSED ? c.cause : NULL);
    memcpy(stack, results, (size_t)result_count * sizeof *stack);
}

#define STOCK_aten(name) "blockops_stock::" #name
#define STOCK_blockops(name) NULL
#define DEFINE_KERNEL(space, name, body, variant, signature)                                       \
    static void space##_##name(value *stack, uint64_t arguments, uint64_t results)                 \
    {                                                                                              \
        (void)arguments, (void)results, run(body, variant, signature, STOCK_##space(name), stack); \
    }
OPERATORS(DEFINE_KERNEL)

#define LIST_KERNEL(space, name, body, variant, signature) {#space, #name, signature, space##_##name},
static const struct {
    const char *space, *name, *signature;
    boxed_kernel kernel;
} operators[] = {OPERATORS(LIST_KERNEL)};
enum { OPERATOR_COUNT = sizeof operators / sizeof *operators };

/* ---- The module ---- */

static void *find(PyObject *lookup, const char *name)
{
    PyObject *address = PyErr_Occurred() ? NULL : PyObject_CallFunction(lookup, "s", name);
    void *symbol = address ? PyLong_AsVoidPtr(address) : NULL;
    return Py_XDECREF(address), symbol;
}

static void *open_capsule(PyObject *capsule)
{
    return PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule));
}

static PyObject *connect_to_torch(PyObject *module, PyObject *arguments)
{
    PyObject *functions, *executor, *lookup;
    const char *thrower;
    if (!PyArg_ParseTuple(arguments, "OOOs", &functions, &executor, &lookup, &thrower)) return NULL;
    bo = open_capsule(functions), default_executor = open_capsule(executor);
#define FIND_FUNCTION(result, name, ...) name = (result(*)(__VA_ARGS__))find(lookup, #name);
    SHIM_FUNCTIONS(FIND_FUNCTION)
    unpack_longs = (cxx_vector(*)(void *))find(lookup, thrower);
    int32_t (*get)(void);
    memset(torch_dtypes, -1, sizeof torch_dtypes);
#define FIND_DTYPE(name, ours) \
    if ((get = (int32_t(*)(void))find(lookup, "aoti_torch_dtype_" #name))) torch_dtypes[ours] = get();
    SHIM_DTYPES(FIND_DTYPE)
    if (PyErr_Occurred() || !(minus_one = Py_BuildValue("(i)", -1))) return (void)module, NULL;
    PyObject *listed = PyTuple_New(OPERATOR_COUNT);
    for (int i = 0; listed && i < OPERATOR_COUNT; i++)
        PyTuple_SetItem(listed, i,
                        Py_BuildValue("sss", operators[i].space, operators[i].name, operators[i].signature));
    return listed;
}

static void unregister(PyObject *capsule) { aoti_torch_delete_library_object(open_capsule(capsule)); }

static PyObject *register_kernel(PyObject *module, PyObject *arguments)
{
    int index;
    const char *key;
    handle library = NULL;
    if (!PyArg_ParseTuple(arguments, "is", &index, &key)) return NULL;
    if (!minus_one || index < 0 || index >= OPERATOR_COUNT)
        return PyErr_Format(PyExc_IndexError, "no such kernel");
    if (!aoti_torch_library_init_impl(operators[index].space, key, "blockops", 0, &library) &&
        !torch_library_impl(library, operators[index].name, operators[index].kernel, SHIM_VERSION))
        return (void)module, PyCapsule_New(library, NULL, unregister);
    PyErr_SetString(PyExc_RuntimeError, torch_exception_get_what_without_backtrace());
    return aoti_torch_delete_library_object(library), NULL;
}

static PyObject *count_masks(PyObject *module, PyObject *nothing)
{
    return (void)module, (void)nothing, PyLong_FromUnsignedLong(masks_drawn);
}

static PyObject *keep_error(PyObject *module, PyObject *error)
{
    Py_XDECREF(kept_error);
    kept_error = Py_NewRef(error), is_error_fresh = true;
    return (void)module, Py_NewRef(Py_None);
}

static PyMethodDef methods[] = {{"keep_error", keep_error, METH_O, NULL},
                                {"masks_drawn", count_masks, METH_NOARGS, NULL},
                                {"connect", connect_to_torch, METH_VARARGS, NULL},
                                {"register", register_kernel, METH_VARARGS, NULL},
                                {NULL, NULL, 0, NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_glue", .m_size = -1,
                                 .m_methods = methods};

PyMODINIT_FUNC PyInit__glue(void)
{
    PyObject *module = PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
    if (module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    return module;
}
