/* The library's only shared state: the choice of instruction set, and the limits that tests move. */
#include "base/status.h"
#include "runtime/kernels.h"

#include <stdatomic.h>

extern const bo_kernels BO_PASTE(BO_PASTE(bo, BO_BASELINE), kernels), bo_avx2_kernels, bo_avx512_kernels;

/* Each needs all that the one before it needs. */
static const struct {
    const char *name;
    const bo_kernels *kernels;
} targets[] = {
    {"portable", &BO_PASTE(BO_PASTE(bo, BO_BASELINE), kernels)},
#ifdef BO_HAS_X86_TARGETS
    {"avx2", &bo_avx2_kernels},
    {"avx512", &bo_avx512_kernels},
#endif
};

#ifdef BO_HAS_X86_TARGETS
#include <cpuid.h>

static int32_t runnable_targets(void)
{
    /* Clang before 19 has no __builtin_cpu_supports("f16c"). */
    unsigned eax, ebx, ecx, edx;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx & bit_F16C) || !(ecx & bit_FMA)) return 1;
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2")) return 1;
    return 2 + (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl"));
}
#else
static int32_t runnable_targets(void) { return 1; }
#endif

enum { FASTEST = -1 };

static _Atomic int64_t settings[BO_SETTINGS] = {
    [BO_ISA] = FASTEST,
    [BO_FORCED_METHOD] = -1,
    [BO_WORK_PER_SHARE] = 96 << 10,
    [BO_UNCACHED_BYTES] = 32 << 20,
};

/* Remembered, as a virtual machine takes microseconds to answer CPUID. */
static int32_t target_count(void)
{
    static _Atomic int32_t count;
    if (count == 0) count = runnable_targets();
    return count;
}

const char *bo_isa_name(int32_t index)
{
    return 0 <= index && index < target_count() ? targets[index].name : NULL;
}

int64_t bo_get_setting(bo_setting setting)
{
    BO_ASSERT((unsigned)setting < BO_SETTINGS);
    const int64_t value = atomic_load_explicit(&settings[setting], memory_order_relaxed);
    return setting == BO_ISA && value == FASTEST ? target_count() - 1 : value;
}

bo_status bo_set_setting(bo_setting setting, int64_t value)
{
    const bo_span allowed[BO_SETTINGS] = {
        [BO_ISA] = {0, target_count()},
        [BO_FORCED_METHOD] = {-1, INT32_MAX},
        [BO_WORK_PER_SHARE] = {1, INT64_MAX},
        [BO_UNCACHED_BYTES] = {0, INT64_MAX},
    };
    BO_ASSERT((unsigned)setting < BO_SETTINGS);
    BO_REQUIRE(allowed[setting].begin <= value && value < allowed[setting].end, "setting %d cannot be %lld",
               setting, BO_LONG(value));
    settings[setting] = value;
    return BO_OK;
}

const bo_kernels *bo_current_kernels(void) { return targets[bo_get_setting(BO_ISA)].kernels; }

/* AMD's cores stream from their last-level cache unaided, and prefetching then only takes their loads' turns.
 */
int64_t bo_near_bytes(void)
{
#ifdef BO_HAS_X86_TARGETS
    if (__builtin_cpu_is("amd")) return 8 << 20;
#endif
    return 1 << 20;
}

bool bo_suits_uncached_stores(const void *result, int64_t count, int64_t itemsize)
{
    return count * itemsize >= bo_get_setting(BO_UNCACHED_BYTES) && itemsize >= 4 &&
           (uintptr_t)result % BO_CACHE_LINE == 0;
}
