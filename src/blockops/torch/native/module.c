/* Registers our kernels with PyTorch's dispatcher. Each is a leaf: it stands below autograd and every
   mode, so no exception of Python's has to pass through it. */
#include <Python.h>

#include "aten_attention.h"
#include "aten_pooling.h"
#include "random.h"
#include "runtime/float_mode.h"
#include "sequences.h"

/* A signature has a letter for each argument: Tensor, List, String, Generator or Number, in lower case if
   optional. */
#define WINDOWS "LLNLLLLNNN"
#define ATTENTION "TTTtttNLNn"
enum { IS_OWN = 1 << 8 };
// clang-format off
#define POOL(X, name, variant, signature) X(name, "aten::" #name, aten_pool, variant, signature)
#define POOLS(X, d, variant) \
    POOL(X, max_pool##d##_with_indices, variant | MAXIMUM, "TLLLLN") \
    POOL(X, max_pool##d##_with_indices_backward, variant | MAXIMUM | BACKWARD, "TTLLLLNT") \
    POOL(X, avg_pool##d, variant, "TLLLNNn") \
    POOL(X, avg_pool##d##_backward, variant | BACKWARD, "TTLLLNNn") \
    POOL(X, adaptive_max_pool##d, variant | ADAPTIVE | MAXIMUM, "TL") \
    POOL(X, adaptive_max_pool##d##_backward, variant | ADAPTIVE | MAXIMUM | BACKWARD, "TTT") \
    POOL(X, _adaptive_avg_pool##d, variant | ADAPTIVE, "TL") \
    POOL(X, _adaptive_avg_pool##d##_backward, variant | ADAPTIVE | BACKWARD, "TT")
#define OWN(X, name, body, variant, signature) X(name, "blockops_native::" #name, body, IS_OWN | variant, signature)
#define TILED(X, suffix, variant, signature) \
    X(aten_tiled##suffix, "aten::_scaled_dot_product_flash_attention_for_cpu" #suffix, aten_attention, variant, signature) \
    X(tiled##suffix, "blockops::tiled_attention" #suffix, aten_attention, variant | IGNORES_SWITCH, signature)
#define OPERATORS(X) \
    POOLS(X, 2d, 0) POOLS(X, 3d, VOLUMES) \
    TILED(X, , 0, "TTTNNtn") TILED(X, _backward, TILED_BACKWARD, "TTTTTTNNtn") \
    X(bernoulli, "aten::bernoulli_.float", aten_bernoulli, 0, "TNg") \
    X(bernoulli_tensor, "aten::bernoulli_.Tensor", aten_bernoulli, PROBABILITY_IS_TENSOR, "TTg") \
    X(draw_seed, "blockops::draw_seed", own_seed, 0, "TNN") \
    OWN(X, attention, own_attention, 0, ATTENTION "NN") \
    OWN(X, attention_backward, own_attention_backward, 0, "TTTN" ATTENTION) \
    OWN(X, keep_mask, keep_mask, 0, "TttNL") \
    OWN(X, dropout, own_dropout, 0, "TttSNNLlLll") \
    OWN(X, dropout_, own_dropout, IN_PLACE, "TttSNNLlLll") \
    OWN(X, avg_pool, own_pool, 0, "T" WINDOWS) \
    OWN(X, avg_pool_backward, own_pool, BACKWARD, "T" WINDOWS) \
    OWN(X, max_pool, own_pool, MAXIMUM, "T" WINDOWS) \
    OWN(X, min_pool, own_pool, MAXIMUM | REVERSED, "T" WINDOWS) \
    OWN(X, max_pool_backward, own_pool, MAXIMUM | BACKWARD, "TT" WINDOWS) \
    OWN(X, max_pool_indices, own_pool, INDICES, "T" WINDOWS) \
    OWN(X, sequence_sum, own_sequences, 0, "TTLN") \
    OWN(X, sequence_sum_backward, own_sequences, SEQUENCE_GRADIENT, "TTLN") \
    OWN(X, sequence_extremum, own_sequences, SEQUENCE_EXTREMUM, "TTLN") \
    OWN(X, sequence_end, own_sequences, SEQUENCE_END, "TTLN")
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
        if (*signature == 'g') torch_delete_generator(owned);
        if (is_optional) torch_delete_stable_ivalue((value *)*stack);
    }
}

/* The stable interface can throw only a RuntimeError. `raise_cause` gives our own operators the right type.
 */
static _Thread_local outcome latest_ending;
static _Thread_local PyObject *interruption;

static void keep_interruption(void)
{
    const PyGILState_STATE state = PyGILState_Ensure();
    PyObject *type, *traceback;
    PyErr_Fetch(&type, &interruption, &traceback);
    PyErr_NormalizeException(&type, &interruption, &traceback);
    Py_XDECREF(type), Py_XDECREF(traceback);
    PyGILState_Release(state);
}

/* Constants such as 1 / (1 - p) must not follow the caller's rounding. PyTorch's own kernels must. */
static outcome in_default_mode(outcome (*body)(call *), call *c)
{
    const bo_float_mode before = bo_enter_default_mode();
    const outcome ending = body(c);
    return bo_leave_default_mode(before), ending;
}

static void run(outcome (*body)(call *), int variant, const char *signature, value *stack)
{
    call c = {.arguments = stack, .variant = variant};
    const outcome ending = latest_ending = variant & IS_OWN ? in_default_mode(body, &c) : body(&c);
    if (ending == INTERRUPTED) keep_interruption();
    value results[sizeof c.results / sizeof *c.results];
    const int result_count = ending == DONE ? c.result_count : 0;
    for (int i = 0; i < result_count; i++) results[i] = share(c.results[i]);
    free(c.scratch);
    while (c.owned_count--)
        if (c.owned[c.owned_count]) aoti_torch_delete_tensor_object(c.owned[c.owned_count]);
    release_arguments(signature, stack);
    memcpy(stack, results, (size_t)result_count * sizeof *stack);
    if (ending == DONE) return;
    const char *message = c.cause ? c.cause : torch_exception_get_what_without_backtrace();
    aoti_torch_check(false, __func__, __FILE__, __LINE__, message);
}

#define DEFINE_KERNEL(name, operator, body, variant, signature)                   \
    static void name##_kernel(value *stack, uint64_t arguments, uint64_t results) \
    {                                                                             \
        (void)arguments, (void)results, run(body, variant, signature, stack);     \
    }
OPERATORS(DEFINE_KERNEL)

#define LIST_KERNEL(name, operator, body, variant, signature) {operator, signature, name##_kernel},
static const struct {
    const char *name, *signature;
    boxed_kernel kernel;
} operators[] = {OPERATORS(LIST_KERNEL)};
enum { OPERATOR_COUNT = sizeof operators / sizeof *operators };

/* ---- The module. _glue.pyi describes its functions. ---- */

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

static PyObject *connect_to_torch(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *functions, *limits, *lookup;
    const char *compiled_module, *compiled_flag;
    if (!PyArg_ParseTuple(arguments, "OOOOOO(ss)", &functions, &limits, &lookup, &default_generator,
                          &current_node, &next_node_number, &compiled_module, &compiled_flag))
        return NULL;
    Py_INCREF(default_generator), Py_INCREF(current_node), Py_INCREF(next_node_number);
    get_state_name = PyUnicode_InternFromString("get_state");
    data_ptr_name = PyUnicode_InternFromString("data_ptr");
    compiled_autograd_name = PyUnicode_InternFromString(compiled_module);
    compiled_region_name = PyUnicode_InternFromString(compiled_flag);
    bo = open_capsule(functions), own_limits = open_capsule(limits);
#define FIND_FUNCTION(result, name, ...) name = (result (*)(__VA_ARGS__))find(lookup, #name);
    SHIM_FUNCTIONS(FIND_FUNCTION)
    int32_t (*get)(void);
    memset(torch_dtypes, -1, sizeof torch_dtypes);
#define FIND_DTYPE(name, ours) \
    if ((get = (int32_t (*)(void))find(lookup, "aoti_torch_dtype_" #name))) torch_dtypes[ours] = get();
    SHIM_DTYPES(FIND_DTYPE)
    PyObject *listed = PyErr_Occurred() ? NULL : PyTuple_New(OPERATOR_COUNT);
    for (int i = 0; listed && i < OPERATOR_COUNT; i++)
        PyTuple_SetItem(listed, i, Py_BuildValue("ss", operators[i].name, operators[i].signature));
    return listed;
}

/* The library is never deleted, as another thread may be running its kernel. */
static PyObject *register_kernel(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    int index;
    const char *space;
    handle library = NULL;
    if (!PyArg_ParseTuple(arguments, "is", &index, &space)) return NULL;
    if (!torch_library_impl || index < 0 || index >= OPERATOR_COUNT)
        return PyErr_Format(PyExc_IndexError, "no such kernel");
    if (aoti_torch_library_init_impl(space, "CPU", "blockops", 0, &library) ||
        torch_library_impl(library, operators[index].name, operators[index].kernel, SHIM_VERSION))
        return PyErr_Format(PyExc_RuntimeError, "%s", torch_exception_get_what_without_backtrace());
    Py_RETURN_NONE;
}

static PyObject *raise_cause(PyObject *Py_UNUSED(module), PyObject *error)
{
    const outcome ending = latest_ending;
    latest_ending = DONE;
    if (ending == REFUSED) return PyErr_Format(PyExc_ValueError, "%S", error);
    if (ending != INTERRUPTED) Py_RETURN_NONE;
    PyErr_SetObject((PyObject *)Py_TYPE(interruption), interruption);
    Py_CLEAR(interruption);
    return NULL;
}

static PyObject *set_switch(PyObject *Py_UNUSED(module), PyObject *bits)
{
    const unsigned long wanted = PyLong_AsUnsignedLong(bits);
    if (!PyErr_Occurred()) set_setting((unsigned)wanted);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *get_switch(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return PyLong_FromUnsignedLong(setting);
}

static PyObject *set_faster_dtypes(PyObject *Py_UNUSED(module), PyObject *bits)
{
    const unsigned long wanted = PyLong_AsUnsignedLong(bits);
    if (!PyErr_Occurred()) faster_dtypes = (unsigned)wanted;
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyObject *mark(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    const char *text;
    if (!PyArg_ParseTuple(arguments, "s", &text)) return NULL;
    leave_mark(text);
    Py_RETURN_NONE;
}

static PyObject *choose_source_for(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    PyObject *generator;
    long long signature;
    int wanted;
    if (!PyArg_ParseTuple(arguments, "OLi", &generator, &signature, &wanted)) return NULL;
    const mask_source source =
        choose_source(generator, (draw_request){(uint64_t)signature, .wanted = wanted});
    return PyErr_Occurred() ? NULL : PyLong_FromLong(source);
}

static PyObject *may_take_attention(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    uint64_t node;
    const bool may_take = setting & ATTENTION_IS_ON || find_running_node(&node);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(may_take);
}

/* The signature is that of the `bernoulli_` in PyTorch's attention, so either can repeat the other's draw. */
static PyObject *takes_attention(PyObject *Py_UNUSED(module), PyObject *arguments)
{
    long long weights;
    double p;
    value keep_probability;
    if (!PyArg_ParseTuple(arguments, "Ld", &weights, &p)) return NULL;
    memcpy(&keep_probability, &(double){1 - p}, sizeof keep_probability);
    const draw_request request = {mask_signature(weights, keep_probability),
                                  .wanted = setting & ATTENTION_IS_ON ? BY_OUR_ATTENTION : BY_PYTORCH};
    const mask_source source = choose_source(default_generator, request);
    if (source == UNMATCHED && !PyErr_Occurred()) PyErr_SetString(PyExc_RuntimeError, unmatched_message);
    return PyErr_Occurred() ? NULL : PyBool_FromLong(source == BY_OUR_ATTENTION);
}

static PyMethodDef methods[] = {{"connect", connect_to_torch, METH_VARARGS, NULL},
                                {"register", register_kernel, METH_VARARGS, NULL},
                                {"raise_cause", raise_cause, METH_O, NULL},
                                {"set_switch", set_switch, METH_O, NULL},
                                {"get_switch", get_switch, METH_NOARGS, NULL},
                                {"set_faster_dtypes", set_faster_dtypes, METH_O, NULL},
                                {"mark", mark, METH_VARARGS, NULL},
                                {"choose_source", choose_source_for, METH_VARARGS, NULL},
                                {"may_take_attention", may_take_attention, METH_NOARGS, NULL},
                                {"takes_attention", takes_attention, METH_VARARGS, NULL},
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
