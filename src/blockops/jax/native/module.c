/* The handlers that XLA calls. Python only hands over the library, and takes their addresses. */
#include <Python.h>

#include "attention.h"
#include "dropout.h"
#include "pooling.h"
#include "refusal.h"

// clang-format off
#define KERNELS(X) \
    X(dropout) X(dropout_mask) X(gaussian_dropout) X(gaussian_noise) X(drop_block) \
    X(attend) X(attend_backward) \
    X(pool) X(pool_backward) X(pool_sequences) X(pool_sequences_backward) X(require)
// clang-format on

#define DEFINE_HANDLER(name) \
    static xla_Error *handle_##name(xla_CallFrame *frame) { return handle(frame, name); }
KERNELS(DEFINE_HANDLER)

static PyObject *connect_to_library(PyObject *module, PyObject *functions)
{
    const bo_function_table *table = PyCapsule_GetPointer(functions, PyCapsule_GetName(functions));
    if (!table) return (void)module, NULL;
    bo = table;
#define ENTRY_FORMAT(name) "sN"
#define ENTRY(name) , #name, PyCapsule_New((void *)handle_##name, NULL, NULL)
    return Py_BuildValue("{" KERNELS(ENTRY_FORMAT) "}" KERNELS(ENTRY));
}

static PyMethodDef methods[] = {{"connect", connect_to_library, METH_O, NULL}, {NULL, NULL, 0, NULL}};
static PyModuleDef_Slot slots[] = {
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_handlers", .m_methods = methods,
                                 .m_slots = slots};

PyMODINIT_FUNC PyInit__handlers(void) { return PyModuleDef_Init(&definition); }
