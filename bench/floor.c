/* The memory floor: plain passes over the bytes that an operation must read and write. */
#include <stdint.h>
#include <string.h>

typedef uint64_t line __attribute__((vector_size(64), aligned(1)));

enum { STEP_LINES = 64 };

volatile uint64_t sink;

void multiply(const float *restrict x, float *restrict out, int64_t count, int threads)
{
#pragma omp parallel for simd num_threads(threads) if (parallel : threads > 1)
    for (int64_t i = 0; i < count; i++) out[i] = x[i] * 1.25f;
}

/* Reads all of src and writes all of dst, advancing through both in step. */
void stream(const line *src, int64_t src_bytes, line *dst, int64_t dst_bytes, int threads)
{
    const int64_t reads = src_bytes / sizeof(line), writes = dst_bytes / sizeof(line);
    const int64_t steps = (reads > writes ? reads : writes) / STEP_LINES + 1;
    const double reads_a_step = (double)reads / steps, writes_a_step = (double)writes / steps;
#pragma omp parallel num_threads(threads) if (threads > 1)
    {
        line seen = {0};
#pragma omp for nowait
        for (int64_t step = 0; step < steps; step++) {
            for (int64_t i = step * reads_a_step, end = (step + 1) * reads_a_step; i < end; i++)
                seen ^= src[i];
            for (int64_t i = step * writes_a_step, end = (step + 1) * writes_a_step; i < end; i++)
                dst[i] = seen;
        }
        sink = seen[0] ^ seen[1] ^ seen[2] ^ seen[3] ^ seen[4] ^ seen[5] ^ seen[6] ^ seen[7];
    }
}
