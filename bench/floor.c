/* The memory floor: plain passes over the bytes that an operation must read and write. */
#include <stdint.h>
#include <string.h>

/* As wide as this CPU's registers. A compiler keeps a wider one in memory, several times as slowly. */
typedef uint64_t vector __attribute__((vector_size(__BIGGEST_ALIGNMENT__), aligned(1)));

enum { STEP_VECTORS = 4096 / sizeof(vector) };

volatile vector sink;

void multiply(const float *restrict x, float *restrict out, int64_t count, int threads)
{
#pragma omp parallel for simd num_threads(threads) if (parallel : threads > 1)
    for (int64_t i = 0; i < count; i++) out[i] = x[i] * 1.25f;
}

/* Reads all of src and writes all of dst, advancing through both in step. */
void stream(const vector *src, int64_t src_bytes, vector *dst, int64_t dst_bytes, int threads)
{
    const int64_t reads = src_bytes / sizeof(vector), writes = dst_bytes / sizeof(vector);
    const int64_t steps = (reads > writes ? reads : writes) / STEP_VECTORS + 1;
    const double reads_a_step = (double)reads / steps, writes_a_step = (double)writes / steps;
#pragma omp parallel num_threads(threads) if (threads > 1)
    {
        vector seen = {0};
#pragma omp for nowait
        for (int64_t step = 0; step < steps; step++) {
#pragma GCC unroll 4
            for (int64_t i = step * reads_a_step, end = (step + 1) * reads_a_step; i < end; i++)
                seen ^= src[i];
#pragma GCC unroll 4
            for (int64_t i = step * writes_a_step, end = (step + 1) * writes_a_step; i < end; i++)
                dst[i] = seen;
        }
        sink = seen;
    }
}
