/* The OpenMP calls that the drivers make, and their meaning in a build without OpenMP. */
#ifndef BO_NATIVE_OPENMP_H
#define BO_NATIVE_OPENMP_H

#ifdef _OPENMP
#include <omp.h>
#define BO_OPENMP _OPENMP
#else
#define BO_OPENMP 0
static inline int omp_get_max_threads(void) { return 1; }
static inline int omp_get_num_procs(void) { return 1; }
#endif

/* threadpoolctl tells this module from others of the same file name by this symbol. */
__attribute__((visibility("default"))) const char blockops_kernels = 1;

#endif
