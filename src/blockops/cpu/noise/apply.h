/* The arithmetic of Gaussian dropout and noise, given the normals. */
#ifndef BO_NOISE_APPLY_H
#define BO_NOISE_APPLY_H

#include "noise/job.h"
#include "simd/elements.h"
#include "staging/convert.h"

BO_INLINE void add_noise_to_vector(element *out, const element *x, const float *normals, real stddev,
                                   const bool multiplies, int64_t lanes)
{
    singles z;
    memcpy(&z, normals, sizeof z);
    const vec noise = __builtin_convertvector(z, vec) * stddev, value = load(x, lanes);
    store(out, multiplies ? value * (1 + noise) : value + noise, lanes);
}

static void apply_noise(const bo_noise_rule *rule, void *untyped_out, const void *untyped_x, int64_t count,
                        const float *normals)
{
    element *out = untyped_out;
    const element *x = untyped_x;
    const real stddev = (real)rule->stddev;
    const bool multiplies = rule->multiplies;
    int64_t i = 0;
    for (; multiplies && i + LANES <= count; i += LANES)
        add_noise_to_vector(out + i, x + i, normals + i, stddev, true, LANES);
    for (; i + LANES <= count; i += LANES)
        add_noise_to_vector(out + i, x + i, normals + i, stddev, false, LANES);
    if (i < count) add_noise_to_vector(out + i, x + i, normals + i, stddev, multiplies, count - i);
}

#endif
