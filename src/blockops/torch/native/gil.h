/* HOLD_GIL_UNTIL_THROW() takes the GIL, and gives it up when a C++ exception leaves the function.
   That function must not be inlined, and must end in no other way. */
#ifndef BO_TORCH_GIL_H
#define BO_TORCH_GIL_H

#include <Python.h>

#ifdef _WIN32
/* GCC runs no cleanup for MSVC's exceptions, so the function gets an unwind handler of the system's kind.
   The states are a stack of bits, as the function may run Python, which may call it again. */
static _Thread_local unsigned long long gil_states;

static __attribute__((used)) int release_gil(void)
{
    enum { CONTINUE_UNWINDING = 1 };
    PyGILState_Release(gil_states & 1 ? PyGILState_UNLOCKED : PyGILState_LOCKED);
    gil_states >>= 1;
    return CONTINUE_UNWINDING;
}

#define HOLD_GIL_UNTIL_THROW()                    \
    __asm__(".seh_handler release_gil, @unwind"); \
    gil_states = gil_states << 1 | (PyGILState_Ensure() == PyGILState_UNLOCKED)
#else
static void release_gil(PyGILState_STATE *state) { PyGILState_Release(*state); }

#define HOLD_GIL_UNTIL_THROW() \
    __attribute__((cleanup(release_gil), unused)) PyGILState_STATE state = PyGILState_Ensure()
#endif

#endif
