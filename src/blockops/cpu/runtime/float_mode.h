/* Each thread has a floating-point mode of its own, and PyTorch and XLA may set theirs to flush subnormals.
   Kernels run in IEEE 754's default, so that a result does not depend on the thread that made it. */
#ifndef BO_RUNTIME_FLOAT_MODE_H
#define BO_RUNTIME_FLOAT_MODE_H

#include "base/common.h"

/* <fenv.h> takes longer than a small call does, so it is left to other CPUs. */
#if defined(__x86_64__) || defined(__aarch64__)

#ifdef __x86_64__
typedef uint32_t bo_float_mode;
enum { BO_DEFAULT_FLOAT_MODE = 0x1f80, BO_FLOAT_FLAGS = 0x3f };
#define BO_READ_FLOAT_MODE(mode) __asm__ volatile("stmxcsr %0" : "=m"(mode))
#define BO_WRITE_FLOAT_MODE(mode) __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory")
#else
typedef uint64_t bo_float_mode;
enum { BO_DEFAULT_FLOAT_MODE = 0, BO_FLOAT_FLAGS = 0 };
#define BO_READ_FLOAT_MODE(mode) __asm__ volatile("mrs %0, fpcr" : "=r"(mode))
#define BO_WRITE_FLOAT_MODE(mode) __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory")
#endif

BO_INLINE bool bo_is_default_mode(bo_float_mode mode)
{
    return (mode & ~(bo_float_mode)BO_FLOAT_FLAGS) == BO_DEFAULT_FLOAT_MODE;
}

BO_INLINE bo_float_mode bo_enter_default_mode(void)
{
    bo_float_mode before, standard = BO_DEFAULT_FLOAT_MODE;
    BO_READ_FLOAT_MODE(before);
    if (!bo_is_default_mode(before)) BO_WRITE_FLOAT_MODE(standard);
    return before;
}

BO_INLINE void bo_leave_default_mode(bo_float_mode before)
{
    if (!bo_is_default_mode(before)) BO_WRITE_FLOAT_MODE(before);
}

#else

#include <fenv.h>

typedef fenv_t bo_float_mode;

BO_INLINE bo_float_mode bo_enter_default_mode(void)
{
    fenv_t before;
    fegetenv(&before);
    fesetenv(FE_DFL_ENV);
    return before;
}

BO_INLINE void bo_leave_default_mode(bo_float_mode before) { fesetenv(&before); }

#endif
#endif
