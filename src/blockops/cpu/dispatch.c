/* Finds the instruction sets that this CPU and its operating system support. */
#include "kernels.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

extern const bo_kernels bo_portable_kernels, bo_avx2_kernels, bo_avx512_kernels;

const bo_kernels *bo_available_kernels(int index)
{
    if (index == 0) return &bo_portable_kernels;
#ifdef __x86_64__
    /* Clang before 19 has no __builtin_cpu_supports("f16c"). */
    unsigned eax, ebx, ecx, edx;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx & bit_F16C)) return NULL;
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2")) return NULL;
    if (index == 1) return &bo_avx2_kernels;
    if (index == 2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"))
        return &bo_avx512_kernels;
#endif
    return NULL;
}
