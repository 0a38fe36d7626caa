/* Lets Python's signal handlers run during a long call, which ends if one raises, as Ctrl-C's does. */
#ifndef BO_NATIVE_INTERRUPTS_H
#define BO_NATIVE_INTERRUPTS_H

#include "native/threads.h"

/* Taking the GIL from a busy thread costs 5 ms. */
#define BO_SECONDS_BETWEEN_LOOKS 0.1

static unsigned long bo_main_thread;
static _Thread_local double bo_next_look;

/* The exception stays pending, so the answer holds until the call returns. */
static bool bo_has_handler_raised(void *context)
{
    (void)context;
    /* Handlers run on the main thread alone. After a fork, that is whichever thread forked. */
    if (PyThread_get_thread_ident() != bo_main_thread && !bo_is_forked) return false;
    if (bo_seconds() < bo_next_look) return false;
    const PyGILState_STATE state = PyGILState_Ensure();
    const bool has_raised = PyErr_Occurred() || PyErr_CheckSignals();
    PyGILState_Release(state);
    bo_next_look = has_raised ? 0 : bo_seconds() + BO_SECONDS_BETWEEN_LOOKS;
    return has_raised;
}

#endif
