/* Types and helpers that every kernel uses. */
#ifndef BO_BASE_COMMON_H
#define BO_BASE_COMMON_H

#include "blockops.h"

#include <stddef.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || __SIZEOF_POINTER__ != 8
#error "blockops needs a 64-bit little-endian target"
#endif

/* Inlining specialises each body for its constant arguments, and is most of the time that a build takes.
   BO_QUICK_BUILD gives the same results from slow code, for checks and for development. */
#ifdef BO_QUICK_BUILD
#define BO_INLINE static inline
#define BO_UNROLL
#else
#define BO_INLINE static inline __attribute__((always_inline))
#ifdef __clang__
/* Given a count above the loop's own, Clang unrolls too late to keep arrays in registers. */
#define BO_UNROLL _Pragma("unroll")
#else
#define BO_UNROLL _Pragma("GCC unroll 16")
#endif
#endif
#define BO_NOINLINE static __attribute__((noinline, unused))
#define BO_UNUSED __attribute__((unused))
#define BO_RARELY(condition) __builtin_expect(!!(condition), 0)

#define BO_PASTE_(a, b) a##_##b
#define BO_PASTE(a, b) BO_PASTE_(a, b)
#define BO_QUOTED_(text) #text
#define BO_QUOTED(text) BO_QUOTED_(text)

/* For what no argument can bring about. It stays on in every build, so keep it out of inner loops. */
#define BO_ASSERT(claim) (BO_RARELY(!(claim)) ? bo_abort(#claim, __FILE__, __LINE__) : (void)0)
_Noreturn void bo_abort(const char *claim, const char *file, int line) __attribute__((cold));

enum { BO_CACHE_LINE = 64, BO_MAX_LANES = 16, BO_NO_BYTE = 0x80 };

BO_INLINE int64_t bo_min(int64_t a, int64_t b) { return a < b ? a : b; }
BO_INLINE int64_t bo_max(int64_t a, int64_t b) { return a > b ? a : b; }

/* For a >= 0 and b > 0. A 64-bit division takes three times as long on older x86 cores. */
BO_INLINE int64_t bo_div(int64_t a, int64_t b)
{
    if (b == 1) return a;
    return (a | b) >> 32 ? a / b : (int64_t)((uint32_t)a / (uint32_t)b);
}

BO_INLINE int64_t bo_ceil_div(int64_t a, int64_t b) { return bo_div(a + b - 1, b); }
BO_INLINE int64_t bo_round_up(int64_t a, int64_t b) { return bo_ceil_div(a, b) * b; }

/* Takes whole cache lines off a block of memory, of which `used` bytes are gone, and returns their offset. */
BO_INLINE int64_t bo_reserve(int64_t *used, int64_t bytes)
{
    const int64_t offset = *used;
    *used += (bytes + BO_CACHE_LINE - 1) & -BO_CACHE_LINE;
    return offset;
}

/* The same as an address. With no `memory` it only counts. */
BO_INLINE void *bo_carve(char *memory, int64_t *used, int64_t bytes)
{
    const int64_t offset = bo_reserve(used, bytes);
    return memory ? memory + offset : NULL;
}

/* The address may lie outside any buffer, and an array that is not used is NULL, so this adds as integers. */
BO_INLINE char *bo_shifted(const void *array, int64_t bytes)
{
    return (char *)((uintptr_t)array + (uintptr_t)bytes);
}

/* The address may lie outside any buffer, so it is formed as an integer. */
BO_INLINE void bo_prefetch(const void *base, int64_t bytes_ahead)
{
    __builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)bytes_ahead), 0, 3);
}

/* As bo_prefetch, for data that is too far ahead to wait in the first-level cache. */
BO_INLINE void bo_prefetch_far(const void *base, int64_t bytes_ahead)
{
    __builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)bytes_ahead), 0, 2);
}

#endif
